"""Holds a converted model against its source."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

from estimator_base.errors import ExportError, listing
from export.comparing import difference
from export.graphs.nodes import (
    ancestors,
    by_name,
)
from export.graphs.pruning import needed_set_up
from export.graphs.signatures import Signature
from export.graphs.training_mode import batch_statistics, is_random
from export.predictor import Predictor
from export.sources.source import Source

# Gives the inputs to try on one of the source's signatures, the likeliest first.
MakeInputs = Callable[[Signature], Sequence[Mapping[str, Any]]]


def verify_converted(
    source: Source,
    signatures: Mapping[str, Signature],
    new: Predictor,
    make_inputs: MakeInputs,
    random_outputs: Collection[str],
) -> None:
    """Makes the same calls, in the same order, of the source and of the new model."""
    graph_def, nodes = source.graph.graph_def, by_name(source.graph.graph_def)
    needed = set().union(*(each.ops_behind(nodes) for each in signatures.values()))
    with Predictor(source, signatures, needed_set_up(graph_def, source.set_up, needed)) as old:
        for name, signature in signatures.items():
            inputs, expected = _first_accepted(old, name, make_inputs(signature))
            got = new(inputs, name)
            for key, tensor in signature.outputs.items():
                if key in random_outputs:
                    continue
                ops = ancestors(nodes, [tensor.name], signature.fed)
                # A comparison alone would pass seeded dropout, which is the same in both.
                if is_random(graph_def, ops) or difference(got[key], expected[key]):
                    raise ExportError(
                        f"Not published: the output {key} is random or differs from the source's. "
                        "A training graph with dropout must be exported from its code. If it is "
                        f"meant to be random, use --random_outputs={key}."
                    )
                if statistics := batch_statistics(graph_def, ops):
                    raise ExportError(
                        f"Not published: the output {key} goes through batch normalisation in "
                        f"training mode ({listing(statistics, 3)}), so a row's answer depends on "
                        "the rows sent with it. Export the model from its code. If that is meant, "
                        f"use --random_outputs={key}."
                    )


def _first_accepted(
    source: Predictor, name: str, candidates: Sequence[Mapping[str, Any]]
) -> tuple[Mapping[str, Any], dict[str, Any]]:
    """Returns the first inputs that the source accepts, and its outputs."""
    failures = []
    for inputs in candidates:
        try:
            return inputs, source(inputs, name)
        except ExportError as error:
            failures.append(error)
    raise ExportError(
        f"Not published: the source's {name} cannot be tried. {failures[0]} "
        "Give real rows with --data."
    )
