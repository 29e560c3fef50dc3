"""JSON Lines: an object on each line."""

import contextlib
import itertools
import json
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

import orjson

from estimator_base.errors import DataError
from input_fns.readers.cells import Cells
from input_fns.readers.lines import open_lines
from input_fns.readers.rows import Reading, Rows, check_column_count

_LINES_A_CHUNK = 16_384
# Makes each digit a zero, and whatever may stand before a whole number a space.
_OUTLINE = bytes.maketrans(b"123456789:,[-\t", b"000000000     ")


def read_json_lines(path: Path, reading: Reading) -> Iterator[Rows]:
    with open_lines(path) as lines:
        while block := lines.take(_LINES_A_CHUNK):
            first = lines.number - len(block) + 1
            numbered = {n: line for n, line in enumerate(block, first) if not line.isspace()}
            records = _plain_records(numbered.values()) or [
                _record(line, path, number) for number, line in numbered.items()
            ]
            names = dict.fromkeys(itertools.chain.from_iterable(records))
            check_column_count(len(names), path)
            columns = {
                name: Cells.of_objects(
                    [record.get(name) for record in records], f"{path}, column {name!r},"
                )
                for name in names
            }
            if records:
                yield Rows(columns, str(path), "line", list(numbered), is_sparse=True)


def _plain_records(lines: Collection[str]) -> list[dict[str, Any]] | None:
    """orjson is several times as fast, but has no NaN, and rounds what 64 bits cannot hold."""
    text = "".join(lines).encode()
    if b" " + b"0" * 19 in text.translate(_OUTLINE):
        return None
    with contextlib.suppress(orjson.JSONDecodeError, RecursionError):
        records = list(map(orjson.loads, lines))
        if set(map(type, records)) == {dict}:
            return records if text.count(b"{") == len(records) else list(map(_flatten, records))
    return None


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
