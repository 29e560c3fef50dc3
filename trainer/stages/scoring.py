"""Scores an experiment's latest checkpoint."""

import json
from typing import Any

from estimator_base.fingerprints import code_fingerprint, fingerprint
from trainer.experiment import Experiment
from trainer.loop.evaluation import evaluate
from trainer.runs.checkpoints import weights_fingerprint
from trainer.runs.record import Record


def score(experiment: Experiment, checkpoint: str, name: str | None = None) -> dict[str, Any]:
    """Events go to `eval/`, or to `eval_<name>/`."""
    feed, steps = experiment.data.eval, experiment.config.eval_steps
    assert feed is not None
    return evaluate(experiment.model, experiment.estimator, feed, checkpoint, steps, name)


def score_into(record: Record, experiment: Experiment) -> None:
    """Brings the record's metrics up to date, unless they already are."""
    feed, plugin = experiment.data.eval, experiment.plugins.eval_input
    checkpoint = experiment.checkpoints.latest()
    if not (feed and plugin and checkpoint):
        record.metrics, record.metrics_of = {}, None
        return
    sources = [
        weights_fingerprint(checkpoint),
        code_fingerprint(experiment.plugins.model.function, plugin.function),
        feed.fingerprint() or record.settings["eval_data"],
        experiment.config.eval_steps,
    ]
    metrics_of = fingerprint([json.dumps(sources)])
    if record.metrics_of != metrics_of:
        record.metrics, record.metrics_of = score(experiment, checkpoint), metrics_of
        step = experiment.checkpoints.step()
        record.history = [entry for entry in record.history if entry["step"] < step]
        record.history.append({"step": step, **record.metrics})
