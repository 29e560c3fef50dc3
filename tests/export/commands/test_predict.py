import csv
import json
import os
import threading
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

from export import load_predictor, predict
from export.__main__ import main
from input_fns import DataError
from tests.foreign import doubler, graph_session, placeholder, save
from tests.tables import people, shades
from trainer import ConfigError, run_experiment

FRAME = people().assign(id=lambda frame: [f"r{n}" for n in frame.index])
FRAME.loc[3, ["price", "city", "when"]] = None


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    return run_experiment(model="wide_deep", data=FRAME, key="id", model_dir=folder).saved_model


def lines(path):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


def test_every_input_and_output_format_and_signature_gives_the_same_rows_in_order(
    model, monkeypatch
):
    monkeypatch.setattr("input_fns.table.MAX_ROWS_PER_CHUNK", 150)
    expected = load_predictor(model)(FRAME)["probabilities"]
    FRAME[FRAME.columns[::-1]].to_csv("in.csv", index=False)
    FRAME.to_parquet("in.parquet")
    FRAME.to_json("in.jsonl", orient="records", lines=True)
    assert main(["predict", model, "--data=in.csv", "--output=a.csv", "--batch_size=64"]) == 0
    predict(model, data="in.parquet", output="b.jsonl", signature="example:serving_default")
    predict(model, data="in.jsonl", output="c.parquet", key="label")
    table = pd.read_csv("a.csv")
    nested = [pd.DataFrame(lines("b.jsonl")), pd.read_parquet("c.parquet")]
    for got in (
        table[["probabilities_0", "probabilities_1"]],
        *(np.stack(t.probabilities) for t in nested),
    ):
        np.testing.assert_allclose(got, expected, atol=1e-5)
    assert all(list(each.id) == list(FRAME.id) for each in (table, *nested))
    assert (table.classes == nested[1].label).mean() > 0.9


def test_text_stays_text_in_a_spreadsheet(model):
    ids = ["=1+1", "@x", "-2+3", "-5", "a,b"]
    predict(model, data=FRAME[:5].assign(id=ids), output="out.csv")
    with open("out.csv") as file:
        assert [row["id"] for row in csv.DictReader(file)] == ["'=1+1", "'@x", "'-2+3", "-5", "a,b"]


def test_a_folder_of_images_gives_each_files_name():
    result = run_experiment(model="image_classifier", data=shades(), train_steps=40)
    for signature in ("serving_default", "image:serving_default", "classification"):
        predict(
            result.saved_model,
            data="shades",
            output="out.jsonl",
            signature=signature,
            overwrite=True,
        )
        rows = lines("out.jsonl")
        assert len(rows) == 60
        for row in rows:
            best = row["classes"][np.argmax(row["scores"])] if "scores" in row else row["classes"]
            assert Path(row["file"]).parent.name == best


def test_examples_are_built_with_the_types_that_the_graphs_parser_expects():
    parsers = {
        "whole": tf.io.FixedLenFeature([], tf.float32),
        "count": tf.io.FixedLenFeature([], tf.int64, -7),
        "code": tf.io.FixedLenFeature([], tf.string, "none"),
        "absent": tf.io.FixedLenFeature([], tf.float32, 9.0),
        "tags": tf.io.VarLenFeature(tf.string),
    }
    with graph_session() as session:
        examples = placeholder([None], tf.string)
        parsed = tf.io.parse_example(examples, parsers)
        parsed["tags"] = tf.RaggedTensor.from_sparse(parsed["tags"]).row_lengths()
        save(session, {"examples": examples}, parsed)
    Path("in.jsonl").write_text(
        '{"whole": 1, "count": 2.0, "code": 7, "tags": ["a", "b"]}\n{"whole": 2}'
    )
    predict("model", data="in.jsonl", output="out.jsonl")
    assert lines("out.jsonl") == [
        {"absent": 9, "code": "7", "count": 2, "tags": 2, "whole": 1},
        {"absent": 9, "code": "none", "count": -7, "tags": 0, "whole": 2},
    ]


def test_a_lone_input_takes_all_the_columns_and_a_fixed_batch_is_filled_up():
    with graph_session() as session:
        x = placeholder([2, 2])
        save(session, {"x": x}, {"y": tf.reshape(x, [2, 2]) * 2})
    Path("in.csv").write_text("a,b\n1,2\n3,4\n5,6\n")
    predict("model", data="in.csv", output="out.jsonl")
    assert [row["y"] for row in lines("out.jsonl")] == [[2, 4], [6, 8], [10, 12]]


def test_a_bad_row_is_named_and_leaves_no_output(model, monkeypatch):
    monkeypatch.setattr("input_fns.table.MAX_ROWS_PER_CHUNK", 100)
    FRAME.assign(price=[*FRAME.price[:-1], "high"]).to_csv("in.csv", index=False)
    with pytest.raises(DataError, match="line 401, column 'price'"):
        predict(model, data="in.csv", output="out.csv")
    with pytest.raises(DataError, match="no column 'city'"):
        predict(model, data=FRAME.drop(columns="city"), output="out.csv")
    assert os.listdir() == ["in.csv"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"output": "in.csv", "overwrite": True}, "among the --data"),
        ({"output": "model/1/out.csv"}, "inside the model"),
        ({"output": "old.csv"}, "--overwrite"),
        ({"output": "out.xlsx"}, "ends in .csv"),
    ],
)
def test_nothing_is_overwritten(settings, message):
    for name in ("in.csv", "old.csv"):
        Path(name).write_text("a,b\n1,2\n")
    with pytest.raises(ConfigError, match=message):
        predict(doubler(), data="in.csv", **settings)


def test_a_predictor_takes_typed_frames_and_gives_any_inner_tensor(model):
    predictor = load_predictor(model)
    typed = FRAME.assign(when=pd.to_datetime(FRAME.when)).convert_dtypes()
    np.testing.assert_allclose(predictor(typed)["logits"], predictor(FRAME)["logits"], atol=1e-6)
    inner = predictor(FRAME, fetch=["logits", "preprocess/concat:0"])
    assert list(inner) == ["logits", "preprocess/concat:0"]
    assert predictor(FRAME, fetch="id:0")["id:0"][0] == "r0"


def test_threads_can_share_a_predictor():
    predictor, wrong = load_predictor(doubler()), []

    def work(number):
        for rows in range(1, 300):
            x = np.full((rows % 7 + 1, 2), number)
            wrong.extend([number] * (not np.array_equal(predictor({"x": x})["y"], 2 * x)))

    threads = [threading.Thread(target=work, args=[number]) for number in range(8)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert wrong == []


def test_a_key_is_never_replaced_by_an_output(model):
    with pytest.raises(DataError, match="name of an output"):
        predict(model, data=FRAME.assign(classes="mine"), output="out.csv", key="classes")
