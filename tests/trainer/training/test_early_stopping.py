import json
import signal
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from export import load_predictor
from export.store import find_saved_model
from tests.processes import Fault, Trainer
from tests.support import points, saved_steps, snapshot, v1
from trainer import ConfigError, evaluate_run, export_run, run_experiment

# The loss at steps 0, 10, 20 and so on. It is lowest at 40, and the next three are no lower.
LOSSES = [9.0, 5.0, 3.0, 4.0, 2.0, 6.0, 2.0, 7.0, 1.0, 8.0, 8.0]


def scripted(features, labels, mode, params):
    step = v1.train.get_global_step()
    value = tf.gather(LOSSES, step // 10) + params.get("offset", 0.0)
    if mode == "infer":
        return tf.estimator.EstimatorSpec(
            mode, {"step": tf.fill(tf.shape(features["x"])[:1], step)}
        )
    metrics = {"score": v1.metrics.mean(value), "curve": v1.metrics.mean_tensor(tf.ones(2))}
    metrics["nan"] = v1.metrics.mean(np.nan)
    return tf.estimator.EstimatorSpec(
        mode, loss=value, train_op=step.assign_add(1), eval_metric_ops=metrics
    )


SETTINGS = {
    "model": f"{__file__}:scripted",
    "input": "tests.support:points",
    "model_dir": "run",
    "train_steps": 100,
    "eval_every": 10,
    "keep_checkpoints": 1,
}


def run(**settings):
    return run_experiment(**SETTINGS | settings)


def record():
    return json.loads(Path("run/run.json").read_text())


def test_the_best_checkpoint_is_kept_exported_and_evaluated():
    result = run(best="loss", early_stopping=3)
    assert (saved_steps("run"), record()["best_step"], record()["stopped_at"]) == ([40, 70], 40, 70)
    assert "Stopped early at step 70" in str(result)
    before = snapshot("run")
    for again in (run(best="loss", early_stopping=3), run_experiment(model_dir="run")):
        assert (again.saved_model, snapshot("run")) == (result.saved_model, before)
    exported = export_run(model_dir="run")
    manifests = [find_saved_model(each.saved_model).manifest for each in (result, exported)]
    for each in (result, exported, evaluate_run(model_dir="run"), *manifests):
        assert (each.global_step, each.metrics["loss"]) == (40, 2)
    with load_predictor(result.saved_model) as predictor:
        assert predictor({"x": np.zeros((1, 3), "float32")})["step"] == [40]
    assert evaluate_run(model_dir="run", checkpoint=70).metrics["loss"] == 7


def test_early_stopping_alone_watches_the_loss_and_exports_the_last():
    assert run(early_stopping=1).global_step == 30
    assert saved_steps("run") == [30]
    assert run(early_stopping=1, train_steps=105).global_step == 30
    assert run(early_stopping=2).global_step == 60


def test_a_flag_that_is_left_out_deletes_no_checkpoint():
    first = run(best="loss", train_steps=60, keep_checkpoints=6)
    assert run(train_steps=60, keep_checkpoints=None).global_step == first.global_step == 40
    assert run(train_steps=70, keep_checkpoints=None).global_step == 40
    assert saved_steps("run") == [20, 30, 40, 50, 60, 70]


def test_early_stopping_watches_the_metric_of_best():
    assert run(best="max:score", early_stopping=2).global_step == 10
    assert record()["stopped_at"] == 30


def test_the_last_evaluation_can_be_the_best():
    assert run(best="loss", train_steps=40, eval_every=30).global_step == 40
    assert saved_steps("run") == [40]


def test_without_eval_every_there_are_twenty_evaluations():
    assert run(best="loss", eval_every=None, train_steps=40).global_step == 40
    assert [entry["step"] for entry in record()["history"]] == list(range(2, 41, 2))


def test_a_metric_that_is_always_nan_has_no_best():
    result = run(best="min:nan", early_stopping=2)
    assert (result.global_step, record()["best_step"]) == (20, None)


def test_kills_around_each_evaluation_do_not_change_the_outcome():
    settings = SETTINGS | {"best": "loss", "early_stopping": 3}
    flags = [f"--{name}={value}" for name, value in settings.items()]
    for point, nth in [
        ("evaluation.run", 4),  # The best is saved, and not yet evaluated.
        ("checkpoint.prune", 2),  # The former best is not yet deleted.
        ("evaluation.run", 3),  # The evaluation that will stop the run.
    ]:
        fault = Fault(partial(signal.raise_signal, signal.SIGKILL), point, nth)
        Trainer(*flags, fault=fault).ends_with(-signal.SIGKILL)
    assert run(**settings).global_step == 40
    assert saved_steps("run") == [40, 70]
    assert [entry["loss"] for entry in record()["history"]] == LOSSES[1:8]


def test_weights_from_other_settings_do_not_compete():
    assert run(best="loss", train_steps=30, params={"offset": 0.0}).global_step == 20
    assert run(best="loss", train_steps=50, params={"offset": 10.0}).global_step == 40


def test_the_best_is_scored_again_when_the_evaluation_changes():
    run(best="loss", train_steps=30)
    assert run(best="loss", train_steps=30, eval_steps=1).global_step == 20
    assert record()["compared_steps"] == [20, 30]


def test_a_damaged_best_gives_way_to_the_best_that_is_left():
    run(best="loss", train_steps=30)
    Path("run/model.ckpt-20.index").write_bytes(b"")
    result = run(best="loss", train_steps=30)
    assert (result.global_step, result.metrics["loss"]) == (30, 4)
    assert "step 20 was better, but is gone" in str(result)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"best": "max:scor"}, "Did you mean 'score'"),
        ({"best": "max:curve"}, "one number"),
        (
            {"early_stopping": 1, "input": lambda params: points("train", params)},
            "needs evaluations",
        ),
    ],
)
def test_what_cannot_be_watched_is_refused_before_training(settings, message):
    with pytest.raises(ConfigError, match=message):
        run(**settings)
    assert not Path("run").exists()


def test_evaluate_follows_a_best_checkpoint_that_moves_while_it_starts():
    run(best="loss", train_steps=50)
    with Fault(partial(run, best="loss"), "data.load").armed():
        assert evaluate_run(model_dir="run").global_step == 80
