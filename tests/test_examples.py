import json
import shlex
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from input_fns.mnist.inputs import mnist
from tests.processes import Trainer
from tests.support import ROOT
from tests.tables import people
from trainer import ConfigError, new_plugin, run_experiment


def test_keras_batch_normalisation_and_dropout_are_right_in_training_and_in_the_export():
    plugin = {
        "plugins": ROOT / "examples/keras_layers.py",
        "model": "keras_mlp",
        "train_steps": 200,
    }
    result = run_experiment(**plugin)
    assert (
        np.abs(
            tf.train.load_variable(result.model_dir, "sequential/batch_normalization/moving_mean")
        ).max()
        > 0.1
    )
    digits = mnist("eval", {"data": (), "eval_data": ()})
    pixels = digits.features["input_image"] / 255
    found = result.predict({"input_image": pixels})
    assert np.mean(found["class_ids"] == digits.labels) == pytest.approx(result.metrics["accuracy"])
    assert result.metrics["accuracy"] > 0.9
    alone = result.predict({"input_image": pixels[:1]})["probabilities"]
    assert alone == pytest.approx(found["probabilities"][:1], abs=1e-5)
    without = run_experiment(**plugin, params={"dropout": 0})
    assert without.history[-2]["train_loss"] < result.history[-2]["train_loss"]


def test_a_new_plugin_runs_as_it_is_and_on_a_table():
    command = Trainer("new", "my_model").ends_with(0).splitlines()[-1]
    output = Trainer(*shlex.split(command)[3:], "--json").ends_with(0)
    assert json.loads(output.splitlines()[-1])["metrics"]["accuracy"] > 0.95
    result = run_experiment(plugins="my_model.py", model="my_model", input="auto", data=people())
    assert result.predict(people()[:1])["classes"][0] in (b"yes", b"no")


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("mine", "File exists"),
        ("random", "would hide"),
        ("wide_deep", "already is"),
        ("../up", "letters"),
    ],
)
def test_new_harms_no_file_module_or_model(name, message):
    Path("mine.py").write_text("precious")
    with pytest.raises(ConfigError, match=message):
        new_plugin(name)
    assert {file.name: file.read_text() for file in Path().iterdir()} == {"mine.py": "precious"}
