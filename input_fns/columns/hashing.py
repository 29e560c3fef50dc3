"""Hashes of cells and rows that are the same in every file format, column order and release."""

import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from input_fns.readers.cells import Cells

Hashes = NDArray[np.uint64]

HELD_OUT_ONE_IN = 5
# Copies of a row stay together, so that none is evaluated after being trained on. But data with
# few distinct rows must be split too, so each run of this many copies goes its own way.
COPIES_KEPT_TOGETHER = 8


def column_hashes(cells: Cells, numbers: NDArray[np.float64], is_word: NDArray[np.bool_]) -> Hashes:
    """Returns a hash for each row: 0 for a missing value, and the same for 12 as for 12.0."""
    # Rounded to float32 unless whole, as a value stored in either width must hash alike.
    with np.errstate(over="ignore"):
        rounded = np.where(numbers == np.floor(numbers), numbers, numbers.astype(np.float32))
    hashes = np.where(np.isnan(numbers), np.uint64(0), _mix((rounded + 0.0).view(np.uint64) + 1))
    if is_word.any():
        words = cells.values.filter(is_word)
        words = _dates_in_one_spelling(words) if cells.is_text else words
        words = words.cast(pa.large_binary()).fill_null(b"").to_pylist()
        sums = [(zlib.crc32(word) << 32) + zlib.adler32(word) for word in words]
        hashes[is_word] = _mix(np.array(sums, np.uint64))
    hashes = cells.spread(hashes)
    if cells.lengths is None:
        return hashes
    ends = np.cumsum(cells.lengths)
    positions = np.arange(len(hashes)) - np.repeat(ends - cells.lengths, cells.lengths)
    totals = np.zeros(len(hashes) + 1, np.uint64)
    np.cumsum(hashes * (2 * positions + 1).astype(np.uint64), out=totals[1:])
    return totals[ends] - totals[ends - cells.lengths]


def row_hashes(columns: Mapping[str, Hashes], rows: int) -> Hashes:
    total = np.zeros(rows, np.uint64)
    for name, hashes in columns.items():
        total += _mix(hashes * np.uint64(2 * zlib.crc32(name.casefold().encode()) + 1))
    return total


def is_held_out(hashes: Hashes, *, spread_copies: bool) -> NDArray[np.bool_]:
    """Marks the rows to evaluate on."""
    if spread_copies:
        order = np.argsort(hashes, kind="stable")
        earlier_copies = np.empty(len(hashes), np.uint64)
        in_order = hashes[order]
        earlier_copies[order] = np.arange(len(hashes)) - np.searchsorted(in_order, in_order)
        hashes = hashes + earlier_copies // COPIES_KEPT_TOGETHER
    return _mix(hashes) % HELD_OUT_ONE_IN == 1


def _dates_in_one_spelling(texts: pa.Array) -> pa.Array:
    """Sorts each date's three numbers, since which is the day is not known yet."""
    found = pc.extract_regex(
        texts, r"^(?P<a>\d{1,4})[-/.](?P<b>\d\d?)[-/.](?P<c>\d{1,4})(?P<time>.*)"
    )
    if found.null_count == len(found):
        return texts
    fields = [
        pc.struct_field(found, name).cast(pa.int32()).fill_null(0).to_numpy() for name in "abc"
    ]
    ordered = (pa.array(each).cast(pa.string()) for each in np.sort(fields, axis=0))
    digits = pc.replace_substring_regex(pc.struct_field(found, "time"), r"\D", "")
    return pc.coalesce(
        pc.binary_join_element_wise(*ordered, pc.utf8_rtrim(digits, "0"), "-"), texts
    )


def _mix(x: NDArray[Any]) -> NDArray[Any]:
    """The finalizer of SplitMix64. It keeps 0."""
    x = (x ^ (x >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> 27)) * np.uint64(0x94D049BB133111EB)
    return x ^ (x >> 31)
