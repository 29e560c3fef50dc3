"""Writes predictions as CSV, JSON Lines or Parquet."""

import base64
import contextlib
import json
import os
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from numpy.typing import NDArray

from estimator_base.errors import ConfigError, ExportError
from estimator_base.storage.folder import Storage

Columns = dict[str, NDArray[Any]]


@contextlib.contextmanager
def writing(path: Path) -> Iterator[Callable[[Columns], None]]:
    """Gives a function to call with each batch. The file appears only when all are written."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".predicting-", dir=path.parent) as folder:
            draft = Path(folder, path.name)
            with draft.open("wb") as file, contextlib.ExitStack() as stack:
                yield _Writer(file, path.suffix.lower(), stack).write
            Storage(draft.parent).commit(draft.name)
            os.replace(draft, path)
    except OSError as error:
        raise ConfigError(f"Cannot write {path}: {error.strerror}. Use another --output.") from None


class _Writer:
    def __init__(self, file: IO[bytes], format: str, stack: contextlib.ExitStack) -> None:
        self._file, self._format, self._stack = file, format, stack
        self._writer: Any = None
        self._schema = None

    def write(self, columns: Columns) -> None:
        # A column of one value a row reads better without its own list.
        columns = {k: v[:, 0] if v.shape[1:] == (1,) else v for k, v in columns.items()}
        if self._format == ".csv":
            table = pa.table(dict(part for item in columns.items() for part in _csv_columns(*item)))
        else:
            table = pa.table({name: _nested(name, values) for name, values in columns.items()})
        if self._format == ".jsonl":
            rows = _with_short_floats(table).to_pylist()
            lines = (json.dumps(row, ensure_ascii=False) for row in rows)
            self._file.write(("\n".join(lines) + "\n").encode())
            return
        if self._writer is None:
            from pyarrow import parquet

            kind = pyarrow.csv.CSVWriter if self._format == ".csv" else parquet.ParquetWriter
            self._writer = self._stack.enter_context(kind(self._file, table.schema))
            self._schema = table.schema
        if table.schema != self._schema:
            raise ExportError(
                "An output's width changes from batch to batch. Write .jsonl or .parquet."
            )
        self._writer.write_table(table)


def _flat(name: str, values: NDArray[Any]) -> pa.Array:
    if not values.dtype.hasobject:
        flat = values.ravel()
        return pa.array(flat.astype("float32") if flat.dtype == "float16" else flat)
    if name.endswith("_bytes"):  # As TensorFlow Serving does.
        return pa.array([base64.b64encode(value).decode() for value in values.flat], pa.string())
    try:
        return pa.array(values.ravel(), pa.string())
    except pa.ArrowInvalid:
        raise ExportError(
            f"The output {name} is not UTF-8 text. "
            f"Name it {name}_bytes with `convert`, to have it in base64."
        ) from None


def _nested(name: str, values: NDArray[Any]) -> pa.Array:
    array = _flat(name, values)
    for axis in range(values.ndim - 1, 0, -1):
        offsets = np.arange(np.prod(values.shape[:axis]) + 1, dtype=np.int32) * values.shape[axis]
        array = pa.ListArray.from_arrays(offsets, array)
    return array


def _with_short_floats(table: pa.Table) -> pa.Table:
    """A float32 0.1 would be written as 0.10000000149011612, and NaN is not JSON."""

    def shortened(array: pa.Array) -> pa.Array:
        if pa.types.is_list(array.type):
            return pa.ListArray.from_arrays(array.offsets, shortened(array.values))
        if not pa.types.is_floating(array.type):
            return array
        return pc.if_else(pc.is_finite(array), array, None).cast(pa.string()).cast(pa.float64())

    return pa.table({name: shortened(table[name].combine_chunks()) for name in table.column_names})


def _csv_columns(name: str, values: NDArray[Any]) -> Iterator[tuple[str, pa.Array]]:
    flat = values.reshape(len(values), -1)
    (title,) = _inert(pa.array([name])).to_pylist()
    for index in range(flat.shape[1]):
        column = _flat(name, flat[:, index])
        column = _inert(column) if pa.types.is_string(column.type) else column
        yield (title if values.ndim == 1 else f"{title}_{index}"), column


def _inert(texts: pa.Array) -> pa.Array:
    """Puts an apostrophe before what a spreadsheet would run as a formula."""
    encoded = texts.dictionary_encode()
    distinct = encoded.dictionary
    is_formula = pc.and_not(
        pc.match_substring_regex(distinct, r"^(\s*[=+\-@]|[\t\r])"),
        pc.match_substring_regex(distinct, r"^[-+]\d+(\.\d+)?$"),
    )
    quoted = pc.binary_join_element_wise("'", distinct, "")
    return pc.if_else(is_formula, quoted, distinct).take(encoded.indices)
