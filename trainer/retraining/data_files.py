"""Chooses the whole files to train on, and tells cheaply whether they are as they were."""

import contextlib
import hashlib
import math
import os
import re
import time
from collections.abc import Collection, Iterable, Mapping, Sequence

from estimator_base.errors import ConfigError, DataError, TryAgainLater, listing
from estimator_base.storage.data_files import expand, list_files
from trainer.retraining.window import UNFINISHED, batches_in, oldest_first

# For each file, its stamp and its hash.
Files = dict[str, list[str]]


class Chooser:
    def __init__(
        self, known: Mapping[str, list[str]], settle_seconds: float, notes: list[str]
    ) -> None:
        """`known` files were whole for an earlier call, and are not read again if untouched."""
        self._known, self._settle_seconds, self._notes = known, settle_seconds, notes
        self._busy: list[str] = []

    def choose(self, patterns: Sequence[str], window: int | None) -> list[str]:
        """Returns the files and folders to read."""
        paths = list(dict.fromkeys(path for pattern in patterns for path in expand(pattern)))
        if window and len(patterns) == 1 and os.path.isdir(patterns[0]):
            if not (batches := batches_in(patterns[0])):
                raise ConfigError(
                    f"--window finds no files or dated folders in {patterns[0]}. Name them with a "
                    f"pattern, such as --data='{patterns[0]}/*'."
                )
            paths = batches
        if window:
            paths = oldest_first(paths)
        chosen: list[str] = []
        # Only as many as the window still needs are looked at, so older ones cost nothing.
        while paths and (room := window - len(chosen) if window else len(paths)):
            paths, newest = paths[:-room], paths[-room:]
            chosen = self._whole(newest, may_divide=not window) + chosen
        busy, self._busy = listing(self._busy, 3), []
        if busy and not chosen:
            raise TryAgainLater(f"Still being written: {busy}. Try again later, or remove that.")
        if patterns and not chosen:
            raise DataError(
                f"There are no files in {listing(patterns)}. Check the job that writes them."
            )
        self._notes += [f"Left out as still being written: {busy}."] if busy else []
        return chosen

    def describe(self, paths: Iterable[str]) -> Files:
        files = {}
        for file in map(str, list_files(paths)):
            known, now = self._known.get(file), stamp(file)
            files[file] = known if known and known[0] == now else [now, digest(file)]
        return files

    def _whole(self, paths: list[str], *, may_divide: bool) -> list[str]:
        inside = {path: list(map(str, list_files([path]))) for path in paths}
        busy = self._being_written([file for files in inside.values() for file in files])
        if not may_divide:  # A folder may be made before its files are.
            paths = [path for path in paths if inside[path]]
        elif len(paths) == 1 and os.path.isdir(paths[0]) and not batches_in(paths[0]):
            busy = {file for file in busy if not re.search(UNFINISHED, file)}  # Readers skip them.
        self._busy += sorted(busy)
        return without(busy, paths, may_divide=may_divide)

    def _being_written(self, files: list[str]) -> set[str]:
        stamps = {file: stamp(file) for file in files}
        new = {file for file in files if self._known.get(file, [None])[0] != stamps[file]}
        busy = {file for file in new if re.search(UNFINISHED, file)}
        if new - busy:
            age = time.time() - max(os.stat(file).st_mtime for file in new - busy)
            time.sleep(min(self._settle_seconds, max(0.0, self._settle_seconds - age)))
            busy |= _open_for_writing(new)
        return busy | {file for file in new if stamp(file) != stamps[file]}


def without(files: set[str], paths: Sequence[str], *, may_divide: bool = True) -> list[str]:
    """Drops each path that holds one of the files, or only that part of it which does."""
    left = []
    for path in paths:
        if not files or files.isdisjoint(map(str, list_files([path]))):
            left.append(path)
        elif may_divide and os.path.isdir(path):
            left += without(files, batches_in(path) or [], may_divide=False)
    return left


def size_in(stamp: str) -> int:
    return int(stamp.partition(":")[0])


def stamp(file: str) -> str:
    """Changes with any write, even one that then sets the file's time back."""
    try:
        status = os.stat(file)
    except FileNotFoundError:
        return "gone"
    return f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"


def digest(file: str, size: float = math.inf) -> str:
    """Hashes a file, or its first `size` bytes."""
    found = hashlib.sha256()
    with contextlib.suppress(FileNotFoundError), open(file, "rb") as stream:
        while block := stream.read(int(min(2**20, size - stream.tell()))):
            found.update(block)
    return found.hexdigest()[:20]


def check_untouched(files: Files | None) -> None:
    changed = [
        f for f, (was, content) in (files or {}).items() if stamp(f) != was and digest(f) != content
    ]
    if changed:
        raise TryAgainLater(f"{listing(changed, 3)} changed while it was read. Try again later.")


def _open_for_writing(files: Collection[str]) -> set[str]:
    """Sees a writer that has paused, if it is on this machine and we may look at it."""
    import psutil

    by_real_path = {os.path.realpath(file): file for file in files}
    found = set()
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error, OSError):
            writing = (each for each in process.open_files() if getattr(each, "mode", "r") != "r")
            found |= {by_real_path[each.path] for each in writing if each.path in by_real_path}
    return found
