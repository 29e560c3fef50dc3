"""JSON Lines: an object on each line."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from estimator_base.errors import DataError
from input_fns.readers.cells import Cells
from input_fns.readers.lines import open_lines
from input_fns.readers.rows import Reading, Rows, check_column_count

_LINES_A_CHUNK = 16_384


def read_json_lines(path: Path, reading: Reading) -> Iterator[Rows]:
    with open_lines(path) as lines:
        while block := lines.take(_LINES_A_CHUNK):
            numbered = enumerate(block, start=lines.number - len(block) + 1)
            records = {n: _record(line, path, n) for n, line in numbered if line.strip()}
            names = dict.fromkeys(name for record in records.values() for name in record)
            check_column_count(len(names), path)
            columns = {
                name: Cells.of_objects(
                    [record.get(name) for record in records.values()], f"{path}, column {name!r},"
                )
                for name in names
            }
            if records:
                yield Rows(columns, str(path), "line", list(records), is_sparse=True)


def _record(line: str, path: Path, number: int) -> dict[str, Any]:
    try:
        record = json.loads(line)
        if not isinstance(record, dict):
            raise ValueError("it is not an object")
        return _flatten(record) if "{" in line[1:] else record
    except (ValueError, RecursionError) as error:
        raise DataError(
            f"{path}, line {number} is not JSON Lines: {getattr(error, 'msg', error)}. Write one "
            "whole {...} on each line, with nothing around it."
        ) from None


def _flatten(record: dict[str, Any]) -> dict[str, Any]:
    """Names an inner object's fields `outer.inner`."""
    flat: dict[str, Any] = {}
    for name, value in record.items():
        if isinstance(value, dict):
            flat |= {f"{name}.{key}": item for key, item in _flatten(value).items()}
        else:
            flat[name] = value
    return flat
