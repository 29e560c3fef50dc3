"""The templates, which escape every text that they are given."""

import dataclasses
import functools
import json
import math
import os
import re
from collections.abc import Collection, Sequence
from typing import Any

import jinja2

from estimator_base.display import format_number
from estimator_base.errors import listing
from trainer.runs.record import PYTHON_OBJECT

_LONGEST_TEXT = 400
_LONGEST_LIST = 12
_QUOTED = re.compile(r"""(?<!\w)b?(['"])((?:\\.|(?!\1).)*)(?:\1|$)""", re.DOTALL)


@dataclasses.dataclass(frozen=True)
class Table:
    head: Sequence[str]
    rows: Sequence[Sequence[Any]]
    most_rows: int = 100

    def is_numeric(self, column: int) -> bool:
        cells = (row[column] for row in self.rows[: self.most_rows])
        return all(cell is None or type(cell) in (int, float) for cell in cells)


def render(template: str, **values: Any) -> str:
    page = _environment().get_template(template).render(values)
    return page.encode(errors="replace").decode()  # A file's name need not be Unicode.


def shown(value: Any) -> str:
    """Returns a short text for a cell, with paths relative to the working folder."""
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return "–"
    if isinstance(value, float):
        return format_number(value)
    if type(value) is int:
        return f"{value:,}"
    text = str(value)
    if os.getcwd() != os.sep:
        text = text.replace(os.getcwd() + os.sep, "")
    return text if len(text) <= _LONGEST_TEXT else text[:_LONGEST_TEXT] + "…"


def setting_text(value: Any) -> str:
    """An object or a long list may be data, so it is only described."""
    if isinstance(value, dict) and PYTHON_OBJECT in value:
        return "a Python object"
    if isinstance(value, dict):
        return listing(f"{name}: {setting_text(each)}" for name, each in value.items())
    if isinstance(value, list):
        if len(value) > _LONGEST_LIST or any(isinstance(each, list) for each in value):
            return f"a list of {len(value):,}"
        return ", ".join(map(setting_text, value)) or "–"
    return shown(value if value is None or isinstance(value, str) else json.dumps(value))


def without_values(message: str, columns: Collection[str | None]) -> str:
    """An error about data quotes the cell at fault. Only the names of columns may stay."""
    return _QUOTED.sub(lambda found: found[0] if found[2] in columns else "'…'", message)


@functools.cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("trainer.reports"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["shown"] = shown
    return environment
