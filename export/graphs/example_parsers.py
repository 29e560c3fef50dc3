"""Reads off a graph which features it expects in a `tf.train.Example`."""

import dataclasses
from collections.abc import Iterator
from typing import Any

import tensorflow as tf

from export.graphs.nodes import by_name, called_functions, descendants, op_name
from export.graphs.signatures import Signature
from input_fns import Feature


@dataclasses.dataclass(frozen=True)
class Parsed:
    feature: Feature
    is_required: bool


def parsed_features(graph_def: Any, signature: Signature) -> dict[str, Parsed]:
    """Returns nothing unless the signature's one input goes to an Example parser."""
    if len(signature.inputs) != 1:
        return {}
    nodes = by_name(graph_def)
    needed = signature.ops_behind(nodes)
    between = [
        nodes[name] for name in sorted(needed & descendants(graph_def, map(op_name, signature.fed)))
    ]
    scopes = [(between, nodes)] + [
        (function.node_def, {node.name: node for node in function.node_def})
        for function in called_functions(graph_def, between)
    ]
    return {
        name: parsed
        for candidates, scope in scopes
        for node in candidates
        if node.op in ("ParseExample", "ParseExampleV2", "ParseSingleExample")
        for name, parsed in _features_of(node, scope)
    }


def _features_of(node: Any, scope: dict[str, Any]) -> Iterator[tuple[str, Parsed]]:
    def texts(references: Any) -> list[str]:
        values = (tf.make_ndarray(scope[op_name(r)].attr["value"].tensor) for r in references)
        return [key.decode() for value in values for key in value.ravel()]

    def listed(attr: str, field: str) -> list[Any]:
        return list(getattr(node.attr[attr].list, field)) if attr in node.attr else []

    inputs = [reference for reference in node.input if not reference.startswith("^")]
    dense_types, sparse_types = listed("Tdense", "type"), listed("sparse_types", "type")
    first_default = len(inputs) - len(dense_types)
    if node.op == "ParseSingleExample":
        keys = [key.decode() for key in listed("sparse_keys", "s") + listed("dense_keys", "s")]
    else:
        keys = texts(inputs[2:first_default])  # Sparse, then dense, then ragged.
    dense_keys = keys[len(sparse_types) : len(sparse_types) + len(dense_types)]
    others = [key for key in keys if key not in dense_keys]
    for key, dtype in zip(others, sparse_types + listed("ragged_value_types", "type"), strict=True):
        yield key, Parsed(Feature(tf.as_dtype(dtype), [None]), is_required=False)
    dense = zip(
        dense_keys,
        dense_types,
        listed("dense_shapes", "shape"),
        inputs[first_default:],
        strict=True,
    )
    for key, dtype, shape, default in dense:
        source, sizes = scope[op_name(default)], tf.TensorShape(shape).as_list()
        has_no_default = (
            source.op == "Const" and not tf.make_ndarray(source.attr["value"].tensor).size
        )
        sizes = [None] if None in sizes else sizes
        yield key, Parsed(Feature(tf.as_dtype(dtype), sizes), has_no_default and None not in sizes)
