"""Which of the files and folders in `--data` are the newest."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from input_fns.paths import list_files

# What programs add to the name of a file until it is whole.
UNFINISHED = r"\.(tmp|part|partial|crdownload|inprogress|_COPYING_)$"
_YEAR = r"(?:19|20)\d\d"
_DATE = rf"(?<!\d)({_YEAR})[-_./]?(0[1-9]|1[0-2])[-_./]?([0-3]\d)"
_YEAR_LAST = rf"(?<!\d)\d\d?[-_.]\d\d?[-_.]{_YEAR}(?!\d)"


def batches_in(folder: str) -> list[str] | None:
    """Returns a folder's dated sub-folders, or its data files, unless it is one data set.

    Sub-folders named by words, or by small numbers, are the classes of a set of images.
    """
    children = sorted(c for c in Path(folder).iterdir() if not c.name.startswith((".", "_")))
    if folders := [child for child in children if child.is_dir()]:
        is_dated = all(re.search(_YEAR, each.name) for each in folders)
        return list(map(str, folders)) if is_dated else None
    whole = (child for child in children if not re.search(UNFINISHED, child.name))
    kinds = {child: Path(child.name.lower().removesuffix(".gz")).suffix for child in whole}
    data = Counter(kind for kind in kinds.values() if kind not in (".md", ".txt"))
    commonest = (data or Counter(kinds.values())).most_common(1)
    return [str(child) for child, kind in kinds.items() if kind == commonest[0][0]]


def oldest_first(paths: Sequence[str]) -> list[str]:
    """Goes by the dates or serial numbers in the names, since a copy resets the files' times."""
    start = len(os.path.commonpath(paths)) if len(paths) > 1 else 0
    names = {path: re.sub(UNFINISHED, "", path[start:]) for path in paths}
    dates = {path: re.findall(_DATE, name) for path, name in names.items()}
    if not any(re.search(_YEAR_LAST, name) for name in names.values()):
        if all(dates.values()):
            return sorted(paths, key=lambda path: (dates[path][0], _numbers(names[path])))
        if len({re.sub(r"\d+", "0", name) for name in names.values()}) == 1:
            return sorted(paths, key=lambda path: _numbers(names[path]))
    return sorted(paths, key=lambda path: (_written_at(path), path))


def _numbers(name: str) -> list[int]:
    return list(map(int, re.findall(r"\d+", name)))


def _written_at(path: str) -> int:
    return max((file.stat().st_mtime_ns for file in list_files([path])), default=0)
