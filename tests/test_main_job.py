"""The README's first command, as a user runs it."""

import json
import re
from pathlib import Path

import pytest

from tests.support import ROOT, python
from tests.tables import shades
from trainer import run_experiment

PLAIN_TENSORFLOW = """
import gzip, json, sys
import numpy as np, tensorflow as tf
model, data = sys.argv[1:]
def read(name, offset):
    return np.frombuffer(gzip.open(f"{data}/t10k-{name}-ubyte.gz").read(), "uint8", offset=offset)
images = read("images-idx3", 16).reshape(-1, 784).astype("float32") / 255
with tf.compat.v1.Session(graph=tf.Graph()) as session:
    tf.compat.v1.saved_model.load(session, ["serve"], model)
    ids = session.run("class_ids:0", {"input_image:0": images})
loaded = tf.saved_model.load(model)
again = loaded.signatures["serving_default"](input_image=tf.constant(images))["class_ids"]
assert not {"estimator_base", "tensorflow_estimator"} & sys.modules.keys()
print(json.dumps([np.mean(ids[:, 0] == read("labels-idx1", 8)), bool(np.all(ids == again))]))
"""


def test_the_default_run_prints_a_summary_and_nothing_else():
    done = python("-m", "trainer", "--model=mnist_softmax")
    assert re.fullmatch(r"(train: [^\n]*\n)+", done.stderr)
    for expected in ("accuracy 0.9", "input_image:0", "class_ids:0", "sample of 5,000"):
        assert expected in done.stdout
    (folder,) = Path("runs/mnist_softmax").iterdir()
    assert str(folder) in done.stdout


def test_plain_tensorflow_scores_the_default_export_on_the_real_test_set(real_data):
    result = run_experiment(model="mnist_softmax")
    done = python("-c", PLAIN_TENSORFLOW, result.saved_model, real_data / "mnist_t10k")
    accuracy, loaders_agree = json.loads(done.stdout)
    assert accuracy >= 0.89
    assert loaders_agree


@pytest.mark.long
def test_the_cnn_learns_fashion_mnist(fashion_mnist):
    assert run_experiment(model="mnist_cnn", data=fashion_mnist).metrics["accuracy"] >= 0.90


def test_a_plugin_file_is_all_that_a_user_writes():
    plugin = ROOT / "examples/line.py"
    done = python("-m", "trainer", f"--plugins={plugin}", "--model=line", "--json")
    from_shell = json.loads(done.stdout)
    assert from_shell["metrics"]["loss"] < 1e-6
    assert run_experiment(plugins=plugin, model="line").metrics == from_shell["metrics"]
    # Another process finds the plugin through the record alone.
    done = python("-m", "trainer", "evaluate", f"--model_dir={from_shell['model_dir']}", "--json")
    assert json.loads(done.stdout)["metrics"] == from_shell["metrics"]


def test_plain_tensorflow_can_optimise_an_export_that_decodes_images():
    program = """
import sys
import numpy as np, tensorflow as tf
with tf.compat.v1.Session(graph=tf.Graph()) as session:
    tf.compat.v1.saved_model.load(session, ["serve"], sys.argv[1])
    shape = session.graph.get_tensor_by_name("image:0").shape
    session.run("class_ids:0", {"image:0": np.zeros([1, *shape[1:]])})
"""
    result = run_experiment(model="image_classifier", data=shades(), train_steps=1)
    assert "couldn't be sorted" not in python("-c", program, result.saved_model).stderr
