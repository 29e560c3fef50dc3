"""Synthetic inputs that a model should accept, from its spec or its signature."""

import io
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from export.graphs.nodes import Sizes, op_types
from export.graphs.signatures import NamedArrays, Signature
from export.inputs.examples import parsed_features, serialize_examples
from export.loaders.loaded_graph import LoadedGraph
from input_fns import Feature, Spec
from input_fns.feature_types import type_of

_IMAGE_DECODERS = {"DecodeJpeg", "DecodePng", "DecodeImage"}


def synthetic_rows(features: Mapping[str, Feature], rows: int = 1) -> NamedArrays:
    values = {name: type_of(feature).example_value(feature) for name, feature in features.items()}
    return {k: _filled(f.batch_shape, rows, f.dtype, values[k]) for k, f in features.items()}


def synthetic_inputs(
    source: LoadedGraph, signature: Signature, spec: Spec | None, rows: int, *, varied: bool
) -> NamedArrays:
    """With `varied`, floats are random, so that different weights give different results."""
    random = np.random.default_rng(0)

    def vary(array: NDArray[Any]) -> NDArray[Any]:
        if varied and array.dtype.kind == "f":
            return np.asarray(random.random(array.shape), array.dtype)
        return array

    known = spec.features if spec else {}
    if parsed := parsed_features(source, signature):
        features = {name: known.get(name, parsed[name].feature) for name in parsed}
        batch = {name: vary(values) for name, values in synthetic_rows(features, rows).items()}
        examples = np.array(serialize_examples(batch, features), object)
        ((key, tensor),) = signature.inputs.items()
        return {key: np.resize(examples, _sizes(tensor.shape, rows))}
    needed = signature.ops_behind(source.nodes)
    text = _jpeg() if op_types(source.graph.graph_def, needed) & _IMAGE_DECODERS else "a"
    inputs = {}
    for key, tensor in signature.inputs.items():
        value = text if tensor.dtype == "string" else 0
        if feature := known.get(key):
            value = type_of(feature).example_value(feature)
        inputs[key] = vary(_filled(tensor.shape, rows, tensor.dtype, value))
    return inputs


def _sizes(shape: Sizes, rows: int) -> list[int]:
    shape = (None,) if shape is None else shape
    return [size or (1 if axis else rows) for axis, size in enumerate(shape)]


def _filled(shape: Sizes, rows: int, dtype: str, value: object) -> NDArray[Any]:
    array = np.empty(_sizes(shape, rows), object if dtype == "string" else dtype)
    array.fill(value)
    return array


def _jpeg() -> bytes:
    file = io.BytesIO()
    Image.new("RGB", (8, 8), "grey").save(file, "JPEG")
    return file.getvalue()
