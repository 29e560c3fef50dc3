import functools
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
import tf_keras

from export import ExportError, check, convert, load_predictor, show
from tests.foreign import doubler, graph_session, placeholder, word_ids
from tests.support import points_of, regress, session_run, snapshot, v1
from trainer import ConfigError, run_experiment

X, Y = points_of(6)


def converted(source, **settings):
    result = convert(source, output="out", **settings)
    assert not check(result.saved_model).findings
    tf.saved_model.load(result.saved_model)
    return load_predictor(result.saved_model)


def trained_estimator(dropout=False):
    def model(features, labels, mode):
        with v1.variable_scope("net"):
            hidden = v1.layers.dense(features["x"], 4, tf.nn.tanh)
            hidden = tf.nn.dropout(hidden, 0.5) if dropout and mode == "train" else hidden
            spec = regress(tf.identity(v1.layers.dense(hidden, 1)[:, 0], "output"), labels, mode)
        if mode != "train":
            return spec
        with tf.control_dependencies([spec.train_op]):
            averages = tf.train.ExponentialMovingAverage(0.9).apply(v1.trainable_variables())
        return spec._replace(train_op=averages)

    def data():
        return tf.data.Dataset.from_tensor_slices(({"x": X}, Y)).batch(3, drop_remainder=True)

    estimator = tf.estimator.Estimator(
        model, config=tf.estimator.RunConfig("old", tf_random_seed=1)
    )
    estimator.train(lambda: data().repeat(), steps=5)
    return [row["y"] for row in estimator.predict(data)]


CUT = {"feeds": "x=IteratorGetNext:0", "fetches": "y=net/output:0"}


@pytest.mark.parametrize("options", [{}, {"freeze": True, "as_text": True}])
def test_an_estimators_training_checkpoint_is_cut_at_the_named_inputs(options):
    expected = trained_estimator()
    before = snapshot("old")
    predictor = converted("old", **CUT, **options)
    np.testing.assert_allclose(session_run(predictor.path, "y:0", {"x:0": X}), expected, rtol=1e-5)
    everything = b"".join(snapshot("out").values())
    for training_only in (b"GradientDescent", b"IteratorV2", b"ExponentialMoving", b"/tmp"):
        assert training_only not in everything
    assert snapshot("old") == before


def test_moving_averages_take_the_place_of_the_weights():
    trained_estimator()
    names = [
        f"net/{n}/ExponentialMovingAverage"
        for n in ("dense/kernel", "dense/bias", "dense_1/kernel", "dense_1/bias")
    ]
    a, b, c, d = (tf.train.load_variable("old", name) for name in names)
    got = converted("old", **CUT, use_moving_averages=True)({"x": X})["y"]
    np.testing.assert_allclose(got, (np.tanh(X @ a + b) @ c + d)[:, 0], rtol=1e-5)
    with pytest.raises(ExportError, match="no moving averages"):
        convert(doubler(), output="out", use_moving_averages=True)


def test_without_names_the_likely_tensors_are_listed():
    trained_estimator()
    with pytest.raises(ExportError, match=r"(?s)feed +IteratorGetNext:0.*fetch +net/output:0"):
        convert("old", output="out")
    with pytest.raises(ExportError, match="also depend on IteratorGetNext"):
        convert("old", output="out", fetches=CUT["fetches"])
    with pytest.raises(ExportError, match="Did you mean 'net/output:0'"):
        convert("old", output="out", fetches="y=net/outptu:0")


def test_a_training_graph_with_dropout_is_not_published():
    trained_estimator(dropout=True)
    with pytest.raises(ExportError, match="random"):
        convert("old", output="out", **CUT)
    assert os.listdir("out") == []


def normalised(layer, shape, freeze=False):
    with graph_session() as session:
        x = v1.placeholder(tf.float32, [None, *shape], "x")
        tf.identity(layer(x), "y")
        session.run(v1.global_variables_initializer())
        if not freeze:
            return v1.train.Saver().save(session, "old/model")
        frozen = v1.graph_util.convert_variables_to_constants(session, session.graph_def, ["y"])
        return tf.io.write_graph(frozen, ".", "frozen.pb", False)


