"""JSON values as tensors and as Examples, by TensorFlow Serving's rules."""

import base64
import binascii
import itertools
import json
from typing import Any

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from export.graphs.signatures import Tensor
from export.serving_rules.refusals import BadRequest

_DEEPEST = 32
NUMBERS_IN_JSON = {
    *("bool", "int8", "int16", "int32", "int64", "uint8", "uint32", "uint64"),
    *("float32", "float64"),
}
_JSON_TYPES: dict[str, set[type]] = {
    "O": {str, bytes},
    "b": {bool},
    "i": {int},
    "u": {int},
    "f": {int, float},
}
_LISTS = {
    str: "bytes_list",
    bytes: "bytes_list",
    float: "float_list",
    int: "int64_list",
    bool: "int64_list",
}


def is_base64(value: Any) -> bool:
    return type(value) is dict and len(value) == 1 and isinstance(value.get("b64"), str)


def to_array(value: Any, key: str, tensor: Tensor) -> NDArray[Any]:
    """Returns it in the shape that was sent."""

    def refuse(got: str, fix: str) -> BadRequest:
        return BadRequest((f"The input {key} takes {tensor}, but got {got}.", fix))

    shape: list[int] = []
    items, kinds = [value], {type(value)}
    while list in kinds:
        if len(kinds) > 1 or len(set(map(len, items))) > 1:
            raise refuse("rows of different lengths", "Pad them.")
        if len(shape) == _DEEPEST:
            raise BadRequest(
                (f"The input {key} is nested over {_DEEPEST} deep.", f"Send {tensor}.")
            )
        shape.append(len(items[0]))
        items = items[0] if len(items) == 1 else list(itertools.chain.from_iterable(items))
        kinds = set(map(type, items))
    dtype = _numpy_type(tensor, key)
    if dtype.hasobject and dict in kinds:
        items = [_decoded(item) if is_base64(item) else item for item in items]
        kinds = set(map(type, items))
    if wrong := kinds - _JSON_TYPES[dtype.kind]:
        item = next(item for item in items if type(item) in wrong)
        is_gap = item is None and dtype.kind == "f"
        raise refuse(
            _shown(item), "Write a missing number as NaN." if is_gap else "Send that type."
        )
    try:
        with np.errstate(over="ignore"):  # Serving, too, makes a float that is too large infinite.
            array = np.array(items, dtype)
    except OverflowError:
        raise refuse("a number that this type cannot hold", "Send a smaller one.") from None
    return array.reshape(shape)


def to_example(row: dict[str, Any]) -> bytes:
    """The JSON type decides the list, whatever the model parses: 1 is int64, and 1.0 float."""
    example = tf.train.Example()
    for name, value in row.items():
        given = value if isinstance(value, list) else [value]
        items = [_decoded(item) if is_base64(item) else item for item in given]
        kinds = {_LISTS.get(type(item)) for item in items}
        try:
            feature = example.features.feature[name]
            if len(kinds) > 1 or None in kinds:
                raise ValueError
            for kind in kinds:
                # Adding its type's zero makes a bool an int.
                values = (v.encode() if isinstance(v, str) else v + type(v)() for v in items)
                getattr(feature, str(kind)).value.extend(values)
        except (ValueError, TypeError):
            fix = "Send text, whole numbers or decimals, all of one type."
            raise BadRequest((f"The feature {name!r:.80} is {_shown(value)}.", fix)) from None
    return bytes(example.SerializeToString())


def _numpy_type(tensor: Tensor, key: str) -> np.dtype[Any]:
    if tensor.dtype == "string":
        return np.dtype(object)
    if tensor.dtype not in NUMBERS_IN_JSON:
        raise BadRequest((f"JSON cannot carry {tensor.dtype}, as {key} needs.", "Use gRPC."))
    return np.dtype(tensor.dtype)


def _decoded(value: dict[str, str]) -> bytes:
    try:
        return base64.b64decode(value["b64"] + "=" * (-len(value["b64"]) % 4), validate=True)
    except (binascii.Error, ValueError):
        raise BadRequest(("A 'b64' value is not base64.", "Use the standard alphabet.")) from None


def _shown(value: Any) -> str:
    """Writes no more of it than is shown, however large or deep it is."""
    return "".join(itertools.islice(json.JSONEncoder().iterencode(value), 30))[:60]
