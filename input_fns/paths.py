"""Turns `--data` into files."""

import glob
import os
from collections.abc import Iterable
from pathlib import Path

from estimator_base.errors import DataError


def list_files(paths: Iterable[str]) -> list[Path]:
    """Expands files, folders and globs, each in sorted order. Hidden files are passed over."""
    files: list[Path] = []
    for path in paths:
        matches = [path] if os.path.exists(path) else sorted(glob.glob(path, recursive=True))
        if not matches:
            raise DataError(f"There is no file or folder {path}. Check the path.")
        for match in matches:
            inside = glob.glob(os.path.join(glob.escape(match), "**"), recursive=True)
            files += [Path(file) for file in (match, *sorted(inside)) if os.path.isfile(file)]
    return list(dict.fromkeys(files))
