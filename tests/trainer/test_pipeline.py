"""From a user's data to a served model."""

import json
import unicodedata
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

from export import load_predictor
from export.inputs.examples import serialize_examples
from input_fns import DataError
from model_fns import preprocess
from tests.support import python, snapshot, v1, weights
from tests.tables import people
from trainer import ConfigError, evaluate_run, export_run, run_experiment

FRAME = people()
ROW = {"when": ["2024-02-29"], "price": [2900], "city": ["Paris"], "count": [3]}


def run(**settings):
    return run_experiment(**{"model": "wide_deep", "data": FRAME, "model_dir": "run"} | settings)


def own_model(change=lambda features: features, watch=None):
    def model(features, labels, mode, params):
        logits = tf.keras.layers.Dense(2)(preprocess(change(features), params).dense())
        if mode == "infer":
            return tf.estimator.EstimatorSpec(mode, {"logits": logits})
        loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits))
        if watch and mode == "train":
            with tf.control_dependencies(
                [tf.numpy_function(watch, [features["price"], labels], [])]
            ):
                loss = tf.identity(loss)
        train_op = v1.train.AdamOptimizer(0.05).minimize(loss, v1.train.get_global_step())
        metrics = {"accuracy": v1.metrics.accuracy(labels, tf.argmax(logits, 1))}
        return tf.estimator.EstimatorSpec(
            mode, loss=loss, train_op=train_op, eval_metric_ops=metrics
        )

    return model


def test_one_command_takes_a_csv_to_a_model_that_takes_missing_and_new_values():
    FRAME.rename(columns={"label": "bought"}).to_csv("data.csv", index=False)
    done = python(
        "-m", "trainer", "--model=wide_deep", "--data=data.csv", "--label=bought", "--json"
    )
    result = json.loads(done.stdout)
    assert "The spec, from" in done.stderr
    assert result["metrics"]["auc"] > 0.97
    Path("data.csv").unlink()
    predictor = load_predictor(result["saved_model"])
    assert predictor(ROW)["classes"].tolist() == [[b"yes"]]
    sparse = predictor({"when": [""], "price": [2900], "city": ["Oslo"], "count": [None]})
    examples = serialize_examples(
        {"price": np.float32([2900]), "city": np.array(["Lima"], object).astype("S").astype(object)}
    )
    parsed = predictor({"examples": examples}, "example:serving_default")
    np.testing.assert_allclose(parsed["logits"], sparse["logits"], rtol=1e-5)
    assert sparse["classes"].tolist() == [[b"yes"]]


def test_a_key_is_passed_through_and_a_weight_is_used_but_not_demanded():
    is_lie = np.arange(len(FRAME)) % 3 > 0
    flipped = np.where(is_lie, FRAME.label.map({"yes": "no", "no": "yes"}), FRAME.label)
    frame = FRAME.assign(id=[f"r{n}" for n in FRAME.index], label=flipped, trust=5.0 * ~is_lie)
    result = run(data=frame, key="id", weight="trust", exclude="when,count")
    assert result.metrics["accuracy"] > 0.85
    assert list(result.signature.inputs) == ["city", "id", "price"]
    served = load_predictor(result.saved_model)(
        {"city": ["Paris"] * 2, "price": [2900] * 2, "id": ["a", "b"]}
    )
    assert served["id"].tolist() == [b"a", b"b"]
    assert served["logits"][0].tolist() == served["logits"][1].tolist()


def test_a_key_with_the_name_of_a_prediction_is_refused():
    with pytest.raises(ConfigError, match="'classes' has the name of a prediction"):
        run(data=FRAME.assign(classes=range(len(FRAME))), key="classes")


