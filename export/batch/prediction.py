"""Streams rows through a model into a file."""

import math
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from estimator_base.errors import DataError, ExportError, suggest
from estimator_base.progress import Progress
from export.batch.row_inputs import RowInputs
from export.batch.writers import writing
from export.feeds import as_array
from export.predictor import Predictor
from input_fns import Feature
from input_fns.feature_types import to_array
from input_fns.table import Table

_VALUES_A_BATCH = 2**19
_MOST_ROWS_A_BATCH = 4096
# Text and files stand for much more work in the model than their one value suggests.
_VALUES_A_TEXT = 2**9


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
        raise DataError(f"The --key column {key!r} has the name of an output. Rename the column.")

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
        return math.prod(size or 1 for size in feature.shape) * (_VALUES_A_TEXT if is_costly else 1)

    return max(1, min(_MOST_ROWS_A_BATCH, _VALUES_A_BATCH // sum(map(values, features))))


def _passed_through(rows: Table, keys: list[str]) -> Iterator[tuple[str, Any]]:
    if not rows.unit:
        yield "file", np.array(rows.positions, object)
    for key in keys:
        if key not in rows.columns and not rows.is_sparse:
            raise DataError(
                f"{rows.source} has no column {key!r} (--key). {suggest(key, rows.columns)}"
            )
        yield key, to_array(rows, key, Feature("string", kind="key"))


def _by_row(key: str, value: Any, rows: int) -> np.ndarray[Any, Any]:
    """An output that is one value for the whole batch is repeated on each row."""
    array = as_array(value)
    if array.ndim and len(array) != rows:
        raise ExportError(
            f"The output {key} has {len(array)} items for {rows} rows. Choose another --signature."
        )
    return array if array.ndim else np.broadcast_to(array, [rows])
