"""The folders that we write to: which are allowed, and their locks."""

import contextlib
import fcntl
import os
from collections.abc import Iterator
from pathlib import Path

import filelock

from estimator_base.errors import TryAgainLater
from estimator_base.storage.folder import PathLike, open_storage

LOCK_NAME = ".lock"


def writable_folder(path: PathLike, flag: str) -> Path:
    return open_storage(path, flag).path


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Holds a folder for this process alone. The system frees the lock of a dead process."""
    lock = filelock.FileLock(folder / LOCK_NAME, blocking=False)
    try:
        lock.acquire()
    except filelock.Timeout:
        raise TryAgainLater(
            f"Another run is using {folder}.", "Wait for it to end, or use another folder."
        ) from None
    try:
        yield
    finally:
        lock.release()


@contextlib.contextmanager
def taking_turns(folder: Path) -> Iterator[None]:
    """Waits for others to leave this block. It locks the folder itself, and so leaves no file."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)
