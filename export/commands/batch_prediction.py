"""Batch prediction: rows streamed through a model into a CSV, JSON Lines or Parquet file."""

import base64
import contextlib
import json
import math
import os
import tempfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from numpy.typing import NDArray

from estimator_base.errors import ConfigError, DataError, ExportError, suggest
from estimator_base.progress import Progress
from estimator_base.storage.folder import Storage
from export.inputs.rows import RowInputs
from export.predictor import Predictor, as_array
from input_fns import Feature
from input_fns.feature_types import to_array
from input_fns.table import Table

_VALUES_PER_BATCH = 2**19
_MAX_ROWS_PER_BATCH = 4096
# Text and files stand for much more work in the model than their one value suggests.
_VALUES_PER_TEXT = 2**9


def predict_rows(
    predictor: Predictor,
    signature: str,
    inputs: RowInputs,
    chunks: Iterable[Table],
    output: Path,
    *,
    keys: list[str],
    batch_size: int | None,
) -> int:
    """Returns the number of rows written."""
    fixed = inputs.fixed_batch_size
    size = fixed or batch_size or _batch_size(inputs.features.values())
    served = predictor.signature(signature)
    is_unbatched = all(tensor.shape == () for tensor in served.inputs.values())
    for key in (key for key in keys if key in served.outputs and key not in served.inputs):
        raise DataError(
            f"The --key column {key!r} has the name of an output.", "Rename the column."
        )

    def call(batch: dict[str, Any]) -> dict[str, Any]:
        if not is_unbatched:
            return predictor(batch, signature)
        return _as_one_row(predictor({key: values[0] for key, values in batch.items()}, signature))

    done = 0
    with writing(output) as write, Progress("predict", unit="rows", total=None) as progress:
        for rows in chunks:
            passed = dict(_passed_through(rows, keys))
            arrays = inputs.arrays(rows, keys)
            for start in range(0, len(rows), size):
                count = min(size, len(rows) - start)
                batch = {key: values[start : start + count] for key, values in arrays.items()}
                if fixed and count < fixed:  # The rows that fill it up are dropped again below.
                    batch = {key: np.resize(v, (fixed, *v.shape[1:])) for key, v in batch.items()}
                try:
                    outputs = call(batch)
                except ExportError as error:
                    first, last = rows.positions[start], rows.positions[start + count - 1]
                    where = f"{rows.unit or 'file'}s {first} to {last}"
                    raise DataError(f"{rows.source}, {where}: {error}") from error
                columns = {key: values[start : start + count] for key, values in passed.items()}
                write(
                    columns | {k: _by_row(k, v, fixed or count)[:count] for k, v in outputs.items()}
                )
                progress.update(done := done + count)
    return done


def predict_once(predictor: Predictor, signature: str, output: Path) -> int:
    """For a signature that has no inputs."""
    with writing(output) as write:
        write(_as_one_row(predictor({}, signature)))
    return 1


def _as_one_row(outputs: dict[str, Any]) -> dict[str, Any]:
    return {key: as_array(value)[None] for key, value in outputs.items()}


def _batch_size(features: Iterable[Feature]) -> int:
    def values(feature: Feature) -> int:
        is_costly = feature.dtype == "string" and feature.kind in (None, "text")
        return math.prod(size or 1 for size in feature.shape) * (
            _VALUES_PER_TEXT if is_costly else 1
        )

    return max(1, min(_MAX_ROWS_PER_BATCH, _VALUES_PER_BATCH // sum(map(values, features))))


def _passed_through(rows: Table, keys: list[str]) -> Iterator[tuple[str, Any]]:
    if not rows.unit:
        yield "file", np.array(rows.positions, object)
    for key in keys:
        if key not in rows.columns and not rows.is_sparse:
            raise DataError(
                f"{rows.source} has no column {key!r} (--key).", suggest(key, rows.columns)
            )
        yield key, to_array(rows, key, Feature("string", kind="key"))


def _by_row(key: str, value: Any, rows: int) -> np.ndarray[Any, Any]:
    """An output that is one value for the whole batch is repeated on each row."""
    array = as_array(value)
    if array.ndim and len(array) != rows:
        raise ExportError(
            f"The output {key} has {len(array)} items for {rows} rows.",
            "Choose another --signature.",
        )
    return array if array.ndim else np.broadcast_to(array, [rows])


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
        raise ConfigError(
            f"Cannot write {path}: {error.strerror}.", "Use another --output."
        ) from None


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
                "An output's width changes from batch to batch.", "Write .jsonl or .parquet."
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
            f"The output {name} is not UTF-8 text.",
            f"Name it {name}_bytes with `convert`, to have it in base64.",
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
