"""The REST API: its URLs, limits and status codes, and the JSON of its replies."""

import base64
import json
import re
import time
import zlib
from collections.abc import Callable, Collection
from typing import Any
from urllib.parse import unquote

import numpy as np
import orjson
from google.protobuf.json_format import MessageToDict
from google.protobuf.message import Message
from numpy.typing import NDArray
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from export.graphs.signatures import NamedArrays
from export.serving import rest_requests
from export.serving.model_manager import ModelManager, Servable
from export.serving.protocol import MAX_REQUEST_BYTES, PREDICT, REGRESS, BadRequest, too_large
from export.serving.rest_requests import COLUMNS, EXAMPLES, ROWS

_VERSION = r"(?:/versions/(?P<version>\d{1,18})|/labels/(?P<label>[^/:]+))?"
_MODELS, _METHOD = "(?i:/v1/models)", "(?P<method>classify|regress|predict)"
_URLS = {
    "POST": re.compile(rf"{_MODELS}/(?P<name>[^/:]+){_VERSION}:{_METHOD}"),
    "GET": re.compile(rf"{_MODELS}(?:/(?P<name>[^/:]+))?{_VERSION}(?P<method>/metadata)?"),
}
_HTTP_CODES = {
    **dict.fromkeys(["INVALID_ARGUMENT", "FAILED_PRECONDITION", "OUT_OF_RANGE"], 400),
    "PERMISSION_DENIED": 403,
    "NOT_FOUND": 404,
    "RESOURCE_EXHAUSTED": 413,
    "UNIMPLEMENTED": 501,
}
# Handing a call to a thread takes longer than so small and quick a one does.
_SMALL_BYTES, _QUICK_SECONDS = 2**14, 0.002


class RestApi:
    """An ASGI application."""

    def __init__(self, model: ModelManager, hosts: Collection[str] | None) -> None:
        """`hosts` keeps out a web page whose own name has been pointed at this machine."""
        self._model, self._hosts = model, hosts

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            code, content = 200, await self._answer(Request(scope, receive))
        except BadRequest as error:
            code, content = _HTTP_CODES.get(error.status, 500), orjson.dumps({"error": str(error)})
        except ClientDisconnect:
            return
        await Response(content, code, media_type="application/json")(scope, receive, send)

    async def _answer(self, request: Request) -> bytes:
        host = re.sub(r":\d+$", "", request.headers.get("host", "localhost")).lower()
        if self._hosts and host not in self._hosts:
            problem = f"This server answers to localhost, not to {host:.80}."
            raise BadRequest(problem, "Start it with --host=0.0.0.0.", "PERMISSION_DENIED")
        path = request.scope["raw_path"].decode("latin-1")
        if not (url := request.method in _URLS and _URLS[request.method].fullmatch(path)):
            model = f"/v1/models/{self._model.name}"
            fix = f"POST to {model}:predict, or GET {model}."
            status = "INVALID_ARGUMENT" if path.lower().startswith("/v1/") else "NOT_FOUND"
            raise BadRequest(f"Malformed request: {request.method} {path:.200}.", fix, status)
        name, version = unquote(url["name"] or ""), int(url["version"]) if url["version"] else None
        if not url["method"]:
            return orjson.dumps(_as_json(self._model.status(name, version)))
        body = await _body(request)
        served = self._model.find(name, version, url["label"])
        if request.method == "GET":
            spec = {"name": name, "signature_name": "", "version": str(served.number)}
            signatures = _as_json(served.signature_map)
            return orjson.dumps({"model_spec": spec, "metadata": {"signature_def": signatures}})
        if len(body) < _SMALL_BYTES and served.seconds_per_call < _QUICK_SECONDS:
            return _reply(url["method"], body, served)
        return await run_in_threadpool(_reply, url["method"], body, served)


async def _body(request: Request) -> bytes:
    if int(request.headers.get("content-length", 0)) > MAX_REQUEST_BYTES:
        raise too_large()
    parts, size = [], 0
    async for part in request.stream():
        parts.append(part)
        if (size := size + len(part)) > MAX_REQUEST_BYTES:
            raise too_large()
    if request.headers.get("content-encoding") != "gzip":
        return b"".join(parts)
    try:
        return zlib.decompressobj(wbits=31).decompress(b"".join(parts), MAX_REQUEST_BYTES + 1)
    except zlib.error:
        raise BadRequest("The body is not gzip, as its header says.", "Mend either.") from None


def _as_json(message: Message) -> dict[str, Any]:
    return MessageToDict(
        message, always_print_fields_with_no_presence=True, preserving_proto_field_name=True
    )


def _reply(method: str, body: bytes, served: Servable) -> bytes:
    start = time.perf_counter()
    forms = (ROWS, COLUMNS) if method == PREDICT else (EXAMPLES,)
    name, form, inputs = rest_requests.parse_request(body, served.source.signatures, forms)
    reply: Any
    if method == PREDICT:
        reply = _predictions(served.predict(name, inputs), form)
    elif method == REGRESS:
        reply = {"results": _writable("outputs", served.regress(name, inputs["inputs"]))}
    else:
        rows = served.classify(name, inputs["inputs"])
        reply = {"results": [[(label, _number(score)) for label, score in row] for row in rows]}
    content = orjson.dumps(reply, option=orjson.OPT_SERIALIZE_NUMPY)
    served.seconds_per_call = time.perf_counter() - start
    return content


def _predictions(outputs: NamedArrays, form: str) -> dict[str, Any]:
    if form == ROWS:
        rest_requests.check_has_rows(outputs)
    values = {key: _writable(key, array) for key, array in outputs.items()}
    key = "predictions" if form == ROWS else "outputs"
    if len(values) == 1:
        return {key: next(iter(values.values()))}
    if form == COLUMNS:
        return {key: values}
    rows = zip(*values.values(), strict=True)
    return {key: [dict(zip(values, row, strict=True)) for row in rows]}


def _writable(key: str, array: NDArray[Any]) -> Any:
    """Numbers stay in their array, from which orjson writes a float32's own few digits."""
    convert: Callable[[Any], object]
    if array.dtype.hasobject:
        convert = _base64 if key.endswith("_bytes") else _text
    elif array.dtype.name not in rest_requests.JSON_DTYPES:
        raise BadRequest(f"JSON cannot carry the {array.dtype} output {key}.", "Use gRPC.")
    elif array.dtype.kind != "f" or np.isfinite(array).all():
        return np.ascontiguousarray(array) if array.ndim else array[()]
    else:
        convert = _number
    items = np.empty(array.size, object)
    try:
        items[:] = list(map(convert, array.flat))
    except UnicodeDecodeError:
        problem = f"The output {key} is not UTF-8, so a client could not parse Serving's reply."
        raise BadRequest(problem, f"Name it {key}_bytes, or use gRPC.") from None
    return items.reshape(array.shape).tolist()


def _text(item: str | bytes) -> str:
    return item.decode() if isinstance(item, bytes) else item


def _base64(item: str | bytes) -> dict[str, str]:
    return {"b64": base64.b64encode(item if isinstance(item, bytes) else item.encode()).decode()}


def _number(item: float) -> float | orjson.Fragment:
    return item if np.isfinite(item) else orjson.Fragment(json.dumps(float(item)))
