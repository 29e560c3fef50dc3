"""CSV, TSV and their relatives. Every cell is read as text, so that none is retyped unseen."""

import csv
import itertools
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from estimator_base.errors import DataError
from input_fns.readers.cells import Cells
from input_fns.readers.decimal_marks import shows_points, with_points
from input_fns.readers.dialect import SPACES, Dialect, find_dialect, split_records
from input_fns.readers.lines import LARGEST_BLOCK, LONGEST_LINE, Lines, open_lines
from input_fns.readers.rows import Reading, Rows, rows_a_chunk

# A list of fields for each record, and the line that each starts on.
_Records = tuple[pa.Array, NDArray[np.int64]]


def read_delimited(path: Path, reading: Reading) -> Iterator[Rows]:
    csv.field_size_limit(max(csv.field_size_limit(), LARGEST_BLOCK + LONGEST_LINE))
    dialect = find_dialect(path, reading)
    if dialect.has_decimal_commas:
        reading.notes.append(f"{path.name}: read numbers such as 1,5 as having a decimal comma.")
    rows, has_points = None, dialect.separator != ";"
    with open_lines(path) as lines:
        for _ in range(dialect.lines_before_data):
            lines.take(1)
        while block := lines.take(rows_a_chunk(len(dialect.names))):
            is_quoted = dialect.has_quoting and any('"' in line for line in block)
            split = _split_quoted if is_quoted else _split_plain
            records, numbers = _without_blanks(*split(block, lines, dialect))
            if len(numbers):
                rows = _rows(records, numbers, path, dialect)
                has_points = has_points or (not dialect.has_decimal_commas and shows_points(rows))
                yield rows if has_points else with_points(rows, dialect.has_decimal_commas)
    if rows:
        _refuse_totals(rows)


def _split_plain(block: list[str], lines: Lines, dialect: Dialect) -> _Records:
    numbers = np.arange(len(block)) + lines.number - len(block) + 1
    texts = pa.array(block, pa.string())
    if dialect.separator != SPACES:
        return pc.split_pattern(texts, dialect.separator), numbers
    texts = pc.ascii_trim_whitespace(texts)
    return pc.ascii_split_whitespace(texts, max_splits=len(dialect.names) - 1), numbers


def _split_quoted(block: list[str], lines: Lines, dialect: Dialect) -> _Records:
    """A quoted value may run on past the block, so this takes more lines if it must."""
    first = lines.number - len(block) + 1
    reader = split_records(itertools.chain(block, lines), dialect.separator)
    records, numbers = [], []
    while reader.line_num < len(block):
        numbers.append(first + reader.line_num)
        try:
            records.append(next(reader))
        except csv.Error as error:
            raise DataError(
                f"{lines.path}, line {numbers[-1]} has a quoted value that does not end properly "
                f'({error}). Put the whole value in quotes, and write a quote within it as "".'
            ) from None
    return pa.array(records, pa.list_(pa.string())), np.array(numbers)


def _without_blanks(records: pa.Array, numbers: NDArray[np.int64]) -> _Records:
    """Drops the lines that hold only spaces and separators."""
    filled = pc.ascii_trim_whitespace(pc.binary_join(records, ""))
    keep = pc.not_equal(filled, "").to_numpy(zero_copy_only=False)
    return (records, numbers) if keep.all() else (records.filter(keep), numbers[keep])


def _rows(records: pa.Array, numbers: NDArray[np.int64], path: Path, dialect: Dialect) -> Rows:
    widths, expected = pc.list_value_length(records).to_numpy(), len(dialect.names)
    if len(wrong := np.flatnonzero(widths != expected)):
        raise DataError(
            f"{path}, line {numbers[wrong[0]]} has {widths[wrong[0]]} values, but there are "
            f"{expected} column names, starting with {dialect.names[0]!r:.40}. Delete any line "
            f"that is not part of the table, and quote any value with {dialect.separator!r} in it."
        )
    columns = {
        name: Cells.of(pc.list_element(records, index), name)
        for index, name in enumerate(dialect.names)
    }
    return Rows(columns, str(path), "line", numbers)


def _refuse_totals(last_rows: Rows) -> None:
    """A spreadsheet's row of sums would pass for one more example, and a wild one."""
    name, cells = next(iter(last_rows.columns.items()))
    assert cells.codes is not None
    value = cells.values[cells.codes[-1]].as_py()
    is_alone = (cells.codes == cells.codes[-1]).sum() == 1
    if is_alone and re.fullmatch(r"(?i)(grand )?totals?:?|sum:?", value):
        raise DataError(
            f"{last_rows.place(-1, name)}: {value!r} looks like a row of totals. Delete that row "
            "or, if it is data, move it up."
        )
