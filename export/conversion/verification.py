"""The proof that a converted model gives what its source gives, and is not in training mode."""

import dataclasses
import functools
import re
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from estimator_base.errors import ExportError, listing
from export.comparison import difference, differences
from export.graphs.nodes import GraphDef, NodeDef, ancestors, called_functions, op_types, reachable
from export.graphs.signatures import NamedArrays, Signature, TensorInfo
from export.inputs.rows import RowInputs
from export.inputs.synthetic import synthetic_inputs
from export.loaders.loaded_graph import LoadedGraph
from export.predictor import Predictor
from export.settings import ConvertSettings, RowSettings
from input_fns.readers.base import ReadOptions
from input_fns.readers.registry import read_all

_ROWS_TO_COMPARE = 3
# Behind one of these, what is only for training may well be off.
_BRANCHES = {"Switch", "If", "StatelessIf"}
_SWITCHES = {*_BRANCHES, "PlaceholderWithDefault"}
_AVERAGING = {"Squeeze", "Reshape", "Identity", "Cast", "Sub", "Mul", "Add", "AddV2"}
_STORING = {"Assign", "AssignSub", "AssignVariableOp", "AssignSubVariableOp"}
_BATCH_NORM_NAME = r"(?i)batch_?norm[^/]*/(moments/mean|FusedBatchNorm)[^/]*$"


def verify_signature(
    source: LoadedGraph, old: Predictor, new: Predictor, name: str, settings: ConvertSettings
) -> None:
    """Makes the same calls, in the same order, of the source's predictor and of the new one."""
    graph_def, signature = source.graph.graph_def, old.signature(name)
    inputs, expected = _first_accepted(old, name, _candidates(source, signature, settings))
    got = new(inputs, name)
    gaps = differences(got, expected, settings.random_outputs)

    def call_both(inputs: NamedArrays) -> NamedArrays:
        old(inputs, name)
        return new(inputs, name)

    for key in (key for key in signature.outputs if key not in settings.random_outputs):
        ops = ancestors(source.nodes, [signature.outputs[key].name], signature.fed)
        types = op_types(graph_def, ops)
        is_random = any("Random" in op_type for op_type in types)
        # A comparison alone would pass seeded dropout, which is the same in both.
        if key in gaps or (is_random and not types & _SWITCHES):
            raise _random(key)
        if statistics := _batch_statistics(graph_def, ops, trust_names=not types & _BRANCHES):
            raise _batch_dependent(key, statistics)
        # Behind a switch, only a trial tells whether its default turns these off.
        if is_random and difference(call_both(inputs)[key], got[key]):
            raise _random(key)
        if statistics := _batch_statistics(graph_def, ops, trust_names=True):
            alike = call_both({k: _first_row_throughout(v) for k, v in inputs.items()})
            if np.ndim(got[key]) and difference(alike[key][0], got[key][0]):
                raise _batch_dependent(key, statistics)


def varied_inputs(source: LoadedGraph, signature: Signature) -> NamedArrays:
    return synthetic_inputs(source, signature, source.spec, _ROWS_TO_COMPARE, varied=True)


def _candidates(source: LoadedGraph, signature: Signature, rows: RowSettings) -> list[NamedArrays]:
    """Returns the inputs to try on one of the source's signatures, the likeliest first."""
    if not rows.data:
        # An input of unknown rank may be a list, one value or a column.
        guesses = (functools.partial(_shaped, shape) for shape in (None, (), (None, 1)))
        return [varied_inputs(source, signature.map(guess)) for guess in guesses]
    inputs = RowInputs(source, signature, None)
    table = next(read_all(rows.data, ReadOptions(rows.columns), known_names=inputs.column_names))
    count = inputs.fixed_batch_size or _ROWS_TO_COMPARE
    arrays = inputs.arrays(table.take(np.arange(len(table)) < count), [])
    return [{key: v[0] if signature.inputs[key].shape == () else v for key, v in arrays.items()}]


def _shaped(shape: tuple[int | None, ...] | None, tensor: TensorInfo) -> TensorInfo:
    return dataclasses.replace(tensor, shape=shape) if tensor.shape is None else tensor


def _first_row_throughout(values: NDArray[Any]) -> NDArray[Any]:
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
    source: Predictor, name: str, candidates: Sequence[NamedArrays]
) -> tuple[NamedArrays, NamedArrays]:
    """Returns the first inputs that the source accepts, and its outputs."""
    failures = []
    for inputs in candidates:
        try:
            return inputs, source(inputs, name)
        except ExportError as error:
            failures.append(error)
    problem = f"Not published: the source's {name} cannot be tried. {failures[0]}"
    raise ExportError(problem, "Give real rows with --data.")


def _batch_statistics(graph_def: GraphDef, ops: Collection[str], trust_names: bool) -> list[str]:
    """Returns those of the ops, or in their functions, that normalise by the batch's own mean."""
    found = [name for name in _batch_means(graph_def.node, trust_names=trust_names) if name in ops]
    if trust_names:
        for function in called_functions(graph_def, (n for n in graph_def.node if n.name in ops)):
            found += _batch_means(function.node_def, trust_names=True)
    return found


def _batch_means(nodes: Collection[NodeDef], *, trust_names: bool) -> list[str]:
    """Layer normalisation uses the same ops, but keeps no moving average of what they give.

    A frozen graph has lost its averaging, so there only the layer's name tells.
    """
    averaging = {node.name: node.input for node in nodes if node.op in _AVERAGING}
    stored = [node.input[1] for node in nodes if node.op in _STORING]
    # A control input keeps its `^`, and so is neither followed nor counted.
    read = reachable(stored, lambda name: averaging.get(name.partition(":")[0], ()))
    averaged = {name.partition(":")[0] for name in read}
    means = [node.name for node in nodes if _takes_a_mean(node)]
    return [n for n in means if n in averaged or (trust_names and re.search(_BATCH_NORM_NAME, n))]


def _takes_a_mean(node: NodeDef) -> bool:
    if node.op.startswith("FusedBatchNorm"):
        # True is the default, which a saved graph may leave out.
        return "is_training" not in node.attr or node.attr["is_training"].b
    return node.op == "Mean"
