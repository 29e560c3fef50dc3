"""Every built-in model gets these tests by being registered."""

import pytest
import tensorflow as tf

from export import load_predictor
from model_fns.registry import MODELS
from tests.support import weights
from trainer import ConfigError, run_experiment


@pytest.mark.parametrize("model", MODELS.all())
def test_a_model_learns_exports_and_resumes_to_the_weights_of_an_unbroken_run(model):
    settings = {"model": model, "params": {"decay": False}, "batch_size": 32}
    whole = run_experiment(**settings, model_dir="whole", train_steps=60)
    start = run_experiment(**settings, model_dir="parts", train_steps=7)
    run_experiment(**settings, model_dir="parts", train_steps=60)
    assert weights("parts") == weights("whole")
    assert whole.metrics["loss"] < start.metrics["loss"]
    loaded = tf.saved_model.load(whole.saved_model)
    assert loaded.signatures.keys() == load_predictor(whole.saved_model).signatures.keys()


@pytest.mark.parametrize("optimizer", ["adagrad", "ftrl", "momentum", "rmsprop", "sgd"])
def test_each_optimizer_learns(optimizer):
    params = {"optimizer": optimizer, "learning_rate": 0.01 if optimizer == "rmsprop" else 0.1}
    result = run_experiment(model="mnist_softmax", params=params, train_steps=300)
    assert result.metrics["accuracy"] > 0.8


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ("optimizer=adma", "Did you mean 'adam'"),
        ("learning_rate=0", "above 0"),
        ("dropout=1", "below 1"),
        ("hidden_units=[0]", "sizes from 1 up"),
    ],
)
def test_a_param_out_of_range_is_refused(params, message):
    with pytest.raises(ConfigError, match=message):
        run_experiment(model="mnist_mlp", params=params)
