"""Scores an experiment's checkpoints."""

import functools
import json
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from estimator_base.failpoints import failpoint
from estimator_base.fingerprints import fingerprint
from trainer.experiment import Experiment
from trainer.loop.evaluation import as_metrics, evaluate
from trainer.loop.standing_evaluation import StandingEvaluation
from trainer.metrics.yardstick import yardstick_of
from trainer.runs.checksums import weights_fingerprint
from trainer.runs.inherited import step_of
from trainer.runs.record import Record
from trainer.runs.standings import best_among

Scorer = Callable[[str], dict[str, Any]]


def chosen_checkpoint(experiment: Experiment, record: Record) -> str:
    """Returns the one that was asked for, or else the best, or else the last."""
    return experiment.checkpoints.at(experiment.config.checkpoint or record.best_step)


def score(experiment: Experiment, checkpoint: str, name: str | None = None) -> dict[str, Any]:
    """Events go to `eval/`, or to `eval_<name>/`."""
    failpoint("evaluation.run")
    feed, steps = experiment.data.eval, experiment.config.eval_steps
    assert feed is not None
    return evaluate(experiment.model, experiment.estimator, feed, checkpoint, steps, name)


def scorer_for_training(experiment: Experiment) -> Scorer:
    """Returns a function to call on one checkpoint after another."""
    feed, model = experiment.data.eval, experiment.model
    if not (feed and StandingEvaluation.suits(feed, model.built[tf.estimator.ModeKeys.EVAL])):
        return functools.partial(score, experiment)
    standing = StandingEvaluation(experiment.estimator, feed, experiment.config.eval_steps)

    def score_again(checkpoint: str) -> dict[str, Any]:
        with model.explaining_failures():
            return as_metrics(standing(checkpoint), feed)

    return score_again


def score_into(record: Record, experiment: Experiment, scorer: Scorer | None = None) -> None:
    """Brings the record's metrics and its best step up to date, unless they already are."""
    feed, plugin = experiment.data.eval, experiment.plugins.eval_input
    checkpoint = experiment.checkpoints.latest()
    if not (feed and plugin and checkpoint):
        record.metrics, record.metrics_of, record.best_step = {}, None, None
        return
    scorer = scorer or functools.partial(score, experiment)
    yardstick = yardstick_of(record, experiment.plugins, feed, experiment.config.eval_steps)
    step, kept = step_of(checkpoint), experiment.checkpoints.steps()
    if record.compared_on != (compared_on := fingerprint([json.dumps(yardstick)])):
        # Scores on other data do not compare, so the best so far has to earn its place again.
        record.compared_steps, record.compared_on = [], compared_on
        if (best := record.best_step) and best != step and best in kept:
            _enter(record, best, scorer(experiment.checkpoints.at(best)))
    metrics_of = fingerprint([json.dumps([weights_fingerprint(checkpoint), *yardstick])])
    if record.metrics_of != metrics_of:
        record.metrics, record.metrics_of = scorer(checkpoint), metrics_of
    _enter(record, step, record.metrics)
    record.best_step = _best_sound_step(record, experiment) if record.settings["best"] else None


def _enter(record: Record, step: int, metrics: dict[str, Any]) -> None:
    others = [entry for entry in record.history if entry["step"] != step]
    record.history = sorted([*others, {"step": step, **metrics}], key=lambda entry: entry["step"])
    record.compared_steps = sorted({*record.compared_steps, step})


def _best_sound_step(record: Record, experiment: Experiment) -> int | None:
    steps = experiment.checkpoints.steps()
    while (best := best_among(record, steps)) and not experiment.checkpoints.is_sound(best):
        steps.remove(best)
    return best
