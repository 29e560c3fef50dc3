"""`search.json`: the trials that have ended. The next one follows from these and the seed."""

import dataclasses
from pathlib import Path
from typing import Any, Self

from estimator_base.errors import ConfigError
from estimator_base.failpoints import failpoint
from estimator_base.files import read_versioned_json, write_versioned_json
from trainer.runs.kinds import SEARCH

FORMAT_VERSION = 1
FILE_NAME = SEARCH.record
COMPLETE, PRUNED, FAILED = "complete", "pruned", "failed"


@dataclasses.dataclass(kw_only=True)
class Trial:
    number: int
    # What was searched, as Optuna gave it. The first trial has none: it takes the defaults.
    choices: dict[str, Any]
    # The same as the model got it.
    params: dict[str, Any] = dataclasses.field(default_factory=dict)
    state: str = COMPLETE
    value: float | None = None
    # The metric at each of its evaluations.
    progress: list[float | None] = dataclasses.field(default_factory=list)
    error: str | None = None


@dataclasses.dataclass(kw_only=True)
class Log:
    # Hashes of the "settings", "code" and "data" that the trials share.
    fingerprints: dict[str, str | None]
    metric: str
    trials: list[Trial] = dataclasses.field(default_factory=list)
    best: int | None = None

    def write(self, folder: Path) -> None:
        failpoint("search.write")
        write_versioned_json(folder / FILE_NAME, dataclasses.asdict(self), FORMAT_VERSION)

    @classmethod
    def read(cls, folder: Path) -> Self | None:
        if not (folder / FILE_NAME).exists():
            return None

        def build(trials: list[dict[str, Any]], **others: Any) -> Any:
            return cls(trials=[Trial(**each) for each in trials], **others)

        return read_versioned_json(folder / FILE_NAME, FORMAT_VERSION, ConfigError, build)


def trial_folder(folder: Path, number: int) -> Path:
    return folder / "trials" / f"{number:03}"


def trial_folders(folder: Path) -> list[Path]:
    return sorted(folder.glob("trials/[0-9]*"))


def best_trial_in(folder: Path) -> Path | None:
    log = Log.read(folder)
    return trial_folder(folder, log.best) if log and log.best is not None else None
