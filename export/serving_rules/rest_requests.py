"""Reads a REST request as TensorFlow Serving does, and says all that is wrong with it."""

import base64
import binascii
import json
import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from estimator_base.errors import ExportError, listing, suggest
from export.feeds import feed_converter
from export.graphs.signatures import DEFAULT_SIGNATURE, Signature, Tensor

LARGEST_REQUEST = 2**26
_DEEPEST = 32
_FORMS = ("instances", "inputs", "examples")


class BadRequest(ExportError):
    def __init__(self, *problems: tuple[str, str]) -> None:
        """Each problem is a cause and its fix."""
        super().__init__(" ".join(f"{cause} {fix}" for cause, fix in problems))
        self.problems = problems


def parse_request(
    body: bytes, signatures: Mapping[str, Signature]
) -> tuple[str, str, dict[str, Any]]:
    """Returns the signature's name, the request's form, and the inputs."""
    if len(body) > LARGEST_REQUEST:
        raise BadRequest(
            (f"The request is past the limit of {LARGEST_REQUEST >> 20} MiB.", "Send fewer rows.")
        )
    try:
        request = json.loads(body.decode())
    except (ValueError, RecursionError) as error:
        raise BadRequest(
            (f"The request is not JSON ({error}).", "Send UTF-8 JSON with no byte-order mark.")
        ) from None
    forms = [form for form in _FORMS if isinstance(request, dict) and form in request]
    if len(forms) != 1:
        raise BadRequest(
            (
                "The request must be an object with exactly one of 'instances', 'inputs' and "
                "'examples'.",
                'Send {"instances": [ROW, ...]}.',
            )
        )
    name = request.get("signature_name") or DEFAULT_SIGNATURE
    if not isinstance(name, str) or name not in signatures:
        raise BadRequest(
            (f"There is no signature {name!r:.80}.", suggest(str(name)[:80], signatures))
        )
    (form,), signature = forms, signatures[name]
    if form == "examples":
        return name, form, {"inputs": _examples(request, name, signature)}
    columns = (_from_rows if form == "instances" else _from_columns)(request[form], signature)
    inputs = {}
    problems: list[tuple[str, str]] = []
    for key, tensor in signature.inputs.items():
        try:
            inputs[key] = feed_converter(key, tensor)(_values(columns[key], key, tensor))
        except BadRequest as error:
            problems += error.problems
        except ExportError as error:
            problems.append((str(error), "Send that shape."))
    if problems:
        raise BadRequest(*problems)
    return name, form, inputs


def _is_base64(value: Any) -> bool:
    return isinstance(value, dict) and list(value) == ["b64"] and isinstance(value["b64"], str)


def _is_named(value: Any) -> bool:
    return isinstance(value, dict) and not _is_base64(value)


def _lone_input(value: Any, signature: Signature) -> dict[str, Any]:
    if len(signature.inputs) != 1:
        raise BadRequest(
            (
                "The request does not name its inputs.",
                f"Send objects with the keys {listing(signature.inputs, 40)}.",
            )
        )
    return dict.fromkeys(signature.inputs, value)


def _key_problems(
    sent: Mapping[str, Any], signature: Signature, where: str, *, extras_matter: bool
) -> Iterator[tuple[str, str]]:
    for key, tensor in signature.inputs.items():
        if key not in sent:
            yield f"{where} lacks the key {key!r}.", f"Add it, as part of {tensor}."
    for key in (key for key in sent if extras_matter and key not in signature.inputs):
        yield (
            f"{where} has the extra key {key!r:.80}.",
            f"Remove it. {suggest(key[:80], signature.inputs)}",
        )


def _from_rows(rows: Any, signature: Signature) -> dict[str, Any]:
    if not isinstance(rows, list) or not rows:
        raise BadRequest(
            ("'instances' is not a list of rows.", "Send a list with one row or more.")
        )
    if not _is_named(rows[0]):
        return _lone_input(rows, signature)
    for number, row in enumerate(rows, start=1):
        if not _is_named(row):
            raise BadRequest(
                (f"Instance {number} is not an object like the first.", "Send all alike.")
            )
        if row.keys() != signature.inputs.keys():
            raise BadRequest(
                *_key_problems(row, signature, f"Instance {number}", extras_matter=True)
            )
    return {key: [row[key] for row in rows] for key in signature.inputs}


