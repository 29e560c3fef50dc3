"""Holds a converted model against its source."""

import functools
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import numpy as np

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
            call_both = functools.partial(_call_both, old, new, name)
            for key in (key for key in signature.outputs if key not in random_outputs):
                ops = ancestors(nodes, [signature.outputs[key].name], signature.fed)
                # A comparison alone would pass seeded dropout, which is the same in both.
                if difference(got[key], expected[key]) or is_random(graph_def, ops):
                    raise _random(key)
                if statistics := batch_statistics(graph_def, ops):
                    raise _batch_dependent(key, statistics)
                # Behind a switch, only a trial tells whether its default turns these off.
                if is_random(graph_def, ops, may_be_off=True) and difference(
                    call_both(inputs)[key], got[key]
                ):
                    raise _random(key)
                if statistics := batch_statistics(graph_def, ops, may_be_off=True):
                    alike = call_both({k: _first_row_throughout(v) for k, v in inputs.items()})
                    if np.ndim(got[key]) and difference(alike[key][0], got[key][0]):
                        raise _batch_dependent(key, statistics)


def _call_both(old: Predictor, new: Predictor, name: str, inputs: Mapping[str, Any]) -> Any:
    old(inputs, name)
    return new(inputs, name)


def _first_row_throughout(values: Any) -> Any:
    return np.repeat(values[:1], len(values), axis=0) if np.ndim(values) else values


def _random(key: str) -> ExportError:
    return ExportError(
        f"Not published: the output {key} is random or differs from the source's. A training graph "
        "with dropout must be exported from its code. If it is meant to be random, use "
        f"--random_outputs={key}."
    )


def _batch_dependent(key: str, statistics: list[str]) -> ExportError:
    return ExportError(
        f"Not published: the output {key} goes through batch normalisation in training mode "
        f"({listing(statistics, 3)}), so a row's answer depends on the rows sent with it. Export "
        f"the model from its code. If that is meant, use --random_outputs={key}."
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
