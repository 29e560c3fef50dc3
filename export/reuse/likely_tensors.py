"""Suggests feeds and fetches for a graph that has no signature."""

import re

import tensorflow as tf

from estimator_base.display import format_table
from export.graphs.nodes import VARIABLE_OPS, by_name, descendants
from export.graphs.signatures import Tensor
from export.sources.source import Source

_INPUT_OPS = ("Placeholder", "IteratorGetNext", "QueueDequeue")
_FIRST_LAYERS = ("MatMul", "Conv2D")
_RESULT_OPS = ("Softmax", "Sigmoid", "ArgMax", "TopKV2")
_HOUSEKEEPING = r"(?i)(^|/)(save|gradient|report_uninit|init|adam|summary|merge)|assign|initializ"
_MOST = 12


def likely_tensors(source: Source) -> str:
    ops = [op for op in source.imported.get_operations() if not re.search(_HOUSEKEEPING, op.name)]
    plain = set(ops)
    entries = [
        op
        for op in ops
        if op.type.startswith(_INPUT_OPS) and any(t.consumers() for t in op.outputs)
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
        (side, tensor.name, Tensor.of(tensor))
        for side, tensors in (("feed", feeds), ("fetch", fetches))
        for tensor in list({t.name: t for t in tensors if t.dtype != tf.resource}.values())[:_MOST]
    ]
    return format_table(rows, indent="  ")
