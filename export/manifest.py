"""The manifest, which says what an export of ours came from."""

import dataclasses
from pathlib import Path
from typing import Any

from estimator_base.errors import ExportError
from estimator_base.files import read_versioned_json, write_versioned_json
from export.versions import versions_in
from input_fns import Spec

FORMAT_VERSION = 3
# The version that brought each of a feature's later fields.
_SINCE = {"layout": 2, "is_bare": 2, "is_code": 3}
_PATH = "assets.extra/manifest.json"


@dataclasses.dataclass(frozen=True, kw_only=True)
class Manifest:
    model: str
    global_step: int
    metrics: dict[str, Any]
    spec: dict[str, Any]
    # Hashes of the weights, the code and the data.
    fingerprints: dict[str, str | None]

    def write(self, saved_model: Path) -> None:
        (saved_model / _PATH).parent.mkdir(exist_ok=True)
        # The lowest version that holds it, so that earlier releases open all that they can.
        fields = {field for feature in self.spec["features"].values() for field in feature}
        version = max(_SINCE.get(field, 1) for field in fields)
        write_versioned_json(saved_model / _PATH, dataclasses.asdict(self), version)


def spec_of(saved_model: Path) -> Spec | None:
    manifest = read_manifest(saved_model)
    return Spec.from_json(manifest.spec) if manifest else None


def read_manifest(saved_model: Path) -> Manifest | None:
    """Returns None for a SavedModel that something else made."""
    if not (saved_model / _PATH).exists():
        return None
    if b'"fingerprints"' not in (saved_model / _PATH).read_bytes():  # Another tool's manifest.
        return None
    return read_versioned_json(saved_model / _PATH, FORMAT_VERSION, ExportError, Manifest)


def version_with(fingerprints: dict[str, str | None], export_dir: Path) -> Path | None:
    """Asks the versions rather than a record, which a kill may have kept from being written."""
    for version in reversed(versions_in(export_dir)):
        if (found := read_manifest(version)) and found.fingerprints == fingerprints:
            return version
    return None
