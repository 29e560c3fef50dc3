"""With one step that learns nothing, a warm-started model must predict as its source does."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

from export import load_predictor
from model_fns import ModelError, preprocess, register_estimator
from tests.support import line, plane, points, regress, run, snapshot, v1, weights
from tests.tables import messages, people, reversals, shades
from trainer import ConfigError, run_experiment
from trainer.warm_start import NothingToLoad

CITIES = ["Zürich", "New York, NY", "Paris"]
ROWS = {
    "when": ["2024-02-29", "2023-07-01", "2024-06-11"],
    "price": [2900.0, 20.0, 1200.0],
    "city": CITIES,
    "count": [3, 40, 20],
}


def pair(model, before, after, old_spec=None, new_spec=None, steps=30, source="old", **params):
    def train(**settings):
        return run_experiment(model=model, **settings)

    old = train(
        data=before, feature_spec=old_spec, model_dir="old", train_steps=steps, params=params
    )
    still = params | {"learning_rate": 1e-12}
    new = train(
        data=after,
        feature_spec=new_spec,
        model_dir="new",
        train_steps=1,
        params=still,
        warm_start=source,
    )
    return old, new


def predict(result, rows, output):
    with load_predictor(result.saved_model) as predictor:
        return predictor(rows)[output]


def report(result):
    return next(note for note in result.notes if note.startswith("Warm start"))


def logits(result, rows, classes):
    """Of the given classes, against the first of them."""
    record = json.loads(Path(result.model_dir, "run.json").read_text())
    values = predict(result, rows, "logits")
    if values.shape[1] == 1:
        values = np.hstack([0 * values, values])
    values = values[:, [record["spec"]["label"]["vocabulary"].index(name) for name in classes]]
    return values - values[:, :1]


def grown():
    """A new city and class that come first, other statistics, missing prices and a new column."""
    more = people(700, seed=1).assign(city="Aarau", label="maybe")
    more["price"] = (more["price"] * 2).where(more.index % 9 > 0)
    frame = pd.concat([people(), more], ignore_index=True)
    frame.insert(0, "shop", np.resize(["a", "b", "c"], len(frame)))
    return frame


# The old boundaries are among the new, so every value still has a bucket like its old one.
OLD_CUTS = {"price": {"boundaries": [1000, 2000]}, "count": {"boundaries": [10, 30]}}
NEW_CUTS = {"price": {"boundaries": [500, 1000, 2000, 2500]}, "count": {"boundaries": [10, 30]}}


def plain(features, labels, mode, params):
    x = preprocess(features, params).dense()
    x = tf.keras.layers.Dense(3, name="hidden")(x)  # As wide as there are classes, by chance.
    x = tf.keras.layers.BatchNormalization(name="norm", momentum=0.5)(x, training=False)
    scores = tf.keras.layers.Dense(params["spec"].label.classes, name="last")(x)
    if mode == "infer":
        return tf.estimator.EstimatorSpec(mode, {"logits": scores})
    loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels, scores))
    optimizer = v1.train.AdamOptimizer(params.get("learning_rate", 0.05))
    train_op = optimizer.minimize(loss, v1.train.get_global_step())
    return tf.estimator.EstimatorSpec(mode, loss=loss, train_op=train_op)


@pytest.mark.parametrize("model", ["wide_deep", "linear_classifier", "canned_classifier", plain])
def test_weights_follow_categories_buckets_columns_and_classes(model):
    old, new = pair(model, people(), grown(), OLD_CUTS, NEW_CUTS)
    expected = logits(old, ROWS, ["no", "yes"])
    found = logits(new, ROWS | {"shop": ["a", "b", "c"]}, ["no", "yes"])
    assert "Not loaded" not in report(new)
    assert "classes: 2 kept, 1 new, 0 dropped" in report(new)
    np.testing.assert_allclose(found, expected, atol=1e-4)
    assert new.global_step == 1


@pytest.mark.parametrize("model", ["wide_deep", "linear_regression"])
def test_a_regression_keeps_its_units(model):
    before = people().assign(label=lambda frame: frame["price"] * 0.37 + frame["count"])
    after = grown().assign(label=lambda frame: frame["count"] * 99.5 + 5000)
    old, new = pair(model, before, after, OLD_CUTS, NEW_CUTS, source="old/export")
    rows = ROWS | {"price": [2900.0, None, 1200.0]} if model != "wide_deep" else ROWS
    found = predict(new, rows | {"shop": ["a", "b", "c"]}, "predictions")
    np.testing.assert_allclose(found, predict(old, rows, "predictions"), atol=0.05)


def test_hashed_text_moves_with_its_range():
    after = messages().assign(label=lambda frame: frame["label"].where(frame.index % 5 > 0, "a"))
    after.insert(0, "shop", np.resize(["a", "b", "c"], len(after)))
    old, new = pair("text_classifier", messages(), after)
    rows = {"text": ["it is GOOD", "so very BAD !"]}
    found = logits(new, rows | {"shop": ["a", "b"]}, ["bad", "good"])
    np.testing.assert_allclose(found, logits(old, rows, ["bad", "good"]), atol=1e-4)


def test_seq2seq_follows_both_vocabularies():
    more = pd.DataFrame({"word": ["00é0", "é0éc"] * 200, "label": ["0é00", "cé0é"] * 200})
    text = {"word": "text"}
    after = pd.concat([more, reversals()])
    old, new = pair("seq2seq", reversals(), after, text, text, 150, units=32, embedding_size=8)
    rows = {"word": ["abc", "éa", "cab", "b"]}
    assert len(set(expected := predict(old, rows, "text").tolist())) > 2
    assert predict(new, rows, "text").tolist() == expected
    assert "1 new, 0 dropped" in report(new)
    assert "Not loaded" not in report(new)


def with_own_table(column):
    def model(features, labels, mode, params):
        x = v1.feature_column.input_layer({"city": features["city"]}, [column()])
        y = tf.keras.layers.Dense(1, name="last")(x)[:, 0]
        labels = labels if labels is None else tf.cast(labels, tf.float32)
        return regress(y, labels, mode, rate=params["rate"])

    return model


@pytest.mark.parametrize(
    ("form", "source", "omission"),
    [
        ("list", "old", None),
        ("file", "old/export", None),
        ("file", "old", "cannot be read"),
        ("one-hot", "old", "last/kernel (its ids have changed"),
    ],
)
def test_a_plugins_own_table_is_followed_or_left_out(form, source, omission):
    columns = tf.feature_column

    def train(cities, **settings):
        def column():
            if form == "file":
                ids = columns.categorical_column_with_vocabulary_file("city", "cities.txt")
            else:
                ids = columns.categorical_column_with_vocabulary_list("city", cities)
            if form == "one-hot":
                return columns.indicator_column(ids)
            return columns.embedding_column(ids, 4)

        Path("cities.txt").write_text("\n".join(cities), encoding="utf-8")
        return run_experiment(model=with_own_table(column), data=people(), **settings)

    old = train(CITIES, model_dir="old", train_steps=20, params={"rate": 0.1})
    cities = CITIES[::-1] if omission else ["Aarau", *CITIES[::-1]]
    new = train(cities, model_dir="new", train_steps=1, params={"rate": 0.0}, warm_start=source)
    if omission:
        assert omission in report(new).partition("Not loaded")[2]
    else:
        assert "3 kept, 1 new, 0 dropped" in report(new)
        rows = {"city": CITIES}
        np.testing.assert_allclose(predict(new, rows, "y"), predict(old, rows, "y"), atol=1e-6)


def test_each_kind_of_source_gives_its_weights_and_is_left_alone():
    old = run(model_dir="old", checkpoint_every=10)
    estimator = tf.estimator.Estimator(line, "plain", params={"batch_size": 50})
    estimator.train(points, steps=3)
    before = snapshot("old"), snapshot("plain")
    sources = {"old": "old", "old/export": "old", old.saved_model: "old", "plain": "plain"}
    sources |= {each: each for each in ("old/model.ckpt-10", "plain/model.ckpt-3")}
    for index, (source, same) in enumerate(sources.items()):
        new = run(model_dir=f"new{index}", warm_start=source, train_steps=1, params={"rate": 0.0})
        assert weights(new.model_dir)["w"] == weights(same)["w"]
        assert "Loaded whole: w, b." in report(new)
        assert ("no spec" in report(new)) == source.startswith("plain")
    assert (snapshot("old"), snapshot("plain")) == before


def test_a_run_with_a_checkpoint_no_longer_needs_its_source():
    run(model_dir="old")
    run(model_dir="unbroken", warm_start="old", train_steps=8)
    run(warm_start="old", train_steps=4)
    shutil.rmtree("old")
    before = snapshot("run")
    run(warm_start="old", train_steps=4)
    assert snapshot("run") == before
    run(train_steps=8)
    assert weights("run") == weights("unbroken")
    settings = json.loads(Path("run/run.json").read_text())["settings"]
    assert settings["warm_start"] == str(Path("old").absolute())


def test_a_source_with_nothing_to_load_is_refused_before_anything_is_written():
    def other(features, labels, mode):
        return regress(tf.keras.layers.Dense(1, name="d")(features["x"])[:, 0], labels, mode)

    run(model_dir="old", freeze=True)
    with pytest.raises(NothingToLoad, match="frozen"):
        run(warm_start="old/export")
    with pytest.raises(NothingToLoad, match=r"d/kernel, d/bias \(not in the source\)"):
        run(model=other, warm_start="old")
    with pytest.raises(ConfigError, match="no folder or checkpoint"):
        run(warm_start="nowhere")
    assert not Path("run").exists()


def test_two_classes_that_swap_turn_the_one_logit_round():
    swapped = {"label": {"vocabulary": ["yes", "no"]}}
    old, new = pair("canned_classifier", people(), people(), new_spec=swapped)
    expected = -predict(old, ROWS, "logits")
    np.testing.assert_allclose(predict(new, ROWS, "logits"), expected, atol=1e-5)


def test_other_hash_buckets_and_layer_sizes_are_not_loaded():
    settings = {"model": "wide_deep", "data": people(), "train_steps": 1}
    run_experiment(model_dir="old", feature_spec={"city": {"hash_buckets": 8}}, **settings)
    new = run_experiment(
        warm_start="old",
        feature_spec={"city": {"hash_buckets": 9}},
        params={"hidden_units": [64, 5]},
        **settings,
    )
    assert "9 new, 8 dropped" in report(new)
    assert "hidden_1/kernel (it is [64, 32] there and [64, 5] here)" in report(new)


def test_an_image_model_is_loaded_whole():
    folder = shades()
    _, new = pair("image_classifier", folder, folder, steps=2)
    assert "Loaded whole: conv_0/kernel" in report(new)
    assert "Not loaded" not in report(new)


@pytest.mark.parametrize("kind", ["DNNClassifier", "LinearClassifier"])
def test_a_canned_estimator_on_feature_columns_follows_its_vocabulary(kind):
    cities = list(CITIES)

    @register_estimator("columns", label="category", params={"rate": 0.1})
    def factory(config, params):
        columns = tf.feature_column
        city = columns.categorical_column_with_vocabulary_list("city", cities, num_oov_buckets=2)
        hidden = [[4]] if kind == "DNNClassifier" else []
        return getattr(tf.estimator, kind)(
            *hidden,
            [columns.embedding_column(city, 3) if hidden else city],
            optimizer=lambda: tf.keras.optimizers.legacy.SGD(params["rate"]),
            config=config,
        )

    settings = {"model": "columns", "data": people()}
    old = run_experiment(model_dir="old", train_steps=20, **settings)
    cities[:] = ["Aarau", *CITIES[::-1]]
    new = run_experiment(warm_start="old", train_steps=1, params={"rate": 0.0}, **settings)
    assert "5 kept, 1 new, 0 dropped" in report(new)
    rows = {"city": [*CITIES, "Oslo"]}
    np.testing.assert_allclose(predict(new, rows, "logits"), predict(old, rows, "logits"), 1e-5)


def test_statistics_are_loaded_but_not_slots_and_averages_start_from_the_loaded_weights():
    def model(features, labels, mode, params):
        norm = tf.keras.layers.BatchNormalization(name="norm", momentum=params["momentum"])
        y = plane(norm(features["x"], training=mode == "train"))
        if mode != "train":
            return regress(y, labels, mode)
        loss = tf.reduce_mean(tf.square(y - labels))
        optimizer = v1.train.AdamOptimizer(params["rate"])
        average = tf.train.ExponentialMovingAverage(0.9).apply(v1.trainable_variables())
        step = optimizer.minimize(loss, v1.train.get_global_step())
        train_op = tf.group(step, average, norm.updates)
        return tf.estimator.EstimatorSpec(mode, loss=loss, train_op=train_op)

    run(model=model, model_dir="old", params={"rate": 0.1, "momentum": 0.5})
    run(model=model, warm_start="old", train_steps=1, params={"rate": 0.0, "momentum": 1.0})
    old, new = weights("old"), weights("run")
    assert new["norm/moving_mean"] == old["norm/moving_mean"] != bytes(12)
    assert new["w/ExponentialMovingAverage"] == old["w"]
    assert np.frombuffer(new["beta1_power"], "float32") == pytest.approx(0.9**2)


def test_a_run_that_ends_before_its_first_checkpoint_starts_warm_again():
    faults = [RuntimeError("cut off")]

    class Cut(tf.estimator.SessionRunHook):
        def after_run(self, context, values):
            if faults:
                raise faults.pop()

    def model(features, labels, mode):
        return regress(plane(features["x"]), labels, mode, training_hooks=[Cut()])

    run(model_dir="old")
    Path("run").mkdir()
    with pytest.raises(ModelError, match="cut off"):
        run(model=model, warm_start="old", train_steps=4)
    run(model=model, warm_start="old", train_steps=4)
    run(model_dir="unbroken", warm_start="old", train_steps=4)
    assert weights("run") == weights("unbroken")
