"""How a run's evaluations compare, for `--early_stopping` and `--best`.

All of it follows from the metadata, so a restart loses none.
"""

from collections.abc import Collection

import tensorflow as tf

from estimator_base.errors import ConfigError, suggest
from trainer.config import Config
from trainer.inputs.datasets import Datasets
from trainer.model.wrapper import Model
from trainer.objective import Objective
from trainer.run_dir.metadata import RunMetadata

_EVALUATIONS_PER_RUN = 20
_MAX_STEPS_BETWEEN_EVALUATIONS = 1000


def monitored_objective(metadata: RunMetadata) -> Objective | None:
    best, patience = metadata.settings.best, metadata.settings.early_stopping
    return Objective.parse(best or "loss") if best or patience else None


def best_among(metadata: RunMetadata, steps: Collection[int]) -> int | None:
    """Of equals the first wins. A metric that is NaN never does."""
    objective, best_step, best_value = monitored_objective(metadata), None, None
    if not objective:
        return None
    compared = set(metadata.compared_steps).intersection(steps)
    for entry in metadata.history:
        value = entry.get(objective.metric) if entry["step"] in compared else None
        if value is not None and (best_step is None or objective.gain(value, best_value) > 0):
            best_step, best_value = entry["step"], value
    return best_step


def is_out_of_patience(metadata: RunMetadata) -> bool:
    if not (patience := metadata.settings.early_stopping):
        return False
    best_step = best_among(metadata, metadata.compared_steps) or 0
    return bool(sum(step > best_step for step in metadata.compared_steps) >= patience)


def evaluation_interval(config: Config, train_steps: int) -> int | None:
    if config.eval_every or not (config.best or config.early_stopping):
        return config.eval_every
    steps = max(1, train_steps // _EVALUATIONS_PER_RUN)
    return min(steps, _MAX_STEPS_BETWEEN_EVALUATIONS)


def check_is_a_metric(model: Model, data: Datasets, objective: Objective, flag: str) -> None:
    if not data.eval:
        problem = f"{flag} needs evaluations, and this input gives only training data."
        raise ConfigError(problem, "Give it a `mode` argument, or use --eval_input.")
    numbers = ["loss", *(name for name, metric in model.metric_ops.items() if _is_a_number(metric))]
    if objective.metric not in numbers:
        raise ConfigError(
            f"{flag} needs a metric that is one number, and the model {model.wrapper.name!r} has "
            f"none named {objective.metric!r}.",
            suggest(objective.metric, numbers),
        )


def stopping_notes(metadata: RunMetadata) -> list[str]:
    objective, notes = monitored_objective(metadata), []
    if objective and metadata.stopped_early:
        notes.append(
            f"Stopped early at step {metadata.stopped_at:,}: {objective.metric} had no new best "
            f"within --early_stopping={metadata.settings.early_stopping} evaluations."
        )
    elif metadata.stopped_at:
        notes.append(f"The model's own hook ended it at step {metadata.stopped_at:,}.")
    if objective and metadata.settings.best:
        best_ever = best_among(metadata, metadata.compared_steps)
        if not metadata.best_step:
            notes.append(f"This is the last checkpoint, since {objective.metric} was NaN for all.")
        elif best_ever == metadata.best_step:
            last = metadata.global_step
            notes.append(f"Step {best_ever:,} of {last:,} has the best {objective.metric}.")
        else:
            notes.append(
                f"Step {metadata.best_step:,} has the best {objective.metric} of the checkpoints "
                f"that are left. That of step {best_ever:,} was better, but is gone."
            )
    return notes


def _is_a_number(metric: tuple[tf.Tensor, object] | tf.keras.metrics.Metric) -> bool:
    if not isinstance(metric, tuple):  # A Keras metric gives its value only within its graph.
        return True
    return not metric[0].shape.rank and metric[0].dtype != tf.string
