"""The versions in an export folder, by path."""

from pathlib import Path

from estimator_base.storage.folder import Storage
from export.store import ExportStore, Manifest, RollbackInfo, SavedModelDir, Version
from input_fns import Spec


def store_at(export_dir: Path) -> ExportStore:
    return ExportStore(Storage(export_dir))


def versions_in(export_dir: Path) -> list[Path]:
    return [version.path for version in store_at(export_dir).versions()]


def served_version(export_dir: Path) -> Path | None:
    return next(reversed(versions_in(export_dir)), None)


def is_saved_model(folder: Path) -> bool:
    return SavedModelDir(Storage(folder)).has_graph


def remove_abandoned_staging(export_dir: Path) -> None:
    store_at(export_dir).delete_abandoned_staging()


def publish_over(served: Path | None, saved_model: Path, export_dir: Path) -> Path | None:
    latest = Version(Storage(served)) if served else None
    version = store_at(export_dir).publish_over(latest, SavedModelDir(Storage(saved_model)))
    return version.path if version else None


def remove_version(version: Path) -> None:
    store_at(version.parent).delete(Version(Storage(version)))


def read_manifest(saved_model: Path) -> Manifest | None:
    return SavedModelDir(Storage(saved_model)).manifest


def spec_of(saved_model: Path) -> Spec | None:
    return SavedModelDir(Storage(saved_model)).spec


def version_with(fingerprints: dict[str, str | None], export_dir: Path) -> Path | None:
    version = store_at(export_dir).find(fingerprints)
    return version.path if version else None


def mark_of(version: Path) -> RollbackInfo | None:
    return Version(Storage(version)).rollback_info


def origin_of(version: Path) -> int:
    return Version(Storage(version)).original_number
