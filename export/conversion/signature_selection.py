"""The signatures that a conversion is to have, and suggestions for a graph that has none."""

import dataclasses
import re
from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from estimator_base.display import format_table
from estimator_base.errors import ExportError, listing, suggest
from export.graphs.nodes import VARIABLE_OPS, ancestors, by_name, descendants, op_types
from export.graphs.signatures import DEFAULT_SIGNATURE, Signature, TensorInfo
from export.loaders.loaded_graph import LoadedGraph

# Ops that give a training graph its rows.
_INPUT_OPS = ("Placeholder", "IteratorGetNext", "QueueDequeue", "ResourceCountUpTo")


def select_signatures(
    source: LoadedGraph, feeds: Mapping[str, str], fetches: Mapping[str, str], default: str | None
) -> dict[str, Signature]:
    """The source's own signatures, with a `serving_default` from the names or from one of them."""
    signatures = dict(source.signatures)
    if default and default not in signatures:
        raise ExportError(f"There is no signature {default!r}.", suggest(default, signatures))
    only = next(iter(signatures)) if len(signatures) == 1 else DEFAULT_SIGNATURE
    base = signatures.get(default or only)
    if not base and not fetches:
        if signatures:
            raise ExportError(
                f"Say which signature becomes {DEFAULT_SIGNATURE} with --signature: "
                f"{listing(signatures)}."
            )
        raise ExportError(
            f"{source.path} has no signatures.",
            "Name its tensors with --feeds=KEY=TENSOR:0 and --fetches=KEY=TENSOR:0. These are "
            f"likely:\n{likely_tensors(source)}",
        )
    base = base or Signature("predict", {}, {})
    outputs = {key: source.tensor(name) for key, name in fetches.items()} or base.outputs
    inputs = {key: source.tensor(name) for key, name in feeds.items()} or base.inputs
    nodes = by_name(source.graph.graph_def)
    if not inputs:
        needed = ancestors(nodes, (tensor.name for tensor in outputs.values()), source.assets)
        inputs = {
            name: source.tensor(name) for name in sorted(needed) if nodes[name].op == "Placeholder"
        }
    method = "predict" if feeds or fetches else base.method
    signatures = {DEFAULT_SIGNATURE: Signature(method, inputs, outputs)} | {
        name: each for name, each in signatures.items() if name != DEFAULT_SIGNATURE
    }
    for name, signature in signatures.items():
        _check_self_contained(source, nodes, name, signature)
    return signatures


def with_any_batch_size(signature: Signature) -> Signature:
    """A training graph often fixes its batch size, though its ops may not depend on it."""
    sizes = {tensor.shape[0] for tensor in signature.inputs.values() if tensor.shape}

    def freed(tensor: TensorInfo) -> TensorInfo:
        if tensor.shape and sizes == {tensor.shape[0]}:
            return dataclasses.replace(tensor, shape=(None, *tensor.shape[1:]))
        return tensor

    return signature.map(freed)


def _check_self_contained(
    source: LoadedGraph, nodes: dict[str, Any], name: str, signature: Signature
) -> None:
    if any(
        t.dtype == "composite" for t in (*signature.inputs.values(), *signature.outputs.values())
    ):
        raise ExportError(
            f"The signature {name} has a sparse or ragged tensor, which cannot be served.",
            "Export it with dense ones.",
        )
    needed = signature.ops_behind(nodes, source.assets)
    unfed = [
        n
        for n in sorted(needed)
        if nodes[n].op.startswith(_INPUT_OPS) and nodes[n].op != "PlaceholderWithDefault"
    ]
    if unfed:
        raise ExportError(
            f"The outputs of {name} also depend on {listing(unfed)}.",
            f"Add what they read there to --feeds. These are likely:\n{likely_tensors(source)}",
        )
    if any("PyFunc" in each for each in op_types(source.graph.graph_def, needed)):
        raise ExportError(
            f"The outputs of {name} call Python, which no other process can.",
            "Feed what comes after that.",
        )


_FEED_OPS = ("Placeholder", "IteratorGetNext", "QueueDequeue")
_FIRST_LAYERS = ("MatMul", "Conv2D")
_RESULT_OPS = ("Softmax", "Sigmoid", "ArgMax", "TopKV2")
_HOUSEKEEPING = r"(?i)(^|/)(save|gradient|report_uninit|init|adam|summary|merge)|assign|initializ"
_MAX_SUGGESTIONS = 12


def likely_tensors(source: LoadedGraph) -> str:
    ops = [op for op in source.imported.get_operations() if not re.search(_HOUSEKEEPING, op.name)]
    plain = set(ops)
    entries = [
        op for op in ops if op.type.startswith(_FEED_OPS) and any(t.consumers() for t in op.outputs)
    ]
    feeds = [tensor for op in entries for tensor in op.outputs]
    if not feeds or all(op.type != "Placeholder" for op in entries):
        feeds += [op.inputs[0] for op in ops if op.type in _FIRST_LAYERS][:1]
    downstream = descendants(source.graph.graph_def, (tensor.op.name for tensor in feeds))
    known = by_name(source.graph.graph_def).keys() & downstream
    fetches = []
    for op in (op for op in ops if op.name in known and op.outputs and op.type not in VARIABLE_OPS):
        is_last = not any(each in plain for each in op.outputs[0].consumers())
        is_named = re.search(r"(?i)logit|pred|prob|output|class|score", op.name.rpartition("/")[2])
        if "CrossEntropy" in op.type:
            fetches.append(op.inputs[0])
        elif op.type in _RESULT_OPS or is_named or (is_last and op.outputs[0].shape.rank != 0):
            fetches.append(op.outputs[0])
    rows = [
        (side, tensor.name, TensorInfo.of(tensor))
        for side, tensors in (("feed", feeds), ("fetch", fetches))
        for tensor in list({t.name: t for t in tensors if t.dtype != tf.resource}.values())[
            :_MAX_SUGGESTIONS
        ]
    ]
    return format_table(rows, indent="  ")
