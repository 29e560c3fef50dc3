"""An export folder: numbered versions, each of which appears whole or not at all."""

import contextlib
import errno
import os
import time
from collections.abc import Iterator
from pathlib import Path

from estimator_base.errors import ExportError
from estimator_base.files import flush_to_disk
from estimator_base.scratch import remove_abandoned, scratch_folder

BINARY_FILE = "saved_model.pb"
TEXT_FILE = "saved_model.pbtxt"
_STAGING_PREFIX = ".staging-"


def versions_in(export_dir: Path) -> list[Path]:
    """Returns the version folders, oldest first."""
    children = export_dir.iterdir() if export_dir.is_dir() else ()
    numbered = [child for child in children if child.name.isascii() and child.name.isdigit()]
    return sorted(numbered, key=lambda child: int(child.name))


def find_saved_model(path: str | bytes | os.PathLike[str]) -> Path:
    """Returns the SavedModel at a path, or the newest in an export folder or a run's folder."""
    given = Path(os.path.abspath(os.path.expanduser(os.fsdecode(path))))
    if not given.exists():
        raise ExportError(f"There is no file or folder {given}. Check the path.")
    if given.name in (BINARY_FILE, TEXT_FILE):
        return given.parent
    for folder in (given, *versions_in(given)[-1:], *versions_in(given / "export")[-1:]):
        if (folder / BINARY_FILE).exists() or (folder / TEXT_FILE).exists():
            return folder
    raise ExportError(
        f"{given} holds no {BINARY_FILE}, and has no highest version that does. Give the folder of "
        "a "
        "SavedModel or its parent, or make one of any other model with `python -m export convert`."
    )


@contextlib.contextmanager
def staging_folder(export_dir: Path) -> Iterator[Path]:
    """A hidden folder beside the versions, so that one rename can publish from it."""
    export_dir.mkdir(parents=True, exist_ok=True)
    with scratch_folder(export_dir, _STAGING_PREFIX) as folder:
        yield folder


def remove_abandoned_staging(export_dir: Path) -> None:
    remove_abandoned(export_dir, _STAGING_PREFIX)


def publish(saved_model: Path, export_dir: Path) -> Path:
    """Renames a staged SavedModel to a number above every other version's."""
    flush_to_disk([*saved_model.rglob("*"), saved_model])
    while True:
        # The clock keeps a deleted version's number from being used again.
        newest = [int(version.name) + 1 for version in versions_in(export_dir)[-1:]]
        version = export_dir / str(max([int(time.time()), *newest]))
        try:
            saved_model.rename(version)
        except OSError as error:
            if error.errno not in (errno.ENOTEMPTY, errno.EEXIST):
                raise
        else:  # Otherwise another job took the number first.
            flush_to_disk([export_dir])
            return version
