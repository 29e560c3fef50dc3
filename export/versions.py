"""An export folder: numbered versions, each of which appears whole or not at all."""

import contextlib
import errno
import os
import time
from collections.abc import Iterator
from pathlib import Path

from estimator_base.errors import ExportError
from estimator_base.files import absolute_path, flush_to_disk
from estimator_base.folders import taking_turns
from estimator_base.scratch import remove_abandoned, scratch_folder

BINARY_FILE = "saved_model.pb"
TEXT_FILE = "saved_model.pbtxt"
_STAGING_PREFIX = ".staging-"


def versions_in(export_dir: Path) -> list[Path]:
    """Returns the version folders, oldest first."""
    children = export_dir.iterdir() if export_dir.is_dir() else ()
    numbered = [child for child in children if child.name.isascii() and child.name.isdigit()]
    return sorted(numbered, key=lambda child: int(child.name))


def is_saved_model(folder: Path) -> bool:
    return (folder / BINARY_FILE).exists() or (folder / TEXT_FILE).exists()


def saved_model_in(given: Path) -> Path | None:
    """Returns the folder itself, or the newest version of an export folder or a run's folder."""
    places = (given, *versions_in(given)[-1:], *versions_in(given / "export")[-1:])
    return next(filter(is_saved_model, places), None)


def find_saved_model(path: str | bytes | os.PathLike[str]) -> Path:
    given = absolute_path(path)
    if not given.exists():
        raise ExportError(f"There is no file or folder {given}. Check the path.")
    if given.name in (BINARY_FILE, TEXT_FILE):
        return given.parent
    if folder := saved_model_in(given):
        return folder
    raise ExportError(
        f"{given} holds no {BINARY_FILE}, and has no highest version that does. Give the folder of "
        "a SavedModel or its parent, or make one of any other model with "
        "`python -m export convert`."
    )


def served_version(export_dir: Path) -> Path | None:
    """Returns the version that TensorFlow Serving would serve."""
    return next(reversed(versions_in(export_dir)), None)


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
    while not (version := publish_over(served_version(export_dir), saved_model, export_dir)):
        pass
    return version


def publish_over(served: Path | None, saved_model: Path, export_dir: Path) -> Path | None:
    """Publishes only if `served` is still the newest version, and otherwise returns None."""
    flush_to_disk([*saved_model.rglob("*"), saved_model])
    # The clock keeps a deleted version's number from being used again.
    version = export_dir / str(max(int(time.time()), int(served.name) + 1 if served else 0))
    with taking_turns(export_dir):
        if served_version(export_dir) != served:
            return None
        try:
            saved_model.rename(version)
        except OSError as error:
            if error.errno not in (errno.ENOTEMPTY, errno.EEXIST):
                raise
            return None  # A job on another machine took the number.
    flush_to_disk([export_dir])
    return version


def remove_version(version: Path) -> None:
    """Makes a version vanish whole, unless it is the one being served."""
    with staging_folder(version.parent) as hidden, taking_turns(version.parent):
        if version != served_version(version.parent) and version.exists():
            version.rename(hidden / version.name)
