"""The files that `--data` names: finding them, and telling whether they have changed."""

import contextlib
import glob
import hashlib
import math
import os
from collections.abc import Collection, Iterable
from pathlib import Path

import lazy_loader

from estimator_base.errors import DataError
from estimator_base.storage.folder import PathLike, absolute_path

# A retraining job with nothing to do never needs it, and would take a tenth longer.
psutil = lazy_loader.load("psutil")


def absolute_location(path: str) -> str:
    """Leaves a URL as it is, for `expand` to refuse."""
    return path if "://" in path else str(absolute_path(path))


def path_exists(path: PathLike) -> bool:
    return os.path.exists(path)


def is_folder(path: PathLike) -> bool:
    return os.path.isdir(path)


def expand(path: str) -> list[str]:
    """Returns a path that exists as it is, and otherwise its matches as a glob, in order."""
    if "://" in path:
        raise DataError(f"{path} is a URL.", "Download it, and give the path of the copy.")
    matches = [path] if os.path.exists(path) else sorted(glob.glob(path, recursive=True))
    if not matches:
        raise DataError(f"There is no file or folder {path}.", "Check the path.")
    return matches


def list_files(paths: Iterable[str]) -> list[Path]:
    """Expands files, folders and globs, each in sorted order. Hidden files are passed over."""
    files: list[Path] = []
    for match in (match for path in paths for match in expand(path)):
        inside = glob.glob(os.path.join(glob.escape(match), "**"), recursive=True)
        files += [Path(file) for file in (match, *sorted(inside)) if os.path.isfile(file)]
    return list(dict.fromkeys(files))


def list_children(folder: PathLike) -> list[Path]:
    """Returns what lies directly in a folder, apart from names that start with `.` or `_`."""
    children = Path(folder).iterdir()
    return sorted(child for child in children if not child.name.startswith((".", "_")))


def modified_at(file: PathLike) -> int:
    """Returns the time of the last write, in nanoseconds."""
    return os.stat(file).st_mtime_ns


def changed_at(file: PathLike) -> int:
    """Like `modified_at`, but no program can set it back."""
    return os.stat(file).st_ctime_ns


def file_stamp(file: str) -> str:
    """Returns a text that changes with any write, even one that then sets the file's time back."""
    try:
        status = os.stat(file)
    except FileNotFoundError:
        return "gone"
    return f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"


def size_in_stamp(stamp: str) -> int:
    return int(stamp.partition(":")[0])


def file_digest(file: PathLike, size: float = math.inf) -> bytes:
    """Returns the SHA-256 of a file, or of its first `size` bytes."""
    digest = hashlib.sha256()
    with open(file, "rb") as stream:
        while block := stream.read(int(min(2**20, size - stream.tell()))):
            digest.update(block)
    return digest.digest()


def files_open_for_writing(files: Collection[str]) -> set[str]:
    """Sees a writer that has paused, if it is on this machine and we may look at it."""
    by_real_path = {os.path.realpath(file): file for file in files}
    found = set()
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error, OSError):
            for opened in process.open_files():
                if getattr(opened, "mode", "r") != "r" and opened.path in by_real_path:
                    found.add(by_real_path[opened.path])
    return found
