import re

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from export import load_predictor
from export.graphs.names import UniqueNames
from export.inputs.examples import serialize_examples
from input_fns import Arrays
from tests.support import plane, points_of, regress, run, session_run, v1

X, Y = points_of()


@given(st.sets(st.text("aA_ 2:/é", max_size=4), max_size=12))
def test_names_are_legal_and_distinct_and_a_legal_key_keeps_its_own(keys):
    names = UniqueNames().claim(keys)
    assert len(set(names.values())) == len(keys)
    for key, name in names.items():
        assert re.fullmatch(r"[A-Za-z0-9.][A-Za-z0-9_./-]*", name)
        assert name == key or not re.fullmatch(r"[aA2][aA_2/]*", key)


def test_a_name_stays_legal_when_a_clash_adds_a_signatures_name():
    assert UniqueNames(["x"]).claim(["x"], "_bytes:default") == {"x": "x_bytes_default"}


def test_keys_become_tensor_names_whatever_the_model_calls_its_own_ops():
    keys = [
        "x",
        "Age",
        "age",
        "global_step",
        "w",
        "hours per week",
        "_a",
        "examples",
        "Placeholder",
    ]

    def data(mode):
        return Arrays({key: X if key == "x" else X[:, 0] for key in keys}, Y)

    def model(features, labels, mode):
        extra = tf.add_n([features[key] for key in keys[1:]], name="y")
        y = plane(features["x"]) + 0.01 * extra
        outputs = {"y": y, "b": y, "age": features["age"], "save/Const": -y}
        return regress(y, labels, mode, predictions=outputs)

    result = run(model=model, input=data)
    feeds = {key: tensor.name for key, tensor in result.signature.inputs.items()}
    renamed = {"hours per week": "hours_per_week:0", "_a": "x_a:0"}
    assert feeds == {key: f"{key}:0" for key in keys} | renamed
    fetches = {key: tensor.name for key, tensor in result.signature.outputs.items()}
    assert fetches == {"y": "y:0", "b": "b:0", "age": "age_output:0", "save/Const": "save/Const:0"}

    batch = data("eval").features
    expected = load_predictor(result.saved_model)(batch)["y"]
    raw = session_run(result.saved_model, "y:0", {feeds[key]: batch[key] for key in keys})
    parsed = session_run(
        result.saved_model, "y:0", {"examples_example:0": serialize_examples(batch)}
    )
    loaded = tf.saved_model.load(result.saved_model)
    eager = loaded.signatures["serving_default"](**{k: tf.constant(v) for k, v in batch.items()})
    for got in (raw, parsed, eager["y"]):
        np.testing.assert_allclose(got, expected, rtol=1e-6)


def test_renaming_keeps_v1_control_flow_loadable():
    def model(features, labels, mode):
        v1.disable_control_flow_v2()
        try:
            start = tf.identity(plane(features["x"]), name="y")
            _, y = tf.while_loop(lambda i, y: i < 2, lambda i, y: (i + 1, y + start), [0, start])
            y = tf.cond(tf.size(start) > 0, lambda: y + start, lambda: y)
            return regress(y, labels, mode, rate=0.001)
        finally:
            v1.enable_control_flow_v2()

    saved_model = run(model=model).saved_model
    w, b = (tf.train.load_variable("run", name) for name in "wb")
    got = session_run(saved_model, "y:0", {"x:0": X})
    np.testing.assert_allclose(got, 4 * (X @ w + b), rtol=1e-4, atol=1e-5)


def test_a_feature_left_unfed_fails_with_its_name():
    def model(features, labels, mode):
        return regress(plane(features["x"]) + features["offset"], labels, mode)

    result = run(model=model, input=lambda: Arrays({"x": X, "offset": X[:, 0]}, Y))
    with pytest.raises(tf.errors.InvalidArgumentError, match="must feed the feature offset"):
        session_run(result.saved_model, "y:0", {"x:0": X})