@pytest.mark.parametrize("codes", [30, 12_000], ids=["vocabulary", "hashed"])
def test_codes_that_lost_their_leading_zeros_are_still_known(codes):
    zips = [f"{n:05}" for n in np.arange(3 * max(codes, 200)) % codes]
    frame = pd.DataFrame(
        {"zip": zips, "n": np.arange(len(zips)) % 7.0, "label": [0, 1] * (len(zips) // 2)}
    )
    frame.to_csv("zips.csv", index=False)
    result = run(data="zips.csv", train_steps=20)
    as_text, as_numbers = (
        result.predict(each)["logits"] for each in (frame, pd.read_csv("zips.csv"))
    )
    np.testing.assert_array_equal(as_numbers, as_text)


def test_a_category_is_known_however_its_accents_are_stored():
    result = run(train_steps=20)
    cities = ["Zürich", unicodedata.normalize("NFD", "Zürich"), "Bern"]
    composed, apart, unknown = (result.predict(ROW | {"city": [c]})["logits"] for c in cities)
    assert composed.tolist() == apart.tolist() != unknown.tolist()


def test_a_rare_class_that_training_never_saw_counts_as_missed():
    clean = run(eval_data=FRAME[:99]).metrics["accuracy"]
    result = evaluate_run(
        model_dir="run", eval_data=FRAME[:100].assign(label=[*FRAME.label[:99], "maybe"])
    )
    assert result.metrics["accuracy"] == pytest.approx(clean * 0.99)
    assert "'maybe'" in str(result)


def test_a_run_from_files_is_repeated_evaluated_and_exported_with_its_own_spec():
    FRAME.to_csv("data.csv", index=False)
    first = run(data="data.csv", feature_spec='{"count": "category"}', exclude="when")
    before = snapshot("run")
    assert run_experiment(model_dir="run").saved_model == first.saved_model
    assert snapshot("run") == before
    assert (
        evaluate_run(model_dir="run").metrics
        == export_run(model_dir="run").metrics
        == first.metrics
    )
    people(seed=1).replace("Paris", "Bern").to_csv("data.csv", index=False)
    with pytest.raises(ConfigError, match="the data has changed"):
        run_experiment(model_dir="run")
    with pytest.raises(ConfigError, match="has --exclude="):
        run_experiment(model_dir="run", exclude="city", train_steps=999)
    run_experiment(model_dir="run", train_steps=first.global_step + 5)
    assert "Bern" not in Path("run/run.json").read_text()


def test_a_table_in_memory_is_not_written_into_the_record():
    run(train_steps=5)
    assert str(FRAME.price[0]) not in json.dumps(
        json.loads(Path("run/run.json").read_text())["settings"]
    )
    with pytest.raises(ConfigError, match="table in memory"):
        evaluate_run(model_dir="run")


def test_a_users_model_gets_the_preprocessing_and_the_stored_result_changes_nothing():
    def copied(features):
        return {name: tf.identity(tensor) for name, tensor in features.items()}

    stored = run(model=own_model(), train_steps=150)
    anew = run(model=own_model(copied), model_dir="anew", train_steps=150)
    assert stored.metrics["accuracy"] > 0.85
    assert anew.metrics == pytest.approx(stored.metrics, rel=1e-4)


def test_features_that_a_model_changes_are_preprocessed_as_changed():
    blind = own_model(lambda features: features | {"price": 0 * features["price"]})
    assert run(model=blind, train_steps=150).metrics["accuracy"] < 0.8


@pytest.fixture
def little_memory(monkeypatch):
    monkeypatch.setattr("trainer.inputs.array_pipeline.MAX_BYTES_IN_MEMORY", 0)
    monkeypatch.setattr("trainer.inputs.batching._BYTES_PER_BLOCK", 200)
    monkeypatch.setattr("trainer.inputs.batching._BLOCKS_PER_WINDOW", 100)
    monkeypatch.setattr("input_fns.arrays.MAX_BYTES_BEFORE_SPILLING", 1)
    monkeypatch.setattr("input_fns.table.MAX_ROWS_PER_CHUNK", 300)


def test_data_on_disk_gives_each_row_once_an_epoch_well_mixed_though_sorted_by_label(little_memory):
    frame, batches = people(2000).sort_values("label"), []
    model = own_model(
        watch=lambda prices, labels: batches.append((prices.copy(), labels.copy())) or []
    )
    run(model=model, data=frame, eval_data=frame[:50], epochs=2, batch_size=125)
    prices = np.reshape([prices for prices, _ in batches], (2, 2000))
    assert all(sorted(epoch) == sorted(frame.price.astype("float32")) for epoch in prices)
    assert prices[0].tolist() != prices[1].tolist()
    share = (frame.label == "yes").mean()
    assert all(abs(labels.mean() - share) < 0.25 for _, labels in batches)


def test_data_on_disk_resumes_exactly_and_evaluates_as_in_memory(little_memory, monkeypatch):
    settings = {"params": "decay=false", "eval_data": FRAME}
    whole = run(**settings, model_dir="whole", train_steps=40)
    run(**settings, train_steps=17)
    run(**settings, train_steps=40)
    assert weights("run") == weights("whole")
    monkeypatch.setattr("trainer.inputs.array_pipeline.MAX_BYTES_IN_MEMORY", 2**30)
    assert evaluate_run(model_dir="run", eval_data=FRAME).metrics == pytest.approx(whole.metrics)


@pytest.mark.parametrize("model", ["text_classifier", "image_classifier", "seq2seq"])
def test_a_model_that_does_not_fit_the_data_says_so(model):
    with pytest.raises(DataError, match=f"{model} .*--feature_spec"):
        run(model=model)


def test_rare_categories_are_not_memorised():
    random = np.random.default_rng(0)

    def noisy(rows):
        x = random.normal(size=rows)
        customers = [f"c{n}" for n in random.integers(3000, size=rows)]
        return {"x": x, "customer": customers, "label": x + random.logistic(size=rows) / 2 > 0}

    settings = {"data": noisy(6000), "eval_data": noisy(3000)}
    without = run(**settings, exclude="customer", model_dir="without").metrics
    assert run(**settings).metrics["loss"] < 1.1 * without["loss"]


def test_a_param_stands_for_the_data_flag_of_its_name():
    settings = {"model": "wide_deep", "data": FRAME, "train_steps": 2, "model_dir": "run"}
    run_experiment(**settings, params="label=city")
    assert json.loads(Path("run/run.json").read_text())["spec"]["label_name"] == "city"


@pytest.mark.parametrize("folder", ["runs/a", "runs/000001"])
@pytest.mark.parametrize("job", ['{"name": "nightly"}', "{"])
def test_a_run_opens_beside_a_foreign_or_damaged_job_file(folder, job):
    FRAME.to_csv("rows.csv", index=False)
    result = run_experiment(model="wide_deep", data="rows.csv", train_steps=2, model_dir=folder)
    Path("job.json").write_text(job)
    stored = json.loads(Path(folder, "run.json").read_text())
    del stored["spec"]["split_by"]  # Only a spec without it has a reason to look at job.json.
    Path(folder, "run.json").write_text(json.dumps(stored))
    assert evaluate_run(model_dir=folder).metrics == result.metrics