@pytest.mark.parametrize("shape", [[3], [2, 2, 3]], ids=["plain", "fused"])
@pytest.mark.parametrize(("name", "freeze"), [("scaling", False), (None, True)])
def test_batch_normalisation_in_training_mode_is_not_published(shape, name, freeze):
    source = normalised(
        lambda x: v1.layers.batch_normalization(x, training=True, name=name), shape, freeze
    )
    with pytest.raises(ExportError, match="batch normalisation in training mode"):
        convert(source, output="out", fetches="y=y:0")
    assert os.listdir("out") == []
    convert(source, output="out", fetches="y=y:0", random_outputs="y")


@pytest.mark.parametrize("shape", [[3], [2, 2, 3]], ids=["plain", "fused"])
def test_normalisation_that_takes_each_row_alone_is_published(shape):
    def layers(x):
        x = v1.layers.batch_normalization(x, training=False)
        x = v1.layers.batch_normalization(x, training=v1.placeholder_with_default(False, []))
        return tf_keras.layers.LayerNormalization()(x)

    predictor = converted(normalised(layers, shape), fetches="y=y:0")
    x = np.random.default_rng(0).random([4, *shape])
    np.testing.assert_allclose(predictor({"x": x[:1]})["y"], predictor({"x": x})["y"][:1], 1e-4)


@pytest.mark.parametrize(
    ("layer", "message"),
    [
        (v1.layers.batch_normalization, "batch normalisation in training"),
        (functools.partial(v1.layers.dropout, seed=1), "random"),
    ],
)
def test_a_switch_for_training_must_be_off_by_default(layer, message):
    def source(is_on):
        switch = functools.partial(v1.placeholder_with_default, is_on, [])
        return normalised(lambda x: layer(x + tf.Variable(1.0), training=switch()), [9])

    with pytest.raises(ExportError, match=message):
        convert(source(True), output="out", fetches="y=y:0")
    assert convert(source(False), output="out", fetches="y=y:0").saved_model


def test_batch_normalisation_in_training_mode_is_found_within_a_function():
    model = tf.Module()
    model.layer = tf_keras.layers.BatchNormalization(name="scaling")
    call = tf.function(lambda x: {"y": model.layer(x, training=True)})
    tf.saved_model.save(model, "old", call.get_concrete_function(tf.TensorSpec([None, 3])))
    with pytest.raises(ExportError, match="batch normalisation in training mode"):
        convert("old", output="out")


@pytest.mark.parametrize("as_text", [False, True])
def test_a_frozen_graph_with_a_v1_loop(as_text):
    with graph_session() as session:
        v1.disable_control_flow_v2()
        try:
            x = placeholder(name="in")
            tf.identity(
                tf.while_loop(lambda i, y: i < 3, lambda i, y: (i + 1, 2 * y), [0, x])[1], "x"
            )
        finally:
            v1.enable_control_flow_v2()
        tf.io.write_graph(session.graph, ".", "frozen", as_text)
    predictor = converted("frozen", feeds="x=in", fetches="y=x:0")
    assert session_run(predictor.path, "y:0", {"x:0": [[1, 2]]}).tolist() == [[8, 16]]
    assert "rightly has no variables" in show("out").weights


def test_a_saved_model_gets_serving_default_and_keeps_its_signatures():
    predictor = converted(doubler(name="double", tags=["train"]))
    assert list(predictor.signatures) == ["serving_default", "double"]
    assert session_run(predictor.path, "y:0", {"x:0": [[1, 2]]}).tolist() == [[2, 4]]


@pytest.mark.parametrize("freeze", [False, True])
def test_tables_and_assets_come_along(freeze):
    convert(word_ids(), output="out", freeze=freeze)
    shutil.rmtree("model")
    os.remove("words.txt")
    assert load_predictor("out")({"word": ["dog"]})["id"].tolist() == [1]
    assert os.getcwd().encode() not in b"".join(snapshot("out").values())


