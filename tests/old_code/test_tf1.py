"""TensorFlow 1 source as plugins."""

import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import tensorflow as tf

from estimator_base.errors import ConfigError, ModelError
from estimator_base.plugins.loader import load_plugins
from estimator_base.tf1.mode import tensorflow_1
from tests.foreign import doubler
from tests.support import ROOT, run, session_run, v1, weights
from trainer import list_plugins
from trainer.__main__ import main

MODEL = """
import tensorflow as tf
from model_fns import register_estimator, register_model
tf.disable_v2_behavior()

class Hook(tf.train.SessionRunHook):
    def begin(self):
        import tensorflow
        assert tensorflow.placeholder

@register_model("old")
def model_fn(features, labels, mode):
    from later import plane
    y = plane(features["x"])
    if mode == "infer":
        return tf.estimator.EstimatorSpec(mode, {"y": y})
    loss = tf.losses.mean_squared_error(labels, y)
    step = tf.train.GradientDescentOptimizer(0.1).minimize(loss, tf.train.get_global_step())
    return tf.estimator.EstimatorSpec(mode, loss=loss, train_op=step, training_hooks=[Hook()])

@register_estimator("old_factory")
def factory(config):
    return tf.estimator.Estimator(model_fn, config=config)
"""
LATER = """
def plane(x):
    import tensorflow as tf
    x = tf.cond(tf.size(x) > 0, lambda: x, lambda: -x)
    w = tf.get_variable("w", [x.shape[1].value, 1])
    return tf.layers.dense(tf.matmul(x, w), 1)[:, 0]
"""


def load_tf1(source):
    Path("source.py").write_text(source)
    load_plugins(["source.py"], tf1=True)
    return sys.modules["source"]


def test_the_softmax_trains_exports_as_text_and_is_fed_by_tensor_name(monkeypatch):
    monkeypatch.setenv("MNIST_DIR", str(ROOT / "input_fns/mnist/sample"))
    file = shutil.copy(ROOT / "tests/old_code/scripts/tf1_softmax.py", ".")
    plugins = {"model": "model_fn", "input": "train_input", "eval_input": "eval_input"}
    flags = [f"--{flag}={file}:{function}" for flag, function in plugins.items()]
    assert main([*flags, "--tf1", "--as_text", "--model_dir=run", "--train_steps=200"]) == 0
    (text,) = Path("run/export").glob("*/saved_model.pbtxt")
    images, labels = sys.modules["tf1_softmax"].digits(held_out=True)
    classes = session_run(str(text.parent), "class:0", {"input_image:0": images / 255})
    assert (classes == labels).mean() > 0.85
    served = tf.saved_model.load(str(text.parent)).signatures["classes"]
    assert (
        (served(input_image=tf.constant(images / 255, tf.float32))["labels"] == classes)
        .numpy()
        .all()
    )


@pytest.mark.parametrize("model", ["old", "old_factory"])
def test_a_run_has_v1_behaviour_and_leaves_later_runs_as_they_were(model):
    Path("old.py").write_text(MODEL)
    Path("later.py").write_text(LATER)
    run(model_dir="before")
    assert model in list_plugins(plugins="old.py", tf1=True).kinds["models"]
    run(model=model, plugins="old.py", tf1=True, as_text=True)
    graph = next(Path("run/export").glob("*/saved_model.pbtxt")).read_text()
    assert 'op: "VariableV2"' in graph
    assert 'op: "Switch"' in graph

    assert tf.executing_eagerly()
    assert type(tf.TensorShape([3])[0]) is int
    assert v1.resource_variables_enabled()
    assert v1.control_flow_v2_enabled()
    run(model_dir="after")
    assert weights("after") == weights("before")
    with pytest.raises(ConfigError, match="Pass tf1=True again"):
        run(model=model, model_dir="other")


def test_built_in_plugins_are_not_changed_by_the_flag():
    for folder, tf1 in (("with", True), ("without", None)):
        run(model="mnist_mlp", input=None, model_dir=folder, train_steps=2, tf1=tf1)
    assert weights("with") == weights("without")


def test_blocks_in_two_threads_may_end_in_any_order():
    block = tensorflow_1()
    with ThreadPoolExecutor(1) as replica:
        with tensorflow_1():
            replica.submit(block.__enter__).result()
        is_still_on = not v1.resource_variables_enabled()
        replica.submit(block.__exit__, None, None, None).result()
    assert is_still_on
    assert v1.resource_variables_enabled()


def test_a_forgotten_flag_is_named():
    Path("old.py").write_text("import tensorflow as tf\ndef f(features): tf.get_variable('w')")
    with pytest.raises(ModelError, match="pass --tf1"):
        run(model="old.py:f", input=lambda: tf.data.Dataset.from_tensors({"x": [1.0]}))


def test_the_spellings_of_tensorflow_1():
    source = load_tf1("""
import tensorflow as tf, tensorflow.compat.v2 as v2, tensorflow.contrib.layers as layers
import tensorflow.python.ops.math_ops as math_ops
from tensorflow import contrib, gfile, keras
from tensorflow.contrib.framework import arg_scope, local_variable
from tensorflow.contrib.tpu import CrossShardOptimizer, TPUEstimator
from tensorflow.core.framework import graph_pb2
from tensorflow.estimator import Estimator
from tensorflow.keras.layers import Dense
from tensorflow.train import AdamOptimizer

with tf.Graph().as_default(), arg_scope([layers.conv2d], normalizer_fn=layers.batch_norm):
    x = layers.conv2d(tf.placeholder(tf.float32, [None, 8, 8, 3]), 4, 3)
    x = layers.batch_norm(x, is_training=tf.placeholder(tf.bool, []), updates_collections=None)
    shape = layers.fully_connected(layers.flatten(x), 5).shape.as_list()
    local_variable(1)
""")
    assert source.shape == [None, 5]
    assert source.AdamOptimizer is v1.train.AdamOptimizer
    assert source.Estimator is v1.estimator.Estimator
    assert source.TPUEstimator is v1.estimator.tpu.TPUEstimator
    assert source.v2.Variable is tf.Variable
    assert not hasattr(tf, "contrib")


@pytest.mark.parametrize(
    "line",
    [
        "import tensorflow as tf; tf.contrib.rnn",
        "import tensorflow as tf; tf.contrib.layers.real_valued_column",
        "from tensorflow.contrib import rnn",
        "import tensorflow.contrib.slim as slim",
        "from tensorflow.contrib.tpu.python.tpu import tpu_config",
    ],
)
def test_the_rest_of_contrib_says_that_it_is_not_supplied(line):
    with pytest.raises(ConfigError, match=r"tensorflow\.contrib\.\S+ is not supplied"):
        load_tf1(line)


def test_the_predictor_names_what_it_expected():
    load = load_tf1("from tensorflow.contrib.predictor import from_saved_model").from_saved_model
    folder = doubler()
    assert load(folder)({"x": [[1, 2]]})["y"].tolist() == [[2, 4]]
    by_name = load(folder, input_names={"a": "x:0"}, output_names={"b": "mul:0"})
    assert by_name({"a": [[1, 2]]})["b"].tolist() == [[2, 4]]
    with pytest.raises(ValueError, match=r"expected \['x'\]"):
        load(folder)({"z": 1})
    with pytest.raises(ValueError, match="serving_default"):
        load(folder, "other")
