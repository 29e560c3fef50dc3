"""Every built-in model gets these tests by being registered."""

from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from export import load_predictor
from input_fns.mnist.inputs import mnist
from model_fns.registry import MODELS
from tests.support import weights
from tests.tables import messages, people, reversals, shades
from trainer import ConfigError, run_experiment

TABLES = {
    "linear_regression": lambda: people().assign(label=lambda frame: frame.price * 7),
    "text_classifier": messages,
    "seq2seq": reversals,
}


def data_for(model):
    """Returns the run's settings, the evaluation rows as a client has them, and their labels."""
    if MODELS.find(model).input == "mnist":
        digits = mnist("eval", {"data": (), "eval_data": ()})
        return {}, {"input_image": digits.features["input_image"] / 255}, digits.labels
    if model == "image_classifier":
        files = sorted(Path(shades()).glob("*/*G"))
        rows = {"image_bytes": [file.read_bytes() for file in files]}
        return {"data": "shades", "eval_data": "shades"}, rows, [file.parent.name for file in files]
    frame = TABLES.get(model, people)()
    frame.to_csv("data.csv", index=False)
    frame[:99].to_csv("eval.csv", index=False)
    rows = {name: column.to_numpy() for name, column in frame[:99].items()}
    return {"data": "data.csv", "eval_data": "eval.csv"}, rows, rows.pop("label")


def score(outputs, labels):
    if "predictions" in outputs:
        return {"rmse": np.sqrt(np.mean((outputs["predictions"][:, 0] - labels) ** 2))}
    texts = np.array([str(label).encode() for label in labels], object)
    if "text" in outputs:
        return {"exact_match": np.mean(outputs["text"] == texts)}
    rows = np.arange(len(texts))
    is_right = outputs["classes"][:, 0] == texts
    if outputs["probabilities"].shape[1] > 2:
        return {
            "accuracy": is_right.mean(),
            "loss": -np.log(outputs["probabilities"][rows, labels]).mean(),
        }
    ids = (texts == max(texts)).astype(int)
    positive = outputs["probabilities"][:, 1]
    auc = np.mean(positive[ids == 1, None] > positive[ids == 0])
    return {
        "accuracy": is_right.mean(),
        "loss": -np.log(outputs["probabilities"][rows, ids]).mean(),
        "auc": auc,
    }


@pytest.mark.parametrize("model", MODELS.all())
def test_a_model_learns_serves_what_it_was_evaluated_on_and_resumes_exactly(model):
    settings, rows, labels = data_for(model)
    steady = {"decay": False} if "decay" in MODELS.find(model).params else {}
    settings |= {"model": model, "params": steady, "batch_size": 32}
    whole = run_experiment(**settings, model_dir="whole", train_steps=60)
    start = run_experiment(**settings, model_dir="parts", train_steps=1)
    run_experiment(**settings, model_dir="parts", train_steps=60)
    assert weights("parts") == weights("whole")
    assert whole.metrics["loss"] < start.metrics["loss"]

    signature = "image:serving_default" if "image_bytes" in rows else "serving_default"
    outputs = load_predictor(whole.saved_model)(rows, signature)
    for name, value in score(outputs, labels).items():
        assert whole.metrics[name] == pytest.approx(value, rel=2e-3, abs=1e-6), name

    loaded = tf.saved_model.load(whole.saved_model)
    function = loaded.signatures[signature]
    specs = function.structured_input_signature[1]
    again = function(**{key: tf.constant(list(rows[key]), specs[key].dtype) for key in specs})
    assert score({key: value.numpy() for key, value in again.items()}, labels) == pytest.approx(
        score(outputs, labels), rel=1e-4, abs=1e-6
    )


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
