"""Turns a column into the raw array that its feature describes, or names the cell at fault."""

import dataclasses
import math
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from estimator_base.errors import DataError
from input_fns.columns.pictures import decode_all
from input_fns.dates import valid_date_pattern
from input_fns.features import Feature
from input_fns.readers.cells import Cells
from input_fns.readers.rows import Rows


def column_of(rows: Rows, name: str) -> Cells:
    if name in rows.columns:
        return rows.columns[name]
    if not rows.is_sparse:
        raise no_column(rows.source, name)
    return Cells.missing(len(rows))


def no_column(source: str, name: str) -> DataError:
    return DataError(
        f"{source} has no column {name!r}. Add it, or train anew with --exclude={name}."
    )


def one_for_each_row(rows: Rows, name: str) -> Cells:
    """Returns a column's cells, with lists of one value unwrapped and empty ones made missing."""
    cells = column_of(rows, name)
    if cells.lengths is None:
        return cells
    _check_lengths(rows, name, cells.lengths, 1)
    values = cells.values if cells.codes is None else cells.values.take(cells.codes)
    positions = pa.array(np.cumsum(cells.lengths) - 1, mask=cells.lengths == 0)
    return Cells.of(values.take(positions), name)


def to_array(rows: Rows, name: str, feature: Feature, longest: int = 0) -> NDArray[Any]:
    """A feature whose size varies is padded to `longest`, or to the longest of these rows."""
    cells = column_of(rows, name)
    if feature.image_shape and (feature.is_encoded or cells.is_bytes):
        cells = one_for_each_row(rows, name)
        contents = cells.values.to_pylist() if cells.is_bytes else [b""] * len(rows)
        return decode_all(contents, feature, lambda row: rows.place(row, name))
    values = _values(rows, name, cells, feature)
    lengths = cells.lengths
    if lengths is None:
        if not feature.shape:
            return values
        lengths = np.ones(len(rows), np.int64)
        if cells.is_text and cells.values.to_pylist() == [""]:
            values, lengths = values[:0], 0 * lengths
    if None in feature.shape:
        width = max(1, longest, int(lengths.max()))
        shape = [width]
    else:
        shape = [size or 0 for size in feature.shape]
        _check_lengths(rows, name, lengths, width := math.prod(shape))
    if (lengths != width).any():
        if feature.missing is None:
            raise DataError(f"{rows.place(int(lengths.argmin()), name)} is missing. Fill it in.")
        padded = np.full((len(rows), width), feature.missing, values.dtype)
        padded[np.arange(width) < lengths[:, None]] = values
        values = padded
    return values.reshape(len(rows), *shape)


def _check_lengths(rows: Rows, name: str, lengths: NDArray[np.int64], expected: int) -> None:
    if (wrong := (lengths != expected) & (lengths != 0)).any():
        row = int(wrong.argmax())
        raise DataError(
            f"{rows.place(row, name)} has {lengths[row]:,} values, not {expected:,}. "
            'Correct it, or declare "shape": [null] in --feature_spec.'
        )


def _values(rows: Rows, name: str, cells: Cells, feature: Feature) -> NDArray[Any]:
    """Returns an item for each cell."""

    def refuse(marked_values: NDArray[np.bool_], problem: str) -> None:
        if marked_values.any():
            row, value = cells.first(cells.spread(marked_values))
            raise DataError(f"{rows.place(row, name)}: {value!r:.60} {problem}.")

    if feature.dtype == "string":
        if cells.is_bytes and feature.kind is None:
            return cells.values.fill_null(b"").to_numpy(zero_copy_only=False)
        refuse(np.full(len(cells.values), cells.is_bytes), "is among bytes that are not UTF-8 text")
        cells = cells.as_text()
        if feature.kind == "date":
            order, numbers = feature.date_order or "ymd", cells.value_numbers()
            is_mark = np.isnan(numbers) & ~cells.is_word(numbers)
            cells = dataclasses.replace(cells, values=pc.if_else(is_mark, "", cells.values))
            is_date = cells.matching(valid_date_pattern(order))
            refuse(~is_date, f"is not a date in {order} order. Write it as 2024-01-31, or empty it")
        return cells.spread(cells.values.to_numpy(zero_copy_only=False))

    dtype = np.dtype(feature.dtype)
    if (
        cells.values.type == pa.from_numpy_dtype(dtype)
        and dtype.kind != "f"
        and not cells.values.null_count
    ):
        return cells.values.to_numpy(zero_copy_only=False)  # Exact, however large.
    numbers = cells.value_numbers()
    refuse(cells.is_word(numbers), "is not a plain number such as 1234.5. Correct it, or empty it")
    is_missing = np.isnan(numbers)
    if feature.kind == "weight":
        refuse(is_missing | (numbers < 0), "is no weight. Give a number from 0 up")
    if feature.missing is None:
        refuse(is_missing, "is missing, and this feature has no default. Fill it in")
    elif is_missing.any():
        numbers = np.where(is_missing, feature.missing, numbers)
    with np.errstate(over="ignore", invalid="ignore"):
        converted = numbers.astype(dtype)
    is_lost = (
        np.isinf(converted)
        if dtype.kind == "f"
        else (converted != numbers) | (abs(numbers) > 2**53)
    )
    refuse(is_lost, f"does not fit the type {dtype}. Correct it, or empty it")
    return cells.spread(converted)
