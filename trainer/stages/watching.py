"""What `--early_stopping` and `--best` need of an experiment, and what they tell the user."""

import tensorflow as tf

from estimator_base.errors import ConfigError, suggest
from trainer.experiment import Experiment
from trainer.metrics.goal import Goal
from trainer.runs.record import Record
from trainer.runs.standings import best_among, watched_goal

_EVALUATIONS_IN_A_RUN = 20
_MOST_STEPS_BETWEEN_EVALUATIONS = 1000


def evaluation_interval(experiment: Experiment) -> int | None:
    config = experiment.config
    if config.eval_every or not (config.best or config.early_stopping):
        return config.eval_every
    steps = max(1, experiment.train_steps // _EVALUATIONS_IN_A_RUN)
    return min(steps, _MOST_STEPS_BETWEEN_EVALUATIONS)


def check_watchable(experiment: Experiment, record: Record) -> None:
    if goal := watched_goal(record):
        flag = "--best" if experiment.config.best else "--early_stopping"
        check_is_a_metric(experiment, goal, flag)


def check_is_a_metric(experiment: Experiment, goal: Goal, flag: str) -> None:
    if not experiment.data.eval:
        raise ConfigError(
            f"{flag} needs evaluations, and this input gives only training data. Give it a `mode` "
            "argument, or use --eval_input."
        )
    metrics = experiment.model.built[tf.estimator.ModeKeys.EVAL].spec.eval_metric_ops
    numbers = ["loss", *(name for name, metric in metrics.items() if _is_a_number(metric))]
    if goal.metric not in numbers:
        raise ConfigError(
            f"{flag} needs a metric that is one number, and the model {experiment.model.name!r} "
            f"has none named {goal.metric!r}. {suggest(goal.metric, numbers)}"
        )


def notes_on_the_outcome(record: Record) -> list[str]:
    goal, notes = watched_goal(record), []
    if goal and record.stopped_early:
        notes.append(
            f"Stopped early at step {record.stopped_at:,}: {goal.metric} had no new best within "
            f"--early_stopping={record.settings['early_stopping']} evaluations."
        )
    elif record.stopped_at:
        notes.append(f"The model's own hook ended it at step {record.stopped_at:,}.")
    if goal and record.settings["best"]:
        best_ever = best_among(record, record.compared_steps)
        if not record.best_step:
            notes.append(f"This is the last checkpoint, since {goal.metric} was NaN for all.")
        elif best_ever == record.best_step:
            notes.append(
                f"Step {best_ever:,} of {record.global_step:,} has the best {goal.metric}."
            )
        else:
            notes.append(
                f"Step {record.best_step:,} has the best {goal.metric} of the checkpoints that are "
                f"left. That of step {best_ever:,} was better, but is gone."
            )
    return notes


def _is_a_number(metric: tuple[tf.Tensor, object] | tf.keras.metrics.Metric) -> bool:
    if not isinstance(metric, tuple):  # A Keras metric gives its value only within its graph.
        return True
    return not metric[0].shape.rank and metric[0].dtype != tf.string
