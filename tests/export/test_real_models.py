"""Models that others made, from TensorFlow 0.12 to 2.14, against the values documented for them."""

import json
from pathlib import Path

import numpy as np
import pytest

from export import ExportError, check, convert, load_predictor, predict, show
from input_fns.mnist.inputs import read_idx
from tests.support import ROOT
from trainer import run_experiment

HALF_PLUS_TWO = [2.5, 3.0, 4.5]


def predicted(model, data, **settings):
    predict(model, data=data, output="out.jsonl", overwrite=True, **settings)
    rows = [json.loads(line) for line in Path("out.jsonl").read_text().splitlines()]
    return [value for row in rows for value in row.values()]


def both_forms(folder, **settings):
    """The model as it is, and converted. The snippet that `show` prints runs on each."""
    converted = convert(folder, output="out", **settings).saved_model
    assert not check(converted).faults
    for model in (folder, converted):
        exec(show(model).python, {})
        yield model


@pytest.mark.parametrize(
    ("name", "expected", "from_examples"),
    [
        ("half_plus_three", [3.5, 4.0, 5.5], "tensorflow/serving/regress"),
        ("half_plus_two_2_versions", HALF_PLUS_TWO, "regress_x_to_y"),
        ("half_plus_two_gpu", HALF_PLUS_TWO, "classify_x_to_y"),
        ("half_plus_two_cpu", HALF_PLUS_TWO, "regress_x_to_y"),
        ("half_plus_two_tf2_cpu", HALF_PLUS_TWO, "regress_x_to_y"),
    ],
)
def test_servings_saved_models(real_data, name, expected, from_examples):
    Path("x.csv").write_text("x\n1\n2\n5\n")
    for model in both_forms(real_data / f"models_tf_serving/saved_model_{name}"):
        assert predicted(model, "x.csv") == expected
        assert predicted(model, "x.csv", signature=from_examples) == expected


def test_the_stateful_counter(real_data):
    folder = real_data / "models_tf_serving/saved_model_counter"
    assert "serving_default" in [finding.rule for finding in check(folder).faults]
    with pytest.raises(ExportError, match="--signature"):
        convert(folder, output="out")
    for model in both_forms(folder, signature="get_counter"):
        counter = load_predictor(model)
        calls = [({}, "get_counter"), ({}, "incr_counter"), ({"delta": 3}, "incr_counter_by")]
        assert [float(counter(*call)["output"]) for call in calls] == [0, 1, 4]
        assert predicted(model, None, signature="incr_counter") == [1]
    with pytest.raises(ExportError, match="changes its variables"):
        convert(folder, output="out", signature="get_counter", freeze=True)


def test_the_session_bundle(real_data):
    model = convert(real_data / "models_tf_serving/half_plus_two", output="out").saved_model
    assert not check(model).findings
    assert {name: each.method for name, each in show(model).signatures.items()} == {
        "serving_default": "predict",
        "default": "regress",
    }
    for signature in ("serving_default", "default"):
        assert predicted(model, {"x": [1, 2, 5]}, signature=signature) == HALF_PLUS_TWO


def test_one_regression_in_three_formats(real_data):
    folder = real_data / "models_tf2onnx/regression"
    models = [*both_forms(folder / "saved_model")]
    for source in ("checkpoint", "checkpoint/model.meta", "graphdef/frozen.pb"):
        with pytest.raises(ExportError, match=r"(?s)feed +X:0.*fetch +pred:0"):
            convert(folder / source, output="out")
        models.append(convert(folder / source, output="out", fetches="pred:0").saved_model)
    for model in models:
        assert predicted(model, {"X": [1.0]}) == pytest.approx([1.2634871], abs=1e-7)


def test_redundant_inputs(real_data):
    x = np.arange(20.0).reshape(2, 10)
    for model in both_forms(real_data / "models_tf2onnx/saved_model_with_redundant_inputs"):
        assert "rightly has no variables" in show(model).weights
        z = predicted(model, {"x": x, "y": x})
        assert (
            z
            == predicted(model, {"x": x, "y": 0 * x})
            == [load_predictor(model)({"x": row[None]})["z"][0].tolist() for row in x]
        )


def test_the_frozen_mnist_classifier(real_data):
    frozen = real_data / "models_tf2onnx/fc-layers/frozen.pb"
    model = convert(frozen, output="out", feeds="image=X:0", fetches="logits=output:0").saved_model
    images = read_idx(real_data / "mnist_t10k/t10k-images-idx3-ubyte.gz", 3)[:1000]
    labels = read_idx(real_data / "mnist_t10k/t10k-labels-idx1-ubyte.gz", 1)[:1000]
    logits = np.array(predicted(model, {"image": images.reshape(-1, 784) / 255}))
    assert logits[0, 7] == pytest.approx(12.884427, abs=1e-4)
    assert np.mean(logits.argmax(axis=1) == labels) == 0.951
    params = {"base": str(frozen), "feed": "X:0", "layer": "output:0"}
    result = run_experiment(
        plugins=ROOT / "examples/transfer.py", model="odd_or_even", params=params
    )
    assert result.metrics["accuracy"] > 0.85
