"""Reads a REST request as TensorFlow Serving does, and says all that is wrong with it."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import orjson
from numpy.typing import NDArray

from estimator_base.errors import listing, suggest
from export.graphs.signatures import DEFAULT_SIGNATURE, Signature
from export.serving_rules.json_values import is_base64, to_array, to_example
from export.serving_rules.protos import with_context
from export.serving_rules.refusals import (
    LARGEST_REQUEST,
    BadRequest,
    Problem,
    key_problems,
    too_large,
)
from input_fns.features import describe_tensor

ROWS, COLUMNS, EXAMPLES = FORMS = ("instances", "inputs", "examples")


class RestRequest(NamedTuple):
    signature_name: str
    form: str
    # Arrays in the shapes that were sent, or serialized Examples under "inputs".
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


def named_signature(
    name: str, signatures: Mapping[str, Signature], status: str = "INVALID_ARGUMENT"
) -> Signature:
    if name not in signatures:
        hint = suggest(name[:80], signatures)
        raise BadRequest((f"There is no signature {name!r:.80}.", hint), status=status)
    return signatures[name]


def shape_problems(inputs: Mapping[str, Any], signature: Signature) -> Iterator[Problem]:
    """Serving does not check shapes, so these fail there only if one of the model's ops does."""
    for key, array in inputs.items():
        tensor, got = signature.inputs[key], getattr(array, "shape", None)
        if tensor.shape is not None and got is not None and not _fits(got, tensor.shape):
            fix = (
                "Put one row in a list of its own."
                if _fits(got, tensor.shape[1:])
                else "Send that shape."
            )
            yield (
                f"The input {key} takes {tensor}, but got {describe_tensor(tensor.dtype, got)}.",
                fix,
            )


def check_has_rows(outputs: Mapping[str, NDArray[Any]]) -> None:
    sizes = {values.shape[:1] for values in outputs.values()}
    if len(sizes) > 1 or () in sizes:
        cause = "Not every output has one item for each row, which the row form needs."
        raise BadRequest((cause, "Send 'inputs' rather than 'instances'."))


def _fits(got: tuple[int, ...], wanted: tuple[int | None, ...]) -> bool:
    return len(got) == len(wanted) and all(w in (g, None) for g, w in zip(got, wanted, strict=True))


def _json(body: bytes) -> Any:
    if len(body) > LARGEST_REQUEST:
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
