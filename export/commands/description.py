"""What `show` says of a SavedModel: where its weights are, and code that calls it."""

import base64
import json
import shlex
from typing import Any

from numpy.typing import NDArray

from estimator_base.errors import ExportError
from estimator_base.storage.folder import Storage
from export.graphs.nodes import VARIABLE_OPS
from export.inputs.synthetic import synthetic_inputs
from export.loaders.loaded_graph import LoadedGraph
from export.store import SavedModelDir

_URL = "http://localhost:8501/v1/models/model:predict"
_MAX_VALUES_WRITTEN_OUT = 16


def describe_weights(source: LoadedGraph) -> str:
    count = sum(node.op in VARIABLE_OPS for node in source.graph.graph_def.node)
    if not count:
        return "in the graph, as constants; such a frozen model rightly has no variables"
    if not source.weights:
        return f"MISSING: there are {count:,} variables, but no variables/variables.index"
    size = sum(file.stat().st_size for file in source.path.glob("variables/*"))
    return f"{count:,} variables in variables/, {size:,} bytes"


def snippets(source: LoadedGraph, *, with_tags: bool) -> tuple[str | None, str | None]:
    """Returns Python and a shell line that call the first signature that can be called."""
    try:
        name, signature = next(
            (name, each)
            for name, each in source.signatures.items()
            if all(tensor.dtype != "composite" for tensor in each.inputs.values())
        )
    except StopIteration:
        return None, None
    try:
        spec = SavedModelDir(Storage(source.path)).spec
    except ExportError:
        spec = None
    inputs = synthetic_inputs(source.graph.graph_def, signature, spec)

    tags = f", tags={list(source.graph.meta_info_def.tags)!r}" if with_tags else ""
    pairs = "".join(f"    {key!r}: {_literal(value, repr)},\n" for key, value in inputs.items())
    python = (
        "from export import load_predictor\n"
        f"predictor = load_predictor({str(source.path)!r}{tags})\n"
        f"print(predictor({{\n{pairs}}}, {name!r}))"
    )

    is_short = all(value.size <= _MAX_VALUES_WRITTEN_OUT for value in inputs.values())

    def item(value: Any) -> str:
        if isinstance(value, bytes):
            return json.dumps({"b64": base64.b64encode(value).decode()})
        # A long body is built by Python, which spells true and false its own way.
        return repr(value) if isinstance(value, bool) and not is_short else json.dumps(value)

    pairs = ", ".join(
        f"{json.dumps(key)}: {_literal(value, item)}" for key, value in inputs.items()
    )
    body = f'{{"signature_name": {json.dumps(name)}, "inputs": {{{pairs}}}}}'
    if is_short:
        return python, f"curl -d {shlex.quote(body)} {_URL}"
    program = f"import json; print(json.dumps({body}))"
    return python, f"python3 -c {shlex.quote(program)} | curl -d @- {_URL}"


def _literal(array: NDArray[Any], item: Any) -> str:
    """Writes an array that holds one value throughout, by repetition if it is long."""
    text = item(array.reshape(-1)[:1].tolist()[0])
    for size in reversed(array.shape):
        is_written_out = array.size <= _MAX_VALUES_WRITTEN_OUT or size == 1
        text = f"[{', '.join([text] * size)}]" if is_written_out else f"[{text}] * {size}"
    return text
