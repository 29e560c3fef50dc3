"""The proof that a converted model gives what its source gives, and is not in training mode."""

import functools
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import numpy as np

from estimator_base.errors import ExportError, listing
from export.comparison import difference
from export.graphs.nodes import ancestors, by_name, called_functions, op_name, op_types
from export.graphs.pruning import needed_init_ops
from export.graphs.signatures import Signature
from export.loaders.loaded_graph import LoadedGraph
from export.predictor import Predictor

# Gives the inputs to try on one of the source's signatures, the likeliest first.
MakeInputs = Callable[[Signature], Sequence[Mapping[str, Any]]]


def verify_converted(
    source: LoadedGraph,
    signatures: Mapping[str, Signature],
    new: Predictor,
    make_inputs: MakeInputs,
    random_outputs: Collection[str],
) -> None:
    """Makes the same calls, in the same order, of the source and of the new model."""
    graph_def, nodes = source.graph.graph_def, by_name(source.graph.graph_def)
    needed = set().union(*(each.ops_behind(nodes) for each in signatures.values()))
    with Predictor(source, signatures, needed_init_ops(graph_def, source.init_ops, needed)) as old:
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
        f"Not published: the output {key} is random or differs from the source's. A training "
        "graph with dropout must be exported from its code.",
        f"If it is meant to be random, use --random_outputs={key}.",
    )


def _batch_dependent(key: str, statistics: list[str]) -> ExportError:
    return ExportError(
        f"Not published: the output {key} goes through batch normalisation in training mode "
        f"({listing(statistics, 3)}), so a row's answer depends on the rows sent with it.",
        f"Export the model from its code. If that is meant, use --random_outputs={key}.",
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


# Behind one of these, what is only for training may well be off.
_SWITCHES = {"Switch", "If", "StatelessIf", "PlaceholderWithDefault"}
_AVERAGING = {"Squeeze", "Reshape", "Identity", "Cast", "Sub", "Mul", "Add", "AddV2"}
_STORING = {"Assign", "AssignSub", "AssignVariableOp", "AssignSubVariableOp"}
_BATCH_NORM_NAME = r"(?i)batch_?norm[^/]*/(moments/mean|FusedBatchNorm)[^/]*$"


def is_random(graph_def: Any, ops: Collection[str], *, may_be_off: bool = False) -> bool:
    types = op_types(graph_def, ops)
    return any("Random" in each for each in types) and (may_be_off or not types & _SWITCHES)


def batch_statistics(
    graph_def: Any, ops: Collection[str], *, may_be_off: bool = False
) -> list[str]:
    """Returns those of the ops, or in their functions, that normalise by the batch's own mean."""
    has_branches = op_types(graph_def, ops) & {"Switch", "If", "StatelessIf"}
    trust_names = may_be_off or not has_branches
    found = [name for name in _batch_means(graph_def.node, trust_names=trust_names) if name in ops]
    callers = (node for node in graph_def.node if node.name in ops)
    for function in called_functions(graph_def, callers) if trust_names else ():
        found += _batch_means(function.node_def, trust_names=True)
    return found


def _batch_means(nodes: Collection[Any], *, trust_names: bool) -> list[str]:
    """Layer normalisation uses the same ops, but keeps no moving average of what they give.

    A frozen graph has lost its averaging, so there only the layer's name tells.
    """
    averaging = {node.name: node for node in nodes if node.op in _AVERAGING}
    averaged: set[str] = set()
    pending = [node.input[1] for node in nodes if node.op in _STORING]
    while pending:
        reference = pending.pop()
        if not reference.startswith("^") and (name := op_name(reference)) not in averaged:
            averaged.add(name)
            pending += averaging[name].input if name in averaging else ()
    return [
        node.name
        for node in nodes
        if _takes_a_mean(node)
        and (node.name in averaged or (trust_names and re.search(_BATCH_NORM_NAME, node.name)))
    ]


def _takes_a_mean(node: Any) -> bool:
    if node.op.startswith("FusedBatchNorm"):
        # True is the default, which a saved graph may leave out.
        return "is_training" not in node.attr or node.attr["is_training"].b
    return node.op == "Mean"
