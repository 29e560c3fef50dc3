"""Synthetic inputs that a model should accept, from its spec or its signature."""

import io
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from export.graphs.nodes import by_name, op_types
from export.graphs.signatures import Signature, TensorInfo
from export.inputs.examples import parsed_features, serialize_examples
from input_fns import Feature, Spec
from input_fns.feature_types import type_of

_IMAGE_DECODERS = {"DecodeJpeg", "DecodePng", "DecodeImage"}


def plain_value(feature: Feature) -> Any:
    return type_of(feature).example_value(feature)


def synthetic_rows(features: Mapping[str, Feature], rows: int = 1) -> dict[str, NDArray[Any]]:
    return {
        name: np.full(
            [rows, *(size or 1 for size in each.shape)], plain_value(each), _numpy_type(each.dtype)
        )
        for name, each in features.items()
    }


def synthetic_inputs(
    graph_def: Any,
    signature: Signature,
    spec: Spec | None = None,
    *,
    rows: int = 1,
    varied: bool = False,
) -> dict[str, NDArray[Any]]:
    """With `varied`, floats are random, so that different weights give different results."""
    random = np.random.default_rng(0)

    def vary(array: NDArray[Any]) -> NDArray[Any]:
        if varied and array.dtype.kind == "f":
            return np.asarray(random.random(array.shape), array.dtype)
        return array

    known = spec.features if spec else {}
    if parsed := parsed_features(graph_def, signature):
        features = {name: known.get(name, each.feature) for name, each in parsed.items()}
        batch = {name: vary(values) for name, values in synthetic_rows(features, rows).items()}
        examples = np.array(serialize_examples(batch, features), object)
        return {
            key: np.resize(examples, _shape(tensor, rows))
            for key, tensor in signature.inputs.items()
        }
    needed = signature.ops_behind(by_name(graph_def))
    text = _jpeg() if op_types(graph_def, needed) & _IMAGE_DECODERS else "a"
    inputs = {}
    for key, tensor in signature.inputs.items():
        value = plain_value(known[key]) if key in known else text if tensor.dtype == "string" else 0
        inputs[key] = np.empty(_shape(tensor, rows), _numpy_type(tensor.dtype))
        inputs[key].fill(value)
    return {key: vary(array) for key, array in inputs.items()}


def _shape(tensor: TensorInfo, rows: int) -> list[int]:
    shape = (None,) if tensor.shape is None else tensor.shape
    return [size or (1 if axis else rows) for axis, size in enumerate(shape)]


def _numpy_type(dtype: str) -> Any:
    return object if dtype == "string" else dtype


def _jpeg() -> bytes:
    from PIL import Image

    file = io.BytesIO()
    Image.new("RGB", (8, 8), "grey").save(file, "JPEG")
    return file.getvalue()
