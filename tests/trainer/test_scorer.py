import dataclasses

import numpy as np
import pytest

from export import load_predictor
from tests.tables import people, reversals
from trainer import run_experiment
from trainer.config import Config
from trainer.experiment import Experiment
from trainer.metrics.evaluation_graph import EvaluationGraph
from trainer.metrics.rows import Batch, Rows
from trainer.metrics.scorer import METRICS, score, task_of
from trainer.plugins import Plugins

CASES = {
    "two classes": {"model": "wide_deep", "data": people(), "weight": "count"},
    "classes": {"model": "linear_classifier", "data": people(), "label": "city"},
    "number": {"model": "linear_regression", "data": people(), "label": "price"},
    "text": {"model": "seq2seq", "data": reversals(), "params": {"units": 16}, "train_steps": 60},
}


def trained(folder, **settings):
    settings = {"train_steps": 30, "model_dir": folder} | settings
    result, config = run_experiment(**settings), Config(**settings)
    experiment = Experiment(config, Plugins.named_by(config), folder, to_train=False)
    return result, experiment, Rows.of_feed(experiment.data.eval, experiment.data.spec, None)


@pytest.mark.parametrize("task", CASES)
def test_both_ways_of_scoring_agree_with_estimator_evaluate(task, tmp_path):
    result, experiment, rows = trained(tmp_path / "run", **CASES[task])
    predictor = load_predictor(result.saved_model)
    assert task_of(predictor.signature(), rows) == task
    expected = {name: result.metrics[name] for name in METRICS[task]}
    if task == "two classes":  # Estimator's loss is not divided by the sum of the weights.
        del expected["loss"]
    scored = score(predictor, rows.spec, rows, task)
    assert {name: scored.value(name) for name in expected} == pytest.approx(expected, rel=1e-3)
    graph = EvaluationGraph.of(experiment.estimator, rows.spec, rows.first.labels)
    for name, value in result.metrics.items():
        with graph.measuring(name, experiment.checkpoints.latest()) as measure:
            assert measure(rows.batches()) == pytest.approx(value, rel=1e-4)


def test_classes_are_matched_by_name_and_an_unknown_one_is_wrong(tmp_path):
    result, _, rows = trained(tmp_path / "run", **CASES["classes"])
    predictor, (batch,) = load_predictor(result.saved_model), rows.batches()
    plain = score(predictor, rows.spec, rows, "classes")
    label = dataclasses.replace(
        rows.spec.label, vocabulary=["Oslo", *rows.spec.label.vocabulary[::-1]], classes=4
    )
    labels = np.where(np.arange(batch.rows) < 10, 0, 3 - batch.labels)
    other = Rows([Batch(batch.features, labels)], dataclasses.replace(rows.spec, label=label))
    right = (plain.guess == plain.truth)[10:].sum()
    scored = score(predictor, rows.spec, other, "classes")
    assert scored.value("accuracy") == pytest.approx(right / batch.rows)
    assert scored.constant("accuracy") == pytest.approx(np.bincount(labels).max() / batch.rows)
