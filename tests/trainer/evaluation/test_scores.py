import dataclasses
import re
from pathlib import Path

import numpy as np
import pytest

from export import load_predictor
from model_fns.tasks.base import Predictions
from model_fns.tasks.classification import BINARY, MULTICLASS
from tests.support import prepared
from tests.tables import people, reversals
from trainer import report, retrain, run_experiment
from trainer.evaluation.eval_graph import EvalGraph, EvalSession
from trainer.evaluation.eval_set import Batch, EvalSet
from trainer.evaluation.scores import ExportScorer, GraphScorer, evaluate, task_of_export
from trainer.objective import Objective

CASES = {
    "binary": {"model": "wide_deep", "data": people(), "weight": "count"},
    "multiclass": {"model": "linear_classifier", "data": people(), "label": "city"},
    "regression": {"model": "linear_regression", "data": people(), "label": "price"},
    "sequence": {
        "model": "seq2seq",
        "data": reversals(),
        "params": {"units": 16},
        "train_steps": 60,
    },
}


def trained(folder, **settings):
    settings = {"train_steps": 30} | settings
    result = run_experiment(**settings, model_dir=folder)
    plan, data, model = prepared(folder, for_training=False, **settings)
    return result, plan, model, EvalSet.of_pipeline(data.eval, data.spec, None)


@pytest.mark.parametrize("name", CASES)
def test_every_scorer_agrees_with_estimator_evaluate(name, tmp_path):
    # Three of the rows have a class that training never saw.
    unseen = people(100, seed=1).assign(label=lambda f: ["maybe"] * 3 + list(f.label[3:]))
    more = {"eval_data": unseen} if name == "binary" else {}
    result, plan, model, rows = trained(tmp_path / "run", **CASES[name], **more)
    predictor = load_predictor(result.saved_model)
    task = task_of_export(predictor.signature(), rows)
    assert (type(task).__name__, rows.unseen_share) == (f"{name.title()}Task", 0.03 if more else 0)
    expected = {metric: result.metrics[metric] for metric in task.metrics}
    scores = evaluate(ExportScorer(predictor, rows.spec, task), rows)
    assert scores.to_json() == pytest.approx(expected, rel=1e-3)

    graph = EvalGraph.on_placeholders(model.estimator, rows.spec, rows.first.labels)
    session = EvalSession(EvalGraph.from_bytes(graph.to_bytes()), None)
    session.restore(plan.run.checkpoints.latest())
    scores = evaluate(GraphScorer(session, rows.spec, Objective.parse("loss")), rows)
    assert scores.to_json() == pytest.approx(result.metrics, rel=1e-4)


def test_the_run_the_gate_and_the_report_give_the_same_accuracy_and_loss():
    people().to_csv("rows.csv", index=False)
    rows = people(100, seed=1).assign(count=lambda frame: 2 * frame["count"])
    rows.assign(label=["maybe"] * 4 + list(rows.label[4:])).to_csv("test.csv", index=False)
    job = {"model": "wide_deep", "data": "rows.csv", "eval_data": "test.csv", "weight": "count"}
    for metric in ("accuracy", "loss"):
        outcome = retrain(**job, model_dir=metric, gate=metric, settle_seconds=0)
        assert outcome.scores["candidate"] == pytest.approx(outcome.metrics[metric], rel=1e-4)
    page = re.sub(r"(<[^>]+>|\s)+", " ", Path(report("loss").path).read_text())
    shown = re.search(r"auc accuracy loss this model (\S+) (\S+) (\S+)", page).groups()
    expected = [outcome.metrics[metric] for metric in ("auc", "accuracy", "loss")]
    assert list(map(float, shown)) == pytest.approx(expected, rel=1e-3)


def test_classes_are_matched_by_name_and_an_unknown_one_is_wrong(tmp_path):
    result, _, _, rows = trained(tmp_path / "run", **CASES["multiclass"])
    scorer = ExportScorer(load_predictor(result.saved_model), rows.spec, MULTICLASS)
    plain, (batch,) = scorer(rows), rows.batches()
    label = dataclasses.replace(
        rows.spec.label, vocabulary=["Oslo", *rows.spec.label.vocabulary[::-1]], classes=4
    )
    labels = np.where(np.arange(batch.rows) < 10, 0, 3 - batch.labels)
    other = EvalSet([Batch(batch.features, labels)], dataclasses.replace(rows.spec, label=label))
    right = (plain.predicted == plain.labels)[10:].sum()
    scores = evaluate(scorer, other)
    assert scores.value("accuracy") == pytest.approx(right / batch.rows)
    assert scores.baseline("accuracy") == pytest.approx(np.bincount(labels).max() / batch.rows)


def test_the_baseline_gives_each_class_its_share_as_its_probability():
    labels = np.array([1, 0, 0, 0])
    baseline = BINARY.baseline(Predictions(BINARY, labels, labels, np.ones(4)), "loss")
    assert baseline.positive_probabilities.tolist() == [0.25] * 4
    assert baseline.label_probabilities.tolist() == [0.25, 0.75, 0.75, 0.75]
