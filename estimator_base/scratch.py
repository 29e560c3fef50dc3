"""Working folders that a later job can tell to be abandoned, because their lock is free."""

import atexit
import contextlib
import functools
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from estimator_base.errors import TryAgainLater
from estimator_base.folders import locked

_TEMPORARY_PREFIX = "estimator-trainer-scratch-"


@contextlib.contextmanager
def scratch_folder(parent: Path, prefix: str) -> Iterator[Path]:
    """Gives an empty folder, which is removed after the block or else by the next job."""
    remove_abandoned(parent, prefix)
    while True:
        with contextlib.ExitStack() as stack:
            folder = Path(tempfile.mkdtemp(prefix=prefix, dir=parent))
            stack.callback(shutil.rmtree, folder, ignore_errors=True)
            try:
                stack.enter_context(locked(folder))
                (folder / "work").mkdir()
            except (TryAgainLater, FileNotFoundError):
                continue  # Before it was locked, another job took it for abandoned.
            yield folder / "work"
            return


def remove_abandoned(parent: Path, prefix: str) -> None:
    for folder in parent.glob(f"{prefix}*"):
        with contextlib.suppress(TryAgainLater, OSError):
            if folder.lstat().st_uid == os.geteuid() and not folder.is_symlink():
                with locked(folder):
                    shutil.rmtree(folder)


@contextlib.contextmanager
def gathering_temporary_files() -> Iterator[None]:
    """Has `tempfile` use a scratch folder within its usual one, until the block ends.

    AutoGraph writes a file for each function that it converts, and removes it only at a clean exit.
    """
    usual = tempfile.tempdir
    with contextlib.suppress(OSError):  # Whatever needs a temporary file will say so.
        if _TEMPORARY_PREFIX not in tempfile.gettempdir():
            folder = _scratch_until_exit(tempfile.gettempdir(), os.getpid())
            folder.mkdir(parents=True, exist_ok=True)  # The system may clear out old files.
            tempfile.tempdir = str(folder)
    try:
        yield
    finally:
        tempfile.tempdir = usual


@functools.cache
def _scratch_until_exit(parent: str, process: int) -> Path:
    """It outlasts the call, since a plugin may keep a temporary file for the next one."""
    stack = contextlib.ExitStack()
    atexit.register(lambda: stack.close() if os.getpid() == process else None)
    return stack.enter_context(scratch_folder(Path(parent), _TEMPORARY_PREFIX))
