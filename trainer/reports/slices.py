"""Metrics for each category of a column, or for each range of its numbers."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from input_fns import Spec
from input_fns.feature_types import type_of
from model_fns.tasks.base import Mask, Predictions
from trainer.evaluation.eval_set import EvalSet
from trainer.rendering.html import HtmlTable

_MAX_CATEGORIES = 20
_MAX_SINGLE_NUMBERS = 10
_RANGES = 5
_MISSING = "(missing)"


def sliceable(spec: Spec) -> list[str]:
    """Not keys, texts or dates, whose values would show single rows."""
    names = [
        name
        for name, feature in spec.features.items()
        if type_of(feature).is_aggregable and tuple(feature.shape) in ((), (1,))
    ]
    has_label = spec.label_name and spec.label and type_of(spec.label).is_aggregable
    return [*names, str(spec.label_name)] if has_label else names


def slice_table(column: str, eval_set: EvalSet, predictions: Predictions) -> HtmlTable:
    if feature := eval_set.spec.features.get(column):
        values = np.concatenate([batch.features[column].ravel() for batch in eval_set.batches()])
        is_category = type_of(feature).is_categorical or values.dtype.kind in "OSUb"
    else:
        names = eval_set.spec.class_names
        values = np.array(names, object)[predictions.labels] if names else predictions.labels
        is_category = bool(names)
    slices = _categories(values) if is_category else _ranges(values)
    found = []
    for name, among in slices:
        if among.any():
            scores = [predictions.value(metric, among) for metric in predictions.metric_names]
            found.append([name, int(among.sum()), *scores])
    return HtmlTable([column, "rows", *predictions.metric_names], found)


def _categories(values: NDArray[Any]) -> Iterator[tuple[str, Mask]]:
    encoded = pa.array(values).dictionary_encode()
    codes = encoded.indices.to_numpy()
    ranked = np.argsort(-np.bincount(codes), kind="stable")
    for code in ranked[:_MAX_CATEGORIES]:
        value = encoded.dictionary[code].as_py()
        name = value.decode(errors="replace") if isinstance(value, bytes) else str(value)
        yield name or _MISSING, codes == code
    others = ranked[_MAX_CATEGORIES:]
    yield f"({len(others):,} others)", np.isin(codes, others)


def _ranges(values: NDArray[Any]) -> Iterator[tuple[str, Mask]]:
    is_known = ~np.isnan(values)
    distinct = np.unique(values[is_known])
    if len(distinct) <= _MAX_SINGLE_NUMBERS:
        yield from ((str(value).removesuffix(".0"), values == value) for value in distinct)
    else:
        cuts = _cuts(values[np.isfinite(values)], distinct)
        yield f"under {cuts[0]:,.12g}", values < cuts[0]
        for low, high in pairwise(cuts):
            yield f"{low:,.12g} to under {high:,.12g}", (low <= values) & (values < high)
        yield f"{cuts[-1]:,.12g} and over", values >= cuts[-1]
    yield _MISSING, ~is_known


def _cuts(values: NDArray[Any], distinct: NDArray[Any]) -> list[float]:
    """Round numbers that part the rows about evenly."""
    shares = np.arange(1, _RANGES) / _RANGES
    cuts = np.unique(np.quantile(values, shares, method="higher"))
    if len(cuts) < 2:  # Most rows have one value.
        cuts = np.unique([distinct[1], *np.quantile(distinct, shares, method="higher")])
    cuts = cuts[np.isfinite(cuts)].astype(float)
    digits = 1 - int(np.floor(np.log10(np.diff(cuts).min())))
    return sorted({round(cut, digits) + 0.0 for cut in cuts.tolist()})
