"""The settings of `tune`."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from estimator_base.cli.settings import setting, switch, text, whole_number
from estimator_base.errors import ConfigError
from estimator_base.storage.folder import PathLike
from trainer.cluster.tasks import Task
from trainer.config import Config, given_settings
from trainer.metrics.goal import goal_text
from trainer.tuning.space import MOST_TRIALS, parse_space


@dataclasses.dataclass(frozen=True, kw_only=True)
class TuneConfig(Config):
    model_dir: PathLike | None = setting(
        None, text, "Folders", "The search's folder; it resumes there. Default: a new one.", "DIR"
    )
    search: str | Mapping[str, Any] | None = setting(
        None,
        parse_space,
        "Tuning",
        "What to vary, as in learning_rate=log:1e-4:1e-1,optimizer=adam|sgd.",
        "SPACE",
    )
    trials: int = setting(
        20, whole_number(1, MOST_TRIALS), "Tuning", "The most runs, in total.", "N"
    )
    metric: str | None = setting(
        None, goal_text, "Tuning", "What to choose by. Default: the task's main one.", "METRIC"
    )
    prune: bool = setting(
        True, switch, "Tuning", "End a trial that falls behind. Undo with --noprune."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.search:
            raise ConfigError("Name what to vary, as in --search='learning_rate=log:1e-4:1e-1'.")
        lengths = {"train_steps", "epochs"}
        if len(lengths & {*self.search, *given_settings(self)}) > 1:
            raise ConfigError("train_steps and epochs both say how long to train. Use one.")
        if self.checkpoint or Task.from_environment():
            raise ConfigError(
                "tune takes no --checkpoint, and no cluster in TF_CONFIG. Leave it out."
            )