def test_a_tensorflow_2_model_with_an_asset():
    Path("words.txt").write_text("cat\ndog\n")
    module = tf.Module()
    module.table = tf.lookup.StaticHashTable(
        tf.lookup.TextFileInitializer("words.txt", tf.string, -2, tf.int64, -1), -1
    )
    module.scale = tf.Variable(tf.constant(5, tf.int64))
    serve = tf.function(lambda word: {"id": module.table.lookup(word) * module.scale})
    tf.saved_model.save(
        module, "new", serve.get_concrete_function(tf.TensorSpec([None], tf.string))
    )
    saved_model = converted("new").path
    shutil.rmtree("new")
    assert session_run(saved_model, "id:0", {"word:0": ["dog"]}).tolist() == [5]


@pytest.mark.parametrize(
    ("package", "suffix", "freeze"),
    [
        ("keras", ".keras", True),
        ("keras", ".h5", False),
        ("tf_keras", ".keras", False),
        ("tf_keras", ".h5", True),
    ],
)
@pytest.mark.parametrize("is_sequential", [False, True])
def test_keras_files_of_both_generations(package, suffix, freeze, is_sequential):
    keras = __import__(package)
    x = keras.Input([3], name="x")
    layers = [
        keras.layers.Dense(4),
        keras.layers.BatchNormalization(),
        keras.layers.Dropout(0.5),
        keras.layers.Dense(1, name="y"),
    ]
    model = (
        keras.Sequential([x, *layers])
        if is_sequential
        else keras.Model(x, layers[3](layers[2](layers[1](layers[0](x)))))
    )
    model(X, training=True)
    model.save(f"model{suffix}")
    predictor = converted(f"model{suffix}", freeze=freeze)
    got = session_run(predictor.path, "y:0", {"x:0": X})
    np.testing.assert_allclose(got, model(X, training=False), rtol=1e-5, atol=1e-6)


def test_our_own_export_and_our_own_checkpoint_convert():
    result = run_experiment(model="mnist_mlp", train_steps=3)
    images = {"input_image": np.random.default_rng(0).random((2, 784))}
    expected = load_predictor(result.saved_model)(images)["logits"]
    again = converted(result.saved_model, freeze=True)
    original = load_predictor(result.saved_model).signatures
    assert again.signatures.keys() == original.keys()
    assert again.signatures["example:serving_default"] == original["example:serving_default"]
    cut = converted(
        result.model_dir, feeds="input_image=arrays/truediv", fetches="logits=BiasAdd_2"
    )
    for predictor in (again, cut):
        np.testing.assert_allclose(predictor(images)["logits"], expected, atol=1e-5)


@pytest.mark.parametrize(
    "name", ["a.pb", "a.pbtxt", "a.h5", "a.keras", "a.meta", "saved_model.pb", "export.meta"]
)
@pytest.mark.parametrize("content", [b"", b"name,age\nAda,36\n", b"\n\xff\x01\n\x01x\x12"])
def test_an_empty_cut_or_wrong_file_gets_a_clear_error(name, content):
    Path("in").mkdir()
    Path("in", name).write_bytes(content)
    with pytest.raises(ExportError, match=f"in/{name}"):
        convert(f"in/{name}", output="out", fetches="y")


def test_a_checkpoint_with_cut_weights_or_no_graph_gets_a_clear_error():
    trained_estimator()
    (data,) = Path("old").glob("model.ckpt-5.data*")
    data.write_bytes(data.read_bytes()[:9])
    with pytest.raises(ExportError, match="Cannot load"):
        convert("old", output="out", **CUT)
    os.remove("old/model.ckpt-5.meta")
    with pytest.raises(ExportError, match="weights but no graph"):
        convert("old", output="out", **CUT)


def test_neither_a_source_nor_a_version_is_overwritten():
    before = snapshot(doubler())
    with pytest.raises(ConfigError, match="inside the source"):
        convert("model/1", output="model/1")
    assert len({convert("model", output="model").saved_model for _ in range(2)}) == 2
    assert snapshot("model/1") == before
