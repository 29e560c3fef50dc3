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
from numpy.typing import NDArray
from pyarrow import csv, parquet

from estimator_base.errors import ConfigError, DataError, ExportError, suggest
from estimator_base.progress import Progress
from estimator_base.storage.folder import Storage
from export.graphs.signatures import NamedArrays
from export.inputs.rows import RowInputs
from export.loaders.loaded_graph import LoadedGraph
from export.predictor import Predictor, as_array
from export.settings import PredictSettings
from export.store import SavedModelDir
from input_fns import Feature
from input_fns.feature_types import to_array
from input_fns.readers.base import ReadOptions
from input_fns.readers.registry import read_all
from input_fns.table import Table

_VALUES_PER_BATCH = 2**19
_MAX_ROWS_PER_BATCH = 4096
# Text and files stand for much more work in the model than their one value suggests.
_VALUES_PER_TEXT = 2**9


def predict_to_file(
    folder: SavedModelDir, output: Path, settings: PredictSettings
) -> tuple[int, list[str]]:
    """Returns the number of rows written, and the readers' notes."""
    source, name = LoadedGraph.from_saved_model(folder, settings.tags), settings.signature
    with Predictor(source) as predictor:
        signature = predictor.signature(name)
        if not signature.inputs:
            with _writer(output) as write:
                write(_as_one_row(predictor({}, name)))
            return 1, []
        if not settings.data:
            raise ConfigError("Name the rows to predict for with --data=PATH.")
        inputs = RowInputs(source, signature, source.spec)
        keys, options, done = list(settings.key), ReadOptions(settings.columns), 0
        if taken := [k for k in keys if k in signature.outputs and k not in signature.inputs]:
            problem = f"The --key column {taken[0]!r} has the name of an output."
            raise DataError(problem, "Rename the column.")
        tables = read_all(settings.data, options, settings.input, inputs.column_names + keys)
        with _writer(output) as write, Progress("predict", unit="rows", total=None) as progress:
            for rows in tables:
                for count, columns in _predictions(predictor, inputs, rows, settings):
                    write(columns)
                    progress.update(done := done + count)
    return done, options.notes


def _predictions(
    predictor: Predictor, inputs: RowInputs, rows: Table, settings: PredictSettings
) -> Iterator[tuple[int, NamedArrays]]:
    """Yields each batch's number of rows, and its `--key` columns and outputs."""
    name, keys, fixed = settings.signature, list(settings.key), inputs.fixed_batch_size
    size = fixed or settings.batch_size or _batch_size(inputs.features.values())
    is_unbatched = all(tensor.shape == () for tensor in predictor.signature(name).inputs.values())
    passed, arrays = dict(_passed_through(rows, keys)), inputs.arrays(rows, keys)
    for start in range(0, len(rows), size):
        count = min(size, len(rows) - start)
        batch = {key: values[start : start + count] for key, values in arrays.items()}
        if fixed and count < fixed:  # The rows that fill it up are dropped again below.
            batch = {key: np.resize(v, (fixed, *v.shape[1:])) for key, v in batch.items()}
        try:
            if is_unbatched:
                outputs = _as_one_row(predictor({key: v[0] for key, v in batch.items()}, name))
            else:
                outputs = predictor(batch, name)
        except ExportError as error:
            first, last = rows.positions[start], rows.positions[start + count - 1]
            where = f"{rows.source}, {rows.unit or 'file'}s {first} to {last}"
            raise DataError(f"{where}: {error.problem}", error.fix) from error
        columns = {key: values[start : start + count] for key, values in passed.items()}
        columns |= {key: _by_row(key, v, fixed or count)[:count] for key, v in outputs.items()}
        yield count, columns


def _as_one_row(outputs: NamedArrays) -> NamedArrays:
    return {key: as_array(value)[None] for key, value in outputs.items()}


def _batch_size(features: Iterable[Feature]) -> int:
    def values(feature: Feature) -> int:
        is_costly = feature.dtype == "string" and feature.kind in (None, "text")
        count = math.prod(size or 1 for size in feature.shape)
        return count * _VALUES_PER_TEXT if is_costly else count

    return max(1, min(_MAX_ROWS_PER_BATCH, _VALUES_PER_BATCH // sum(map(values, features))))


def _passed_through(rows: Table, keys: list[str]) -> Iterator[tuple[str, NDArray[Any]]]:
    if not rows.unit:
        yield "file", np.array(rows.positions, object)
    for key in keys:
        if key not in rows.columns and not rows.is_sparse:
            hint = suggest(key, rows.columns)
            raise DataError(f"{rows.source} has no column {key!r} (--key).", hint)
        yield key, to_array(rows, key, Feature("string", kind="key"))


def _by_row(key: str, value: NDArray[Any], rows: int) -> NDArray[Any]:
    """An output that is one value for the whole batch is repeated on each row."""
    array = as_array(value)
    if array.ndim and len(array) != rows:
        problem = f"The output {key} has {len(array)} items for {rows} rows."
        raise ExportError(problem, "Choose another --signature.")
    return array if array.ndim else np.broadcast_to(array, [rows])


@contextlib.contextmanager
def _writer(path: Path) -> Iterator[Callable[[NamedArrays], None]]:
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
        problem = f"Cannot write {path}: {error.strerror}."
        raise ConfigError(problem, "Use another --output.") from None


class _Writer:
    """Appends batches to an open file, in the format that a suffix names."""

    def __init__(self, file: IO[bytes], format: str, stack: contextlib.ExitStack) -> None:
        self._file, self._format, self._stack = file, format, stack
        self._writer: csv.CSVWriter | parquet.ParquetWriter | None = None
        self._schema = None

    def write(self, columns: NamedArrays) -> None:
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
            kind = csv.CSVWriter if self._format == ".csv" else parquet.ParquetWriter
            self._writer = self._stack.enter_context(kind(self._file, table.schema))
            self._schema = table.schema
        if table.schema != self._schema:
            problem = "An output's width changes from batch to batch."
            raise ExportError(problem, "Write .jsonl or .parquet.")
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
        fix = f"Name it {name}_bytes with `convert`, to have it in base64."
        raise ExportError(f"The output {name} is not UTF-8 text.", fix) from None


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
