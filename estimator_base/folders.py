"""The folders that we write to: which are allowed, and their locks."""

import contextlib
import fcntl
import os
import re
from collections.abc import Iterator
from pathlib import Path

import filelock

from estimator_base.errors import ConfigError, TryAgainLater
from estimator_base.files import absolute_path

LOCK_NAME = ".lock"


def writable_folder(path: str | os.PathLike[str], flag: str) -> Path:
    """Returns the absolute path of a folder that TensorFlow can safely save into."""
    text = os.fspath(path)
    if re.match(r"[A-Za-z][\w+.-]*://", text):
        raise ConfigError(
            f"--{flag}={text} is a URL, where locks and renames do not hold. "
            "Use a local folder or a shared mount, and upload from there."
        )
    folder = absolute_path(text)
    if found := re.search(r"[*?\[\]\\]", str(folder)):
        raise ConfigError(
            f"The folder {folder} has {found[0]!r} in its path, which TensorFlow reads as a "
            f"pattern that can match other folders. Give --{flag} a path without * ? [ ] or \\."
        )
    existing = next(parent for parent in (folder, *folder.parents) if os.path.exists(parent))
    if not existing.is_dir():
        raise ConfigError(f"{existing} is a file, not a folder. Give --{flag} another path.")
    return folder


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Holds a folder for this process alone. The system frees the lock of a dead process."""
    lock = filelock.FileLock(folder / LOCK_NAME, blocking=False)
    try:
        lock.acquire()
    except filelock.Timeout:
        raise TryAgainLater(
            f"Another run is using {folder}. Wait for it to end, or use another folder."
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