def _from_columns(columns: Any, signature: Signature) -> dict[str, Any]:
    if not _is_named(columns):
        return _lone_input(columns, signature)
    if signature.inputs.keys() - columns.keys():
        # Serving ignores an extra key here, but beside a missing one it is the likely cause.
        raise BadRequest(*_key_problems(columns, signature, "'inputs'", extras_matter=True))
    return columns


def _values(value: Any, key: str, tensor: Tensor, depth: int = 0) -> Any:
    """Checks each item's JSON type, and decodes base64."""
    if isinstance(value, list):
        if depth == _DEEPEST:
            raise BadRequest(
                (f"The input {key} is nested over {_DEEPEST} deep.", f"Send {tensor}.")
            )
        return [_values(item, key, tensor, depth + 1) for item in value]
    dtype = tf.as_dtype(tensor.dtype)
    if dtype == tf.string and _is_base64(value):
        return _decoded(value)
    kinds = (
        (str,)
        if dtype == tf.string
        else (bool,)
        if dtype.is_bool
        else (int,)
        if dtype.is_integer
        else (int, float)
    )
    if type(value) not in kinds:
        fix = (
            "Write a missing number as NaN."
            if value is None and dtype.is_floating
            else "Send that type."
        )
        raise BadRequest((f"The input {key} takes {tensor}, but got {json.dumps(value):.60}.", fix))
    if dtype.is_floating and (type(value) is int or math.isfinite(value)):
        limits = np.finfo(dtype.as_numpy_dtype)
        if abs(value) > (2 ** (limits.nmant + 1) - 1 if type(value) is int else float(limits.max)):
            raise BadRequest(
                (
                    f"Serving refuses {value!s:.40} for the {tensor.dtype} input {key}, as it "
                    "would lose precision.",
                    "Write a large whole number with a decimal point.",
                )
            )
    return value


def _decoded(value: dict[str, str]) -> bytes:
    try:
        return base64.b64decode(value["b64"] + "=" * (-len(value["b64"]) % 4), validate=True)
    except (binascii.Error, ValueError):
        raise BadRequest(("A 'b64' value is not base64.", "Use the standard alphabet.")) from None


def _examples(request: dict[str, Any], name: str, signature: Signature) -> list[bytes]:
    if list(signature.inputs) != ["inputs"]:
        raise BadRequest(
            (
                f"'examples' is for Classify and Regress, and {name} is neither.",
                "Send 'instances', or set signature_name.",
            )
        )
    rows, context = request["examples"], request.get("context", {})
    if not (isinstance(rows, list) and rows and all(map(_is_named, [context, *rows]))):
        raise BadRequest(
            ("'examples' is not a list of objects.", 'Send [{"FEATURE": VALUE, ...}].')
        )
    return [_example(context | row) for row in rows]


def _example(row: dict[str, Any]) -> bytes:
    """The JSON type decides the list, whatever the model parses: 1 is int64, and 1.0 float."""
    example = tf.train.Example()
    lists = {
        str: "bytes_list",
        bytes: "bytes_list",
        float: "float_list",
        int: "int64_list",
        bool: "int64_list",
    }
    for name, value in row.items():
        items = [
            _decoded(v) if _is_base64(v) else v
            for v in (value if isinstance(value, list) else [value])
        ]
        kinds = {lists.get(type(item)) for item in items}
        try:
            if len(kinds) > 1 or None in kinds:
                raise ValueError
            for kind in kinds:
                values = (
                    item.encode() if isinstance(item, str) else item + type(item)()
                    for item in items
                )
                getattr(example.features.feature[name], str(kind)).value.extend(values)
        except (ValueError, TypeError):
            raise BadRequest(
                (
                    f"The feature {name!r:.80} is {json.dumps(value):.60}.",
                    "Send text, whole numbers or decimals, all of one type.",
                )
            ) from None
    return example.SerializeToString()
