"""Between semicolons a comma may be the decimal mark, and a point may mark thousands."""

import dataclasses

import pyarrow.compute as pc

from input_fns.readers.cells import Cells
from input_fns.readers.rows import Rows

_WITH_A_POINT = r"^[-+]?\d*\.\d+(?i:e[-+]?\d+)?$"
_MAYBE_THOUSANDS = r"^[-+]?[1-9]\d{0,2}\.\d{3}(,\d+)?$"


def shows_points(rows: Rows) -> bool:
    """Whether a column of numbers has a point that can only be a decimal one."""
    return any(
        (cells.matching(_WITH_A_POINT) & ~cells.matching(_MAYBE_THOUSANDS)).any()
        and not _is_mostly_words(cells)
        for cells in rows.columns.values()
    )


def _is_mostly_words(cells: Cells) -> bool:
    is_word = cells.is_word(cells.value_numbers()) & ~cells.matching(_MAYBE_THOUSANDS)
    return bool(cells.spread(is_word).mean() > 0.5)


def with_points(rows: Rows, has_decimal_commas: bool) -> Rows:
    """Rewrites decimal commas. Where there are or may be any, a point is in doubt."""
    columns = {name: _column_with_points(rows, name, has_decimal_commas) for name in rows.columns}
    return dataclasses.replace(rows, columns=columns)


def _column_with_points(rows: Rows, name: str, has_decimal_commas: bool) -> Cells:
    rewritten = cells = rows.columns[name]
    if has_decimal_commas:
        number = r"^([-+]?\d+),(\d+(?i:e[-+]?\d+)?)$"
        texts = pc.replace_substring_regex(cells.values, number, r"\1.\2")
        rewritten = dataclasses.replace(cells, values=texts)
    in_doubt = cells.matching(_MAYBE_THOUSANDS)
    if not in_doubt.any() or _is_mostly_words(rewritten):  # Among words it is only a name.
        return rewritten
    row, value = cells.first(cells.spread(in_doubt))
    doubt = (
        "in a file with decimal commas. Save numbers without thousands marks, as in 1100 or 1,1"
        if has_decimal_commas
        else "which between semicolons may mark thousands. Save numbers without such marks or, if "
        "it is a decimal point, put commas between the columns"
    )
    problem = f"{rows.place(row, name)}: {value!r} has a point, {doubt}"
    return dataclasses.replace(rewritten, problem=problem)
