"""`run.json`, the record of a run."""

import dataclasses
import importlib.metadata
import json
import platform
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np

from estimator_base.cli.settings import Settings
from estimator_base.errors import ConfigError
from estimator_base.failpoints import failpoint
from estimator_base.files import read_versioned_json, write_versioned_json
from estimator_base.fingerprints import fingerprint
from trainer.config import Config, given_settings
from trainer.runs.kinds import RUN

FORMAT_VERSION = 3
FILE_NAME = RUN.record
# Marks a param that JSON cannot hold. Only its repr is recorded, to notice a change.
PYTHON_OBJECT = "python_object"
_SETTINGS_SINCE_VERSION_2 = dict.fromkeys(("early_stopping", "best", "tf1", "strategy")) | {
    "stall_seconds": Config.stall_seconds
}
_LIBRARIES = ("estimator-trainer", "tensorflow", "tensorflow-estimator", "tf-keras", "numpy")


@dataclasses.dataclass(kw_only=True)
class Record:
    # Resolved, so that no later change of a default changes their meaning.
    settings: dict[str, Any]
    spec: dict[str, Any]
    # Hashes of "code" and "data". The latter is None where the input's data cannot be seen.
    fingerprints: dict[str, str | None]
    libraries: dict[str, str] = dataclasses.field(default_factory=lambda: _library_versions())
    global_step: int = 0
    # The step at which the training ended short of its last, if it did; and whether
    # --early_stopping ended it, rather than one of the model's own hooks.
    stopped_at: int | None = None
    stopped_early: bool = False
    # With --best, the checkpoint to export.
    best_step: int | None = None
    # The last evaluation's, and a hash of the weights, code and data that went into it.
    metrics: dict[str, Any] = dataclasses.field(default_factory=dict)
    metrics_of: str | None = None
    # Each evaluation's metrics, with its "step".
    history: list[dict[str, Any]] = dataclasses.field(default_factory=list)
    # Pairs of a step and the mean training loss since the one before.
    loss_curve: list[list[float]] = dataclasses.field(default_factory=list)
    # The steps in the history that compete, and a hash of the code and data that scored them.
    compared_steps: list[int] = dataclasses.field(default_factory=list)
    compared_on: str | None = None
    # What a continued run was trained with before, each with its "until_step".
    earlier_settings: list[dict[str, Any]] = dataclasses.field(default_factory=list)
    # The checkpoints that the folder held before its first run, each name with its step, or with
    # None if the run does not rest on it.
    inherited: dict[str, int | None] = dataclasses.field(default_factory=dict)

    def rows_by_step(self) -> list[dict[str, Any]]:
        rows = {step: {"step": step, "train_loss": loss} for step, loss in self.loss_curve}
        for entry in self.history:
            rows[entry["step"]] = rows.get(entry["step"], {}) | entry
        return [rows[step] for step in sorted(rows)]

    def metrics_at(self, step: int) -> dict[str, Any]:
        """Returns none for a step that was not evaluated."""
        entry = next((entry for entry in self.history if entry["step"] == step), {})
        return {name: value for name, value in entry.items() if name != "step"}

    def write(self, model_dir: Path) -> None:
        failpoint("metadata.write")
        write_versioned_json(model_dir / FILE_NAME, dataclasses.asdict(self), FORMAT_VERSION)


def read_record(model_dir: Path) -> Record | None:
    path = model_dir / FILE_NAME
    if not path.exists():
        return None

    def build(settings: dict[str, Any], **others: Any) -> Record:
        return Record(settings=_SETTINGS_SINCE_VERSION_2 | settings, **others)

    return read_versioned_json(path, FORMAT_VERSION, ConfigError, build)


def recordable(value: Any) -> Any:
    """Returns a value as it will be read back from the record."""

    def fallback(item: object) -> object:
        if isinstance(item, np.generic | np.ndarray):
            return item.tolist()
        return str(item) if isinstance(item, Path) else {PYTHON_OBJECT: repr(item)}

    return json.loads(json.dumps(value, default=fallback))


def _library_versions() -> dict[str, str]:
    installed = (d for name in _LIBRARIES for d in importlib.metadata.distributions(name=name))
    return {"python": platform.python_version()} | {each.name: each.version for each in installed}


def settings_fingerprint(config: Settings, ignoring: Collection[str], **more: Any) -> str:
    """A function counts by its name. Its code has a fingerprint of its own."""
    settings = {
        name: getattr(value, "__qualname__", "function") if callable(value) else value
        for name, value in given_settings(config).items()
        if name not in ignoring
    }
    return fingerprint([json.dumps(recordable(settings | more), sort_keys=True)])[:20]
