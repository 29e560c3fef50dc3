"""Publishes an earlier version again, with a mark that says so."""

import dataclasses
import shutil
from pathlib import Path

from estimator_base.errors import ExportError, TryAgainLater, listing
from estimator_base.files import read_versioned_json, write_versioned_json
from export.versions import publish_over, versions_in

FORMAT_VERSION = 1
_PATH = "assets.extra/rollback.json"


@dataclasses.dataclass(frozen=True)
class Mark:
    """Both name versions by the number under which they were first published."""

    restores: int
    withdraws: list[int]


def mark_of(version: Path) -> Mark | None:
    if not (version / _PATH).exists():
        return None
    return read_versioned_json(version / _PATH, FORMAT_VERSION, ExportError, Mark)


def origin_of(version: Path) -> int:
    mark = mark_of(version)
    return mark.restores if mark else int(version.name)


def roll_back(export_dir: Path, to: int | None) -> tuple[Path, Mark]:
    """Returns the new version. By default it is the last before the served one that still holds."""
    from export.finishing import publishing
    from export.predictor import load_predictor

    versions = versions_in(export_dir)
    earlier = _named(versions, to, export_dir) if to else _previous(versions, export_dir)
    served, restored = versions[-1], origin_of(earlier)
    origins = {*map(origin_of, versions), *getattr(mark_of(served), "withdraws", ())}
    mark = Mark(restored, sorted(origin for origin in origins if origin > restored))
    with publishing(export_dir) as staging:
        copy = shutil.copytree(earlier, staging / "copy")
        (copy / _PATH).parent.mkdir(exist_ok=True)
        write_versioned_json(copy / _PATH, dataclasses.asdict(mark), FORMAT_VERSION)
        try:
            load_predictor(copy).close()
        except ExportError as error:
            raise ExportError(f"{earlier} does not load. {error} Name another with --to.") from None
        if not (version := publish_over(served, copy, export_dir)):
            raise TryAgainLater(f"{export_dir} has just got a new version. Look, then try again.")
    return version, mark


def _named(versions: list[Path], number: int, export_dir: Path) -> Path:
    for version in versions:
        if number in (int(version.name), origin_of(version)):
            if origin_of(version) == origin_of(versions[-1]):
                raise ExportError(f"The model of version {number} is already the one served.")
            return version
    names = listing((version.name for version in reversed(versions)), 20) or "none"
    raise ExportError(f"{export_dir} has no version {number}. Its versions are: {names}.")


def _previous(versions: list[Path], export_dir: Path) -> Path:
    withdrawn: set[int] = set()
    for mark in filter(None, map(mark_of, versions)):
        withdrawn = {*withdrawn, *mark.withdraws} - {mark.restores}
    for version in sorted(versions, key=origin_of, reverse=True):
        if origin_of(version) < origin_of(versions[-1]) and origin_of(version) not in withdrawn:
            return version
    raise ExportError(
        f"{export_dir} has no earlier version to go back to. "
        "Check the path, or name a withdrawn version with --to."
    )
