"""The settings of `retrain` and `rollback`."""

import dataclasses
from typing import Any

from estimator_base.cli.settings import (
    Settings,
    Tag,
    data_items,
    number,
    setting,
    setting_like,
    switch,
    text,
    whole_number,
)
from estimator_base.errors import ConfigError
from estimator_base.storage.folder import PathLike
from trainer.config import Config
from trainer.distributed.tf_config import ClusterTask
from trainer.objective import objective_text

NONE = "none"
_count = whole_number(1)


def _gate(value: Any) -> str:
    return NONE if value == NONE else objective_text(value)


@dataclasses.dataclass(frozen=True, kw_only=True)
class RetrainConfig(Config):
    model_dir: PathLike | None = setting_like(
        Config, "model_dir", "The job's folder, which holds its runs and history."
    )
    warm_start: PathLike | None = setting_like(
        Config, "warm_start", "Where to start from, or none. Default: the served version."
    )
    window: int | None = setting(
        None,
        _count,
        "Retraining",
        "Train on only the newest N files or dated folders.",
        "N",
        Tag.UNHASHED,
    )
    settle_seconds: float = setting(
        2,
        number(0),
        "Retraining",
        "How long a file must stay unchanged to count as whole.",
        "S",
        Tag.UNHASHED,
    )
    gate: str | None = setting(
        None, _gate, "Retraining", "The metric to gate on, or none. Default: the task's.", "METRIC"
    )
    gate_tolerance: float = setting(
        0, number(0), "Retraining", "How far below the best served so far it may be.", "X"
    )
    gate_threshold: float | None = setting(
        None, number(), "Retraining", "A score that the candidate must reach.", "X"
    )
    allow_changes: bool = setting(
        False,
        switch,
        "Retraining",
        "Go on although columns or signatures have changed.",
        tags=Tag.UNHASHED,
    )
    after_rollback: bool = setting(
        False,
        switch,
        "Retraining",
        "Go on with what a rolled-back version was made from.",
        tags=Tag.UNHASHED,
    )
    keep_versions: int = setting(
        5, _count, "Retraining", "How many of its versions to keep.", "N", Tag.UNHASHED
    )
    keep_runs: int = setting(
        3, _count, "Retraining", "How many runs to keep, beside the served one.", "N", Tag.UNHASHED
    )
    mlflow: bool = setting(
        False, switch, "Retraining", "Log each run and version to MLflow.", tags=Tag.UNHASHED
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (self.model and self.model_dir):
            raise ConfigError("retrain needs --model, and --model_dir for the job's folder.")
        if ClusterTask.from_environment():
            raise ConfigError(
                "retrain runs on one machine.", "Unset TF_CONFIG, or use the verb run."
            )
        if self.checkpoint:
            raise ConfigError("--checkpoint is for the verbs evaluate and export.", "Leave it out.")
        if self.gate == NONE and self.gate_threshold is not None:
            raise ConfigError("--gate=none would ignore --gate_threshold.", "Give one of them.")
        if self.window and not any(isinstance(item, str) for item in data_items(self.data)):
            raise ConfigError("--window chooses among files.", "Name them with --data.")


@dataclasses.dataclass(frozen=True, kw_only=True)
class RollbackConfig(Settings):
    export_dir: PathLike | None = setting(None, text, "Folders", "The folder of versions.", "DIR")
    to: int | None = setting(
        None, _count, "Folders", "The version to serve again. Default: the one before.", "VERSION"
    )
