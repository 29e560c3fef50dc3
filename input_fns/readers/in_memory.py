"""A pandas DataFrame or a dict of arrays, and NPZ files, which hold such a dict."""

import dataclasses
import math
import operator
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from estimator_base.errors import DataError, listing
from input_fns.readers.cells import Cells
from input_fns.readers.rows import Reading, Rows, clean_names, naming_damage, rows_a_chunk


def read_in_memory(data: Any, source: str = "The data") -> Iterator[Rows]:
    names = clean_names(list(data.keys()), source)
    columns = {name: column for name, (_, column) in zip(names, data.items(), strict=True)}
    counts = {name: operator.length_hint(c) for name, c in columns.items()}
    if len(set(counts.values())) > 1:
        found = listing(f"{name} has {count:,}" for name, count in counts.items())
        raise DataError(f"{source} must have as many rows in each array, but {found}.")
    total = max(counts.values(), default=0)
    size = rows_a_chunk(sum(math.prod(getattr(c, "shape", ())[1:]) for c in columns.values()))
    for start in range(0, total, size):
        cells = {
            name: _cells(
                getattr(column, "iloc", column)[start : start + size], f"{source}, {name!r},"
            )
            for name, column in columns.items()
        }
        yield Rows(cells, source, "row", range(start + 1, min(total, start + size) + 1))


def read_npz(path: Path, reading: Reading) -> Iterator[Rows]:
    # Without pickles, which could run code.
    with naming_damage(path, ValueError, TypeError, zipfile.BadZipFile), np.load(path) as file:
        arrays = dict(file)
    if {"x_train", "x_test"} <= {name.lower() for name in arrays}:
        raise DataError(
            f"{path} holds both training and test arrays. Save them as two files with the same "
            "array names, and give those to --data and --eval_data."
        )
    yield from read_in_memory(arrays, str(path))


def _cells(column: Any, what: str) -> Cells:
    if not isinstance(column, np.ndarray) or column.ndim == 1:
        return Cells.of_objects(column, what)
    flat = Cells.of(pa.array(column.ravel()), what)
    lengths = np.full(len(column), math.prod(column.shape[1:]))
    return dataclasses.replace(flat, lengths=lengths, shape=column.shape[1:])
