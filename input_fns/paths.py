"""Turns `--data` into files."""

import glob
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from estimator_base.cli.settings import texts
from estimator_base.errors import DataError
from estimator_base.files import absolute_path


def expand(path: str) -> list[str]:
    """Returns a path that exists as it is, and otherwise its matches as a glob, in order."""
    if "://" in path:
        raise DataError(f"{path} is a URL. Download it, and give the path of the copy.")
    matches = [path] if os.path.exists(path) else sorted(glob.glob(path, recursive=True))
    if not matches:
        raise DataError(f"There is no file or folder {path}. Check the path.")
    return matches


def list_files(paths: Iterable[str]) -> list[Path]:
    """Expands files, folders and globs, each in sorted order. Hidden files are passed over."""
    files: list[Path] = []
    for match in (match for path in paths for match in expand(path)):
        inside = glob.glob(os.path.join(glob.escape(match), "**"), recursive=True)
        files += [Path(file) for file in (match, *sorted(inside)) if os.path.isfile(file)]
    return list(dict.fromkeys(files))


def absolute(path: str) -> str:
    return path if "://" in path else str(absolute_path(path))


def data_items(value: Any) -> tuple[Any, ...]:
    """Returns absolute paths, or a table in memory as the only item."""
    first = value[0] if isinstance(value, tuple) and len(value) == 1 else value
    if hasattr(first, "keys"):
        return (first,)
    if hasattr(value, "shape"):
        raise ValueError('paths, a DataFrame, or arrays by name such as {"x": x, "label": y}')
    # An existing path is taken whole, even with a comma in it.
    is_one = isinstance(value, str) and os.path.exists(value)
    return tuple(map(absolute, [value] if is_one else texts(value)))
