import json
import os
import re
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
import yaml

from input_fns import Arrays
from tests.clusters import ENDLESS, IN_STEP, PEERS, SERVERS, record, succeeds
from tests.processes import Trainer
from tests.support import (
    ROOT,
    plane,
    process_environment,
    regress,
    v1,
    versions_in,
    weights,
)
from tests.tables import people
from trainer import ConfigError, run_experiment
from trainer.distributed.tf_config import ClusterTask

SOFTMAX = ("--model=mnist_softmax", "--model_dir=run", "--train_steps=400", "--stall_seconds=30")


@pytest.fixture(scope="module")
def alone(tmp_path_factory):
    folder = tmp_path_factory.mktemp("alone")
    return run_experiment(model="mnist_softmax", train_steps=400, model_dir=folder).metrics


@pytest.mark.parametrize(
    ("names", "more"),
    [((*SERVERS, "evaluator-0"), ()), (SERVERS, ()), ((*PEERS, "evaluator-0"), (IN_STEP,))],
    ids=["servers and an evaluator", "servers", "multi_worker and an evaluator"],
)
def test_a_cluster_reaches_the_accuracy_of_one_process_and_publishes_once(
    cluster, alone, names, more
):
    group = cluster(*names)
    succeeds(group, *SOFTMAX, *more)
    assert record()["metrics"]["accuracy"] == pytest.approx(alone["accuracy"], abs=0.02)
    assert tf.train.load_variable("run", "global_step") == 400
    if "evaluator-0" in names:
        assert (
            f"accuracy {record()['metrics']['accuracy']:.4g}" in group.tasks["evaluator-0"].output
        )
    before = weights("run")
    succeeds(group, *SOFTMAX, *more)
    assert (weights("run"), len(versions_in(Path("run/export")))) == (before, 1)


def counting(features, labels, mode, config):
    """Counts how often each row is trained on, and each task's steps."""
    by_task = v1.get_variable(
        "by_task", initializer=tf.zeros([2]), trainable=False, use_resource=True
    )
    seen = v1.get_variable("seen", initializer=tf.zeros([4000]), trainable=False, use_resource=True)
    spec = regress(plane(features["x"]), labels, mode)
    if mode != "train":
        return spec
    stepped = by_task.assign_add(tf.one_hot(config.global_id_in_cluster, 2))
    counted = seen.scatter_add(tf.IndexedSlices(1.0, features["row"]))
    return spec._replace(train_op=tf.group(spec.train_op, counted, stepped))


def numbered(mode):
    x = np.zeros((4000, 3), "float32")
    return Arrays({"x": x, "row": np.arange(4000)}, x[:, 0])


def test_workers_share_the_work_and_not_the_rows(cluster):
    group = cluster(*SERVERS)
    flags = [
        f"--{k}=tests.trainer.distributed.test_training:{v}"
        for k, v in {"model": "counting", "input": "numbered"}.items()
    ]
    succeeds(group, *flags, "--model_dir=run", "--batch_size=1", "--train_steps=2000")
    seen = tf.train.load_variable("run", "seen")
    assert (seen.max(), seen.sum()) == (1, 2000)
    assert tf.train.load_variable("run", "by_task").min() > 100


def shuffled_lines(mode):
    rows = tf.data.Dataset.range(200).filter(lambda row: True).shuffle(200)
    return rows.map(lambda row: ({"x": tf.zeros(3), "row": row}, 0.0)).batch(10)


def sharding_itself(mode, config):
    rows = tf.data.Dataset.range(200).shard(2, config.task_id)
    return rows.map(lambda row: ({"x": tf.zeros(3), "row": row}, 0.0)).batch(10)


def noting(features, labels, mode):
    def note(rows):
        with open("rows.txt", "a") as file:
            file.write("".join(f"{row}\n" for row in rows))

    spec = regress(plane(features["x"]), labels, mode)
    if mode != "train":
        return spec
    return spec._replace(
        train_op=tf.group(spec.train_op, tf.numpy_function(note, [features["row"]], []))
    )


@pytest.mark.parametrize("input", ["shuffled_lines", "sharding_itself"])
def test_one_pass_of_a_dataset_has_each_row_once(cluster, input):
    plugins = (f"--model={__name__}:noting", f"--input={__name__}:{input}")
    succeeds(cluster(*PEERS), *plugins, IN_STEP, "--model_dir=run", "--train_steps=10")
    assert sorted(map(int, Path("rows.txt").read_text().split())) == list(range(200))


def test_tasks_that_start_early_do_not_go_by_the_last_calls_word(cluster):
    flags = ("--model=linear_classifier", "--data=people.csv", "--epochs=2", "--model_dir=run")
    people().to_csv("people.csv", index=False)
    succeeds(group := cluster(*SERVERS), *flags)
    people(800).to_csv("people.csv", index=False)
    group.start(*flags, only=SERVERS[1:])
    time.sleep(1.5)
    group.start(*flags, only=SERVERS[:1])
    assert set(group.codes(seconds=60).values()) == {0}, group.output


def two_cpus():
    two = [tf.config.LogicalDeviceConfiguration()] * 2
    tf.config.set_logical_device_configuration(tf.config.list_physical_devices("CPU")[0], two)


