"""Metrics for each category of a column, or for each range of its numbers."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
import pyarrow as pa

from input_fns import Spec
from trainer.metrics.rows import Mask, Rows, class_names
from trainer.metrics.scorer import METRICS, Column, Scored
from trainer.reports.html import Table

_MOST_CATEGORIES = 20
_MOST_SINGLE_NUMBERS = 10
_RANGES = 5
_MISSING = "(missing)"


def sliceable(spec: Spec) -> list[str]:
    """Not keys, texts or dates, whose values would show single rows."""
    columns = spec.of_kind("category", "number", "weight")
    names = [name for name, each in columns.items() if tuple(each.shape) in ((), (1,))]
    has_label = spec.label_name and spec.label and spec.label.kind != "text"
    return [*names, str(spec.label_name)] if has_label else names


def slice_table(column: str, rows: Rows, scored: Scored) -> Table:
    if feature := rows.spec.features.get(column):
        values = np.concatenate([batch.features[column].reshape(-1) for batch in rows.batches()])
        is_category = feature.used_as == "category" or values.dtype.kind in "OSUb"
    else:
        names = class_names(rows.spec)
        values = np.array(names, object)[scored.truth] if names else scored.truth
        is_category = bool(names)
    slices = _categories(values) if is_category else _ranges(values)
    found = [
        [name, int(among.sum()), *scored.take(among).metrics().values()]
        for name, among in slices
        if among.any()
    ]
    return Table([column, "rows", *METRICS[scored.task]], found)


def _categories(values: Column) -> Iterator[tuple[str, Mask]]:
    encoded = pa.array(values).dictionary_encode()
    codes = encoded.indices.to_numpy()
    ranked = np.argsort(-np.bincount(codes), kind="stable")
    for code in ranked[:_MOST_CATEGORIES]:
        value = encoded.dictionary[code].as_py()
        name = value.decode(errors="replace") if isinstance(value, bytes) else str(value)
        yield name or _MISSING, codes == code
    others = ranked[_MOST_CATEGORIES:]
    yield f"({len(others):,} others)", np.isin(codes, others)


def _ranges(values: Column) -> Iterator[tuple[str, Mask]]:
    is_known = ~np.isnan(values)
    distinct = np.unique(values[is_known])
    if len(distinct) <= _MOST_SINGLE_NUMBERS:
        yield from ((str(each).removesuffix(".0"), values == each) for each in distinct)
    else:
        cuts = _cuts(values[np.isfinite(values)], distinct)
        yield f"under {cuts[0]:,.12g}", values < cuts[0]
        for low, high in pairwise(cuts):
            yield f"{low:,.12g} to under {high:,.12g}", (low <= values) & (values < high)
        yield f"{cuts[-1]:,.12g} and over", values >= cuts[-1]
    yield _MISSING, ~is_known


def _cuts(values: Column, distinct: Column) -> list[float]:
    """Round numbers that part the rows about evenly."""
    shares = np.arange(1, _RANGES) / _RANGES
    cuts = np.unique(np.quantile(values, shares, method="higher"))
    if len(cuts) < 2:  # Most rows have one value.
        cuts = np.unique([distinct[1], *np.quantile(distinct, shares, method="higher")])
    cuts = cuts[np.isfinite(cuts)].astype(float)
    digits = 1 - int(np.floor(np.log10(np.diff(cuts).min())))
    return sorted({round(cut, digits) + 0.0 for cut in cuts.tolist()})
