"""The JSON of a reply to :predict, :classify or :regress."""

import base64
import json
from typing import Any

import numpy as np
import orjson
from numpy.typing import NDArray

from export.server.servable import Arrays, Servable
from export.serving_rules.json_values import NUMBERS_IN_JSON
from export.serving_rules.refusals import BadRequest
from export.serving_rules.rest_requests import (
    COLUMNS,
    EXAMPLES,
    ROWS,
    check_has_rows,
    parse_request,
)


def reply_to(verb: str, body: bytes, served: Servable) -> bytes:
    forms = (ROWS, COLUMNS) if verb == "predict" else (EXAMPLES,)
    name, form, inputs = parse_request(body, served.signatures, forms)
    reply: Any
    if verb == "predict":
        reply = _predictions(served.predict(name, inputs), form)
    elif verb == "regress":
        reply = {"results": _writable("outputs", served.regress(name, inputs["inputs"]))}
    else:
        rows = served.classify(name, inputs["inputs"])
        reply = {"results": [[(label, _number(score)) for label, score in row] for row in rows]}
    return orjson.dumps(reply, option=orjson.OPT_SERIALIZE_NUMPY)


def _predictions(outputs: Arrays, form: str) -> dict[str, Any]:
    if form == ROWS:
        check_has_rows(outputs)
    values = {key: _writable(key, array) for key, array in outputs.items()}
    key = "predictions" if form == ROWS else "outputs"
    if len(values) == 1:
        return {key: next(iter(values.values()))}
    if form == COLUMNS:
        return {key: values}
    return {
        key: [dict(zip(values, row, strict=True)) for row in zip(*values.values(), strict=True)]
    }


def _writable(key: str, array: NDArray[Any]) -> Any:
    """Numbers stay in their array, from which orjson writes a float32's own few digits."""
    if array.dtype.hasobject:
        convert = _base64 if key.endswith("_bytes") else _text
    elif array.dtype.name not in NUMBERS_IN_JSON:
        raise BadRequest((f"JSON cannot carry the {array.dtype} output {key}.", "Use gRPC."))
    elif array.dtype.kind != "f" or np.isfinite(array).all():
        return np.ascontiguousarray(array) if array.ndim else array[()]
    else:
        convert = _number
    items = np.empty(array.size, object)
    try:
        items[:] = list(map(convert, array.flat))
    except UnicodeDecodeError:
        cause = f"The output {key} is not UTF-8, so a client could not parse Serving's reply."
        raise BadRequest((cause, f"Name it {key}_bytes, or use gRPC.")) from None
    return items.reshape(array.shape).tolist()


def _text(item: Any) -> Any:
    return item.decode() if type(item) is bytes else item


def _base64(item: Any) -> Any:
    return {"b64": base64.b64encode(item if type(item) is bytes else item.encode()).decode()}


def _number(item: Any) -> Any:
    return item if np.isfinite(item) else orjson.Fragment(json.dumps(float(item)))
