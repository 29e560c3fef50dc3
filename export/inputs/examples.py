"""Features as serialized `tf.train.Example`: writing them, and the parser in a graph."""

import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from export.graphs.nodes import by_name, called_functions, descendants, op_name
from export.graphs.signatures import Signature
from input_fns import Feature
from input_fns.feature_types.image import decode_images, encode_images
from input_fns.padding import padded

_LISTS = {tf.string: "bytes_list", tf.float32: "float_list", tf.int64: "int64_list"}


def fits_in_example(feature: Feature) -> bool:
    """An Example holds flat lists, so only a row's first size can vary."""
    return None not in feature.shape[1:]


def parse_examples(serialized: tf.Tensor, features: Mapping[str, Feature]) -> dict[str, tf.Tensor]:
    parsers = {name: _parser(feature) for name, feature in features.items()}
    parsed = tf.io.parse_example(serialized, parsers)
    return {name: _finished(name, parsed[name], each) for name, each in features.items()}


def serialize_examples(
    batch: Mapping[str, NDArray[Any]],
    features: Mapping[str, Feature] | None = None,
    absent: Mapping[str, Any] | None = None,
    rows: int | None = None,
) -> list[bytes]:
    """`absent` gives, for some features, a value to leave out."""
    examples = [tf.train.Example() for _ in range(rows or len(next(iter(batch.values()))))]
    paddings = {name: each.missing for name, each in (features or {}).items() if _is_a_list(each)}
    absent = {**(absent or {}), **paddings}
    for name, values in batch.items():
        if features and features[name].is_encoded:
            values = np.array(encode_images(values, features[name]), object)
        stored = _stored_type(tf.as_dtype(values.dtype))
        lists = values.astype(stored.as_numpy_dtype).reshape(len(values), -1).tolist()
        left_out = absent.get(name)
        left_out = left_out.encode() if isinstance(left_out, str) else left_out
        for example, items in zip(examples, lists, strict=True):
            if stored == tf.string:
                items = list(map(tf.compat.as_bytes, items))
            if name in absent:  # NaN differs even from itself.
                items = [item for item in items if item == item and item != left_out]
            if items:
                getattr(example.features.feature[name], _LISTS[stored]).value.extend(items)
    return [example.SerializeToString() for example in examples]


def _is_a_list(feature: Feature) -> bool:
    """Whether an Example holds only its real values, with no padding."""
    return bool(feature.layout) and tuple(feature.shape) == (None,)


def _finished(name: str, parsed: Any, feature: Feature) -> tf.Tensor:
    if feature.is_encoded:
        return decode_images(parsed, feature)
    values = tf.cast(parsed, feature.dtype)
    return padded(name, values, feature) if _is_a_list(feature) else values


def _stored_type(dtype: tf.DType) -> tf.DType:
    return tf.string if dtype == tf.string else tf.float32 if dtype.is_floating else tf.int64


def _parser(feature: Feature) -> Any:
    stored = _stored_type(tf.as_dtype(feature.dtype))
    if feature.is_encoded:
        return tf.io.FixedLenFeature([], tf.string)
    if _is_a_list(feature):
        return tf.io.VarLenFeature(stored)
    default = feature.missing
    if default is not None and stored != tf.string:
        default = stored.as_numpy_dtype(default)
    if None in feature.shape:
        return tf.io.FixedLenSequenceFeature(feature.shape[1:], stored, True, default)
    if default is None:
        return tf.io.FixedLenFeature(feature.shape, stored)
    return tf.io.FixedLenFeature(feature.shape, stored, tf.constant(default, stored, feature.shape))


@dataclasses.dataclass(frozen=True)
class ParsedFeature:
    feature: Feature
    is_required: bool


def parsed_features(graph_def: Any, signature: Signature) -> dict[str, ParsedFeature]:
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


def _features_of(node: Any, scope: dict[str, Any]) -> Iterator[tuple[str, ParsedFeature]]:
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
        yield key, ParsedFeature(Feature(tf.as_dtype(dtype), [None]), is_required=False)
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
        yield (
            key,
            ParsedFeature(Feature(tf.as_dtype(dtype), sizes), has_no_default and None not in sizes),
        )