def test_two_replicas_train_as_one_with_twice_the_batch_and_can_start_warm(cluster):
    people(1000).to_csv("people.csv", index=False)
    run_experiment(model="wide_deep", data="people.csv", train_steps=5, model_dir="first")
    settings = {"model": "wide_deep", "data": "people.csv", "train_steps": 6, "warm_start": "first"}
    settings["params"] = "optimizer=sgd,learning_rate=0.1"
    expected = run_experiment(**settings, batch_size=64, model_dir="one").metrics["loss"]
    flags = [*(f"--{name}={value}" for name, value in settings.items()), "--batch_size=32"]
    mirrored = Trainer(*flags, "--strategy=mirrored", "--model_dir=two", "--json", prepare=two_cpus)
    succeeds(cluster(*PEERS), *flags, IN_STEP, "--model_dir=run")
    metrics = json.loads(mirrored.ends_with(0).splitlines()[-1])["metrics"]
    assert [metrics["loss"], record()["metrics"]["loss"]] == pytest.approx([expected] * 2, abs=1e-5)


def normalised(features, labels, mode):
    layer = tf.keras.layers.BatchNormalization(momentum=0.5)
    spec = regress(plane(layer(features["x"] + 5, training=mode == "train")), labels, mode)
    return (
        spec._replace(train_op=tf.group(spec.train_op, layer.updates)) if mode == "train" else spec
    )


def test_batch_normalisation_is_saved_and_an_early_stop_ends_every_task(cluster):
    model = "--model=tests.trainer.distributed.test_training:normalised"
    more = ("--train_steps=1e6", "--eval_every=20", "--early_stopping=1")
    succeeds(cluster(*PEERS), *ENDLESS, model, IN_STEP, *more)
    assert record()["stopped_early"]
    assert tf.train.load_variable("run", "batch_normalization/moving_mean") == pytest.approx(
        [5] * 3, abs=0.3
    )


def hooked(features, labels, mode, config):
    spec = regress(plane(features["x"]), labels, mode)
    if mode != "train":
        return spec
    saving = tf.estimator.CheckpointSaverHook(
        config.model_dir, save_steps=7, scaffold=spec.scaffold
    )
    if config.train_distribute:
        return spec._replace(training_hooks=[tf.estimator.LoggingTensorHook([spec.loss], 10)])
    return spec._replace(training_hooks=[saving])


@pytest.mark.parametrize(("names", "more"), [(SERVERS, ()), (PEERS, (IN_STEP,))])
def test_a_model_with_hooks_of_its_own_trains_on_a_cluster(cluster, names, more):
    model = "--model=tests.trainer.distributed.test_training:hooked"
    succeeds(cluster(*names), *ENDLESS, model, "--train_steps=100", *more)
    assert record()["metrics"]["loss"] < 1e-3


OLD_SCRIPT = """
import estimator_base; estimator_base.enable_estimator()
import tensorflow as tf
from tests.support import line, points

strategy = tf.distribute.experimental.MultiWorkerMirroredStrategy()
config = tf.estimator.RunConfig("old", train_distribute=strategy)
estimator = tf.estimator.Estimator(line, config=config, params={"batch_size": 50})
train = tf.estimator.TrainSpec(lambda params: points("train", params).repeat(), max_steps=60)
test = tf.estimator.EvalSpec(points, start_delay_secs=0, throttle_secs=1)
tf.estimator.train_and_evaluate(estimator, train, test)
"""


def test_an_old_script_joins_a_strategy_to_its_cluster(cluster):
    group = cluster(*PEERS, "evaluator-0")
    tasks = []
    for name in group.names:
        holder, tf_config = group.preparing(name).args
        inside = ["nsenter", f"--target={holder}", "--user", "--net", "--preserve-credentials"]
        env = process_environment() | {"TF_CONFIG": json.dumps(tf_config)}
        tasks.append(
            subprocess.Popen([*inside, "timeout", "90", sys.executable, "-c", OLD_SCRIPT], env=env)
        )
    assert [task.wait() for task in tasks] == [0, 0, 0]
    assert tf.train.load_variable("old", "w") == pytest.approx([1, -2, 3], abs=0.05)
    assert list(Path("old/eval").iterdir())


def tf_config(kind="worker", index=0, **jobs):
    cluster = {name: ["localhost:2222"] * count for name, count in jobs.items()}
    return json.dumps({"cluster": cluster, "task": {"type": kind, "index": index}})


@pytest.mark.parametrize(
    ("given", "settings", "message"),
    [
        ("{", {}, "TF_CONFIG cannot be used"),
        (tf_config(index=2, worker=2), {}, "has no worker 2"),
        (tf_config(worker=2, ps=1), {"model_dir": None}, "needs --model_dir"),
        (tf_config(worker=2), {}, "--strategy=multi_worker"),
        (tf_config(worker=2, ps=1), {"strategy": "mirrored"}, "does not use"),
    ],
)
def test_a_cluster_that_cannot_work_is_refused_before_any_server_starts(
    monkeypatch, given, settings, message
):
    monkeypatch.setenv("TF_CONFIG", given)
    with pytest.raises(ConfigError, match=message):
        run_experiment(**{"model": "mnist_softmax", "model_dir": "run"} | settings)
    assert not os.listdir()


def test_a_cluster_of_one_is_no_cluster(monkeypatch):
    monkeypatch.setenv("TF_CONFIG", tf_config(worker=1))
    assert ClusterTask.from_environment() is None


def test_the_tfjob_example_runs(cluster):
    (text,) = re.findall(
        r"```yaml\n(.*?)```", (ROOT / "docs/distributed.md").read_text(), re.DOTALL
    )
    specs = yaml.safe_load(text)["spec"]["tfReplicaSpecs"]
    names = [f"{kind.lower()}-{n}" for kind, spec in specs.items() for n in range(spec["replicas"])]
    (command,) = {
        tuple(each["template"]["spec"]["containers"][0]["command"]) for each in specs.values()
    }
    os.mkdir("logs")
    people().rename(columns={"label": "income"}).to_csv("logs/1.csv", index=False)
    succeeds(cluster(*names), *(word.replace("/shared/", "") for word in command[1:]))
    assert len(versions_in(Path("serving/census"))) == 1
