"""Predicting from an export: one row at a time, and a CSV file of a million."""

import csv
import functools
import tempfile
import timeit
from pathlib import Path

import numpy as np
import tensorflow as tf

from benchmarks.inputs import write_csv
from benchmarks.measuring import interleaved, print_header, print_row, ratio, spread, timed
from export import load_predictor, predict
from export.store import find_saved_model
from model_fns.registry import MODELS
from trainer import run_experiment

ROWS = 1_000_000


def report(title, sides, rounds, digits):
    slow, fast = interleaved(sides, rounds).values()
    print_row(title, spread(slow, digits), spread(fast, digits), ratio(slow, fast))


def one_row(folder, rounds):
    _, result = timed(lambda _: run_experiment(model="mnist_softmax", model_dir=folder))
    row = np.zeros((1, 784), "float32")
    loaded, predictor = tf.saved_model.load(result.saved_model), load_predictor(result.saved_model)
    signature, tensor = loaded.signatures["serving_default"], tf.constant(row)
    calls = {
        "peer": lambda: signature(input_image=tensor),
        "ours": lambda: predictor({"input_image": row}),
    }

    def microseconds(call):
        call()
        return timeit.timeit(call, number=2000) / 2000 * 1e6

    sides = {name: functools.partial(microseconds, call) for name, call in calls.items()}
    report("one row, µs: a `tf.saved_model.load` signature", sides, rounds, 1)


def estimator_predict(folder, result, data):
    """The same model_fn and checkpoint, on large batches, into the same columns."""
    plugin, spec = MODELS.find("wide_deep"), find_saved_model(result.saved_model).spec
    params = {**plugin.params, "seed": 0, "train_steps": result.global_step, "spec": spec}
    estimator = tf.estimator.Estimator(plugin.function, result.model_dir, params=params)

    def rows():
        return tf.data.experimental.make_csv_dataset(
            str(data), 4096, select_columns=list(spec.features), num_epochs=1, shuffle=False
        )

    with Path(folder, "out.csv").open("w", newline="") as file:
        writer = csv.writer(file)
        for row in estimator.predict(rows):
            ids, name = row["class_ids"][0], row["classes"][0].decode()
            writer.writerow([ids, name, *row["logits"], *row["probabilities"]])


def whole_file(folder, rounds):
    small, data = Path(folder, "small.csv"), Path(folder, "data.csv")
    write_csv(small, 100_000)
    write_csv(data, ROWS)
    _, result = timed(
        lambda _: run_experiment(model="wide_deep", data=small, model_dir=f"{folder}/run")
    )

    def ours(folder):
        predict(result.saved_model, data=data, output=f"{folder}/out.csv")

    sides = {
        "peer": lambda: timed(estimator_predict, result, data)[0],
        "ours": lambda: timed(ours)[0],
    }
    report("a million CSV rows, seconds: `Estimator.predict`", sides, rounds, 2)


def main(options):
    print_header("task and peer", "peer", "ours", "speed-up")
    for benchmark in (one_row, whole_file):
        with tempfile.TemporaryDirectory() as folder:
            benchmark(folder, options.rounds)
