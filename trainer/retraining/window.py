"""Which of the files and folders in `--data` are the newest."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from estimator_base.storage.data_files import list_files

# What programs add to the name of a file until it is whole.
UNFINISHED = r"\.(tmp|part|partial|crdownload|inprogress|_COPYING_)$"
_NO_DATA = rf"\.(md|txt|log|crc|md5|sha\d+)$|{UNFINISHED}"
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
        return [day for each in folders for day in _days_in(each, folder)] if is_dated else None
    data = [child for child in children if not re.search(_NO_DATA, child.name)]
    return list(map(str, data or children))


def _days_in(folder: Path, top: str) -> list[str]:
    """Goes down from a year or a month, as in 2024/01/31 or year=2024/month=1/day=31."""
    numbers = re.findall(r"\d+", os.path.relpath(folder, top))
    inner = sorted(child for child in folder.glob("[!._]*") if re.search(r"\d", child.name))
    is_a_day = len(numbers) >= 3 or len("".join(numbers)) >= 8
    if is_a_day or not inner or not all(map(Path.is_dir, inner)):
        return [str(folder)]
    return [day for each in inner for day in _days_in(each, top)]


def oldest_first(paths: Sequence[str]) -> list[str]:
    """Goes by the dates or serial numbers in the names, since a copy resets the files' times."""
    start = len(os.path.commonpath(paths)) if len(paths) > 1 else 0
    names = {path: re.sub(UNFINISHED, "", path[start:]) for path in paths}
    dates = {path: re.findall(_DATE, name) for path, name in names.items()}
    if not any(re.search(_YEAR_LAST, re.sub(_DATE, "", name)) for name in names.values()):
        if all(dates.values()):
            return sorted(paths, key=lambda path: (dates[path][0], _numbers(names[path])))
        if len({re.sub(r"\d+", "0", name) for name in names.values()}) == 1:
            return sorted(paths, key=lambda path: _numbers(names[path]))
    return sorted(paths, key=lambda path: (_written_at(path), path))


def _numbers(name: str) -> list[int]:
    return list(map(int, re.findall(r"\d+", name)))


def _written_at(path: str) -> int:
    return max((file.stat().st_mtime_ns for file in list_files([path])), default=0)
