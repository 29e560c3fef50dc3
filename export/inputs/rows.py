"""A signature's inputs, from rows as the readers give them."""

import dataclasses
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from estimator_base.errors import DataError, ExportError, listing
from export.graphs.signatures import NamedArrays, Signature, TensorInfo
from export.inputs.examples import ParsedFeature, parsed_features, serialize_examples
from export.loaders.loaded_graph import LoadedGraph
from input_fns import Feature, Spec
from input_fns.feature_types import to_array
from input_fns.table import Table

# Stands for a missing value on its way into an Example, where it is then left out.
_ABSENT: dict[str, Any] = {"float32": math.nan, "string": "", "int64": -(2**53)}


class RowInputs:
    """Matches columns to inputs by name. A lone input takes a lone column, or all of them."""

    def __init__(self, source: LoadedGraph, signature: Signature, spec: Spec | None) -> None:
        known = spec.features if spec else {}
        parsed = parsed_features(source, signature)
        self._signature, self._takes_examples, self._is_ours = signature, bool(parsed), bool(spec)
        self._optional = {name for name in parsed if not (parsed[name].is_required or spec)}
        self._optional |= {name for name in known if known[name].optional}
        # The column to look for, where that is not the input's key.
        self._columns = {f"{name}_bytes": name for name in known if known[name].pixel_range}
        self.features = {
            key: known.get(key) or _implied_feature(key, given)
            for key, given in (parsed or signature.inputs).items()
        }

    @property
    def column_names(self) -> list[str]:
        return [self._columns.get(name, name) for name in self.features]

    @property
    def fixed_batch_size(self) -> int | None:
        """1 also for a model that takes a single row with no batch dimension."""
        shapes = [t.shape for t in self._signature.inputs.values() if t.shape is not None]
        if shapes and not any(shapes):
            return 1
        return next((shape[0] for shape in shapes if shape and shape[0]), None)

    def arrays(self, rows: Table, passed_through: list[str]) -> NamedArrays:
        arrays = {}
        for name, feature in self.features.items():
            column = name if name in rows.columns else self._columns.get(name, name)
            if column in rows.columns or (rows.is_sparse and feature.missing is not None):
                arrays[name] = to_array(rows, column, feature)
            elif name not in self._optional:
                arrays[name] = self._from_other_columns(rows, name, feature, passed_through)
        if not self._takes_examples:
            return arrays
        absent = {} if self._is_ours else {name: self.features[name].default for name in arrays}
        examples = serialize_examples(arrays, self.features, absent, len(rows))
        return dict.fromkeys(self._signature.inputs, np.array(examples, object))

    def _from_other_columns(
        self, rows: Table, name: str, feature: Feature, passed_through: list[str]
    ) -> NDArray[Any]:
        others = [column for column in rows.columns if column not in passed_through]
        images = [column for column in others if rows.columns[column].is_bytes]
        if len(self.features) == 1:
            if len(images) == 1 and (feature.pixel_range or feature.dtype == "string"):
                return to_array(rows, images[0], feature)
            if len(others) == 1 and not self._is_ours:
                return to_array(rows, others[0], feature)
            if len(others) > 1 and len(others) == math.prod(size or 0 for size in feature.shape):
                scalar = Feature(feature.dtype, kind=feature.kind and "number")
                stacked = np.stack([to_array(rows, column, scalar) for column in others], axis=1)
                return stacked.reshape(len(rows), *(size or 0 for size in feature.shape))
        raise DataError(
            f"{rows.source} has no column {name!r}, which the model takes as {feature}. It has "
            f"{listing(map(repr, rows.columns))}.",
            "Rename one or, with no header, use --columns.",
        )


def _implied_feature(key: str, given: ParsedFeature | TensorInfo) -> Feature:
    if isinstance(given, ParsedFeature):
        return dataclasses.replace(given.feature, default=_ABSENT[given.feature.dtype])
    if given.dtype == "composite":
        raise ExportError(f"The input {key} is sparse or ragged.", "Choose another --signature.")
    return Feature(given.dtype, (given.shape or (None,))[1:])
