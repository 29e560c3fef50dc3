import contextlib
import os
import shutil

import numpy as np
import pytest
import tensorflow as tf

from export import ExportError, import_model, load_predictor, save_scope
from tests.foreign import doubler, graph_session, placeholder, word_ids
from tests.support import ROOT, plane, points_of, regress, run, snapshot, v1
from trainer import run_experiment

ONES = [[1.0, 1.0]]


@contextlib.contextmanager
def control_flow(version):
    v1.disable_control_flow_v2() if version == 1 else None
    try:
        yield
    finally:
        v1.enable_control_flow_v2()


def start(session):
    session.run([v1.global_variables_initializer(), v1.local_variables_initializer()])
    session.run(v1.tables_initializer())


def checkpoint(session):
    session.run(v1.global_variables_initializer())
    return v1.train.Saver().save(session, "./old/model")


def test_one_source_imported_twice_in_nested_scopes_has_weights_of_its_own():
    doubler()
    with graph_session() as session, tf.name_scope("outer"):
        fixed = import_model("model", {"x": ONES}, "part")
        tuned = import_model("model", {"x:0": fixed["y"]}, "part", trainable=True)
        assert (fixed.prefix, tuned.prefix) == ("outer/part/", "outer/part_1/")
        assert v1.trainable_variables() == tuned.variables
        step = v1.train.GradientDescentOptimizer(0.25).minimize(tf.reduce_sum(tuned["y"]))
        start(session)
        assert session.run(tuned["y"]).tolist() == [[4, 4]]
        session.run(step)
        assert session.run(fixed.variables + tuned.variables) == [2, 1]


def test_collections_survive_and_a_variable_in_two_stays_one_object():
    with graph_session() as session, tf.device("/device:CPU:0"):
        x, w = placeholder(), tf.Variable(3.0, name="w")
        v1.add_to_collection("model_variables", w)
        v1.add_to_collection("mine", y := tf.identity(x * w, "y"))
        v1.summary.scalar("top", tf.reduce_max(y))
        v1.metrics.mean(y, name="average", updates_collections=["updates"])
        v1.train.AdamOptimizer().minimize(tf.reduce_sum(y), v1.train.create_global_step())
        source = checkpoint(session)
    with graph_session() as session:
        step = v1.train.create_global_step()
        model = import_model(source, {"x": ONES}, "old", trainable=True)
        assert v1.get_collection("model_variables")[0] is v1.trainable_variables()[0]
        assert (v1.train.get_global_step(), v1.get_collection("mine")) == (step, [model["y"]])
        assert not any(op.device for op in session.graph.get_operations())
        assert len(v1.get_collection("metric_variables")) == 2
        start(session)
        assert session.run(v1.get_collection("updates")) == [3]
        assert v1.Summary.FromString(session.run(v1.summary.merge_all())).value[0].simple_value == 3


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("outputs", [(), ["y"]])
def test_gradients_flow_through_an_imported_loop(version, outputs):
    with graph_session() as session, control_flow(version):
        x, w = placeholder(), tf.Variable(2.0, name="w")
        tf.identity(tf.while_loop(lambda i, y: i < 3, lambda i, y: (i + 1, y * w), [0, x])[1], "y")
        source = checkpoint(session)
    with graph_session() as session:
        x = tf.constant(ONES)
        model = import_model(source, {"x": x}, trainable=True, outputs=outputs)
        gradients = tf.gradients(model["y"], [x, *model.variables])
        start(session)
        by_x, by_w = session.run(gradients)
    assert (by_x.tolist(), by_w) == ([[8, 8]], 24)


def test_a_keras_file_can_be_tuned():
    model = tf.keras.Sequential([tf.keras.Input([2], name="x"), tf.keras.layers.Dense(1, name="y")])
    model.save("model.h5")
    with graph_session() as session:
        imported = import_model("model.h5", {"x": ONES}, trainable=True)
        gradients = tf.gradients(imported["y"], imported.variables)
        start(session)
        got, gradients = session.run([imported["y"], gradients])
    np.testing.assert_allclose(got, model(np.array(ONES)), rtol=1e-6)
    assert [np.ravel(each).tolist() for each in sorted(gradients, key=np.size)] == [[1], [1, 1]]


def test_a_graph_with_no_variables_brings_its_table():
    word_ids()
    with graph_session() as session:
        model = import_model("model", {"word": ["dog"]})
        start(session)
        assert (session.run(model["id"]).tolist(), model.variables) == ([1], [])


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({}, r"also needs x \(float32 \[\?, 2\]\)"),
        ({"x": [1]}, "takes float32"),
        ({"z": ONES}, "no tensor 'z'"),
    ],
)
def test_an_unbound_or_wrong_input_is_named(inputs, message):
    doubler()
    with graph_session(), pytest.raises(ExportError, match=message):
        import_model("model", inputs)


def test_a_saved_scope_is_imported_under_another():
    with graph_session() as session:
        x = tf.identity(placeholder() * tf.Variable(9.0), "features")
        with v1.variable_scope("net"), v1.variable_scope("tower"):
            w = v1.get_variable("w", initializer=1.0)
            tf.identity(x * w, "y")
        start(session)
        session.run(w.assign(5.0))
        assert save_scope(session, "net/tower", "tower") == {"features:0": "features:0"}
        with pytest.raises(ExportError, match="already exists"):
            save_scope(session, "net/tower", "tower")
    with graph_session() as session:
        model = import_model("tower", {"features:0": ONES}, "again")
        start(session)
        assert session.run(model["y"]).tolist() == [[5, 5]]
        assert [variable.name for variable in model.variables] == ["again/w:0"]


def test_an_ensemble_of_our_exports_stands_alone():
    x, _ = points_of(4)
    members = [run(model_dir=f"m{steps}", train_steps=steps).saved_model for steps in (3, 9)]
    expected = np.mean([load_predictor(member)({"x": x})["y"] for member in members], axis=0)

    def ensemble(features, labels, mode):
        mean = sum(import_model(member, features)["y"] for member in members) / 2
        return regress(mean + plane(features["x"]), labels, mode, {"mean": mean})

    saved_model = run(model=ensemble).saved_model
    shutil.rmtree("m3")
    np.testing.assert_allclose(load_predictor(saved_model)({"x": x})["mean"], expected, rtol=1e-6)
    assert os.path.dirname(os.getcwd()).encode()[:5] not in b"".join(snapshot(saved_model).values())


def test_the_example_trains_a_new_head_on_a_frozen_graph():
    run_experiment(model="mnist_mlp", freeze=True, export_dir="frozen")
    result = run_experiment(plugins=ROOT / "examples/transfer.py", model="odd_or_even")
    shutil.rmtree("frozen")
    assert result.metrics["accuracy"] > 0.93
    assert load_predictor(result.saved_model)({"input_image": np.zeros((2, 784))})[
        "is_odd"
    ].shape == (2,)
