"""A REST request, read as TensorFlow Serving reads it, with all that is wrong with it."""

import base64
import binascii
import itertools
import json
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import orjson
import tensorflow as tf
from numpy.typing import NDArray

from estimator_base.errors import listing
from export.graphs.signatures import DEFAULT_SIGNATURE, Signature, TensorInfo
from export.serving.protocol import (
    MAX_REQUEST_BYTES,
    BadRequest,
    Problem,
    key_problems,
    named_signature,
    shape_problems,
    too_large,
    with_context,
)

ROWS, COLUMNS, EXAMPLES = FORMS = ("instances", "inputs", "examples")


class RestRequest(NamedTuple):
    signature_name: str
    form: str
    # NamedArrays in the shapes that were sent, or serialized Examples under "inputs".
    inputs: dict[str, Any]


def parse_request(
    body: bytes, signatures: Mapping[str, Signature], forms: tuple[str, ...] = FORMS
) -> RestRequest:
    request = _json(body)
    found = [form for form in forms if isinstance(request, dict) and form in request]
    if len(found) != 1:
        cause = f"The request must be an object with exactly one of {listing(map(repr, forms))}."
        raise BadRequest((cause, f'Send {{"{forms[0]}": [ROW, ...]}}.'))
    (form,), name = found, request.get("signature_name", "")
    if not isinstance(name, str):
        raise BadRequest(("'signature_name' is not text.", "Send a name, or leave it out."))
    signature = named_signature(name := name or DEFAULT_SIGNATURE, signatures)
    if form == EXAMPLES:
        return RestRequest(name, form, {"inputs": _examples(request, name, signature)})
    if not signature.inputs:
        raise BadRequest((f"REST cannot call {name}, which has no inputs.", "Use gRPC."))
    columns = (_from_rows if form == ROWS else _from_columns)(request[form], signature)
    inputs, problems = {}, list[Problem]()
    for key, tensor in signature.inputs.items():
        try:
            inputs[key] = to_array(columns[key], key, tensor)
        except BadRequest as error:
            problems += error.problems
    if problems:
        raise BadRequest(*problems, *shape_problems(inputs, signature))
    return RestRequest(name, form, inputs)


def check_has_rows(outputs: Mapping[str, NDArray[Any]]) -> None:
    sizes = {values.shape[:1] for values in outputs.values()}
    if len(sizes) > 1 or () in sizes:
        cause = "Not every output has one item for each row, which the row form needs."
        raise BadRequest((cause, "Send 'inputs' rather than 'instances'."))


def _json(body: bytes) -> Any:
    if len(body) > MAX_REQUEST_BYTES:
        raise too_large()
    try:
        # orjson is several times as fast, but has no NaN or Infinity.
        if b"NaN" not in body and b"Infinity" not in body:
            return orjson.loads(body)
        if re.search(rb"\\u[dD][89a-fA-F]", body):
            json.dumps(json.loads(body), ensure_ascii=False).encode()  # Refuses half a character.
        return json.loads(body.decode())
    except (ValueError, RecursionError) as error:
        cause = f"The request is not JSON ({error!s:.200})."
        raise BadRequest((cause, "Send UTF-8 JSON with no byte-order mark.")) from None


def _is_named(value: Any) -> bool:
    return isinstance(value, dict) and not is_base64(value)


def _lone_input(value: Any, signature: Signature) -> dict[str, Any]:
    if len(signature.inputs) != 1:
        fix = f"Send objects with the keys {listing(signature.inputs, 40)}."
        raise BadRequest(("The request does not name its inputs.", fix))
    return dict.fromkeys(signature.inputs, value)


def _from_rows(rows: Any, signature: Signature) -> dict[str, Any]:
    if not isinstance(rows, list) or not rows:
        raise BadRequest(
            ("'instances' is not a list of rows.", "Send a list with one row or more.")
        )
    if not _is_named(rows[0]):
        return _lone_input(rows, signature)
    keys = signature.inputs.keys()
    for number, row in enumerate(rows, start=1):
        if type(row) is not dict:
            raise BadRequest(
                (f"Instance {number} is not an object like the first.", "Send all alike.")
            )
        if row.keys() != keys:
            raise BadRequest(*key_problems(row, signature, f"Instance {number}"))
    return {key: [row[key] for row in rows] for key in keys}


def _from_columns(columns: Any, signature: Signature) -> dict[str, Any]:
    if not _is_named(columns):
        return _lone_input(columns, signature)
    if signature.inputs.keys() - columns.keys():
        # Serving ignores an extra key here, but beside a missing one it is the likely cause.
        raise BadRequest(*key_problems(columns, signature, "'inputs'"))
    return dict(columns)


def _examples(request: dict[str, Any], name: str, signature: Signature) -> list[bytes]:
    if list(signature.inputs) != ["inputs"]:
        cause = f"'examples' is for Classify and Regress, and {name} is neither."
        raise BadRequest((cause, "Send 'instances' to :predict, or set signature_name."))
    rows, context = request["examples"], request.get("context", {})
    if not (isinstance(rows, list) and rows and all(map(_is_named, [context, *rows]))):
        raise BadRequest(
            ("'examples' is not a list of objects.", 'Send [{"FEATURE": VALUE, ...}].')
        )
    return with_context(to_example(context), list(map(to_example, rows)))


_MAX_DEPTH = 32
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


def to_array(value: Any, key: str, tensor: TensorInfo) -> NDArray[Any]:
    """Returns it in the shape that was sent."""

    def refuse(got: str, fix: str) -> BadRequest:
        return BadRequest((f"The input {key} takes {tensor}, but got {got}.", fix))

    shape: list[int] = []
    items, kinds = [value], {type(value)}
    while list in kinds:
        if len(kinds) > 1 or len(set(map(len, items))) > 1:
            raise refuse("rows of different lengths", "Pad them.")
        if len(shape) == _MAX_DEPTH:
            raise BadRequest(
                (f"The input {key} is nested over {_MAX_DEPTH} deep.", f"Send {tensor}.")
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


def _numpy_type(tensor: TensorInfo, key: str) -> np.dtype[Any]:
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
