"""From the adult CSV files to an evaluated model: `wide_deep` against the canned Estimator."""

import functools
import json
import tempfile
import time
from pathlib import Path

import tensorflow as tf

from benchmarks.measuring import interleaved, print_header, print_row, ratio, spread, timed
from input_fns import Spec
from trainer import run_experiment

COLUMNS = [
    *("age", "workclass", "fnlwgt", "education", "education-num", "marital-status", "occupation"),
    *("relationship", "race", "sex", "capital-gain", "capital-loss", "hours-per-week"),
    *("native-country", "income"),
]
NUMBERS = ["age", "fnlwgt", "education-num", "capital-gain", "capital-loss", "hours-per-week"]
# The same passes over the same batches as wide_deep's defaults take on this data.
EPOCHS, BATCH_SIZE = 5, 256


def clean_copies(real_data, folder):
    """Without the test file's first line and dots, and the spaces and blank lines of both."""
    for name, skipped in (("adult.data", 0), ("adult.test", 1)):
        lines = (real_data / "adult" / name).read_text().splitlines()[skipped:]
        rows = [line.replace(", ", ",").removesuffix(".") for line in lines if line]
        Path(folder, name).write_text("\n".join(rows) + "\n")
    return str(Path(folder, "adult.data")), str(Path(folder, "adult.test"))


def canned(folder, train, test, *, epochs, statistics):
    """It is handed its vocabularies, means and buckets, and exports nothing."""
    columns = tf.feature_column

    def input_fn(path, epochs):
        rows = tf.data.experimental.make_csv_dataset(
            path,
            BATCH_SIZE,
            COLUMNS,
            [0.0 if name in NUMBERS else "" for name in COLUMNS],
            label_name="income",
            header=False,
            num_epochs=epochs,
            shuffle=path == train,
        )
        return rows.map(lambda features, label: (features, tf.equal(label, ">50K")))

    wide, deep = [], []
    for name, feature in statistics.items():
        if name in NUMBERS:
            scale = functools.partial(lambda x, f: (x - f.mean) / f.deviation, f=feature)
            deep.append(columns.numeric_column(name, normalizer_fn=scale))
            wide.append(columns.bucketized_column(columns.numeric_column(name), feature.boundaries))
        else:
            wide.append(columns.categorical_column_with_vocabulary_list(name, feature.vocabulary))
            deep.append(columns.embedding_column(wide[-1], 8))
    optimizers = tf.keras.optimizers.legacy
    estimator = tf.estimator.DNNLinearCombinedClassifier(
        folder,
        linear_feature_columns=wide,
        linear_optimizer=lambda: optimizers.Adam(0.02),
        dnn_feature_columns=deep,
        dnn_optimizer=lambda: optimizers.Adam(0.003),
        dnn_hidden_units=[64, 32],
    )
    estimator.train(lambda: input_fn(train, epochs))
    return estimator.evaluate(lambda: input_fn(test, 1))["auc"], 0


def ours(folder, train, test):
    """This also infers the spec. The record is last written when the evaluation ends."""
    auc = _run(folder, train, test).metrics["auc"]
    return auc, time.time() - Path(folder, "run.json").stat().st_mtime


def _run(folder, train, test):
    return run_experiment(
        model="wide_deep",
        data=train,
        eval_data=test,
        columns=COLUMNS,
        label="income",
        model_dir=folder,
    )


def _features(folder, *files):
    _run(folder, *files)
    return Spec.from_json(json.loads(Path(folder, "run.json").read_text())["spec"]).features


def main(options):
    with tempfile.TemporaryDirectory() as folder:
        files = clean_copies(options.real_data, folder)
        _, statistics = timed(_features, *files)
        sides = {
            "DNNLinearCombinedClassifier": functools.partial(
                canned, epochs=EPOCHS, statistics=statistics
            ),
            "wide_deep": ours,
        }
        results = interleaved(
            {name: functools.partial(timed, side, *files) for name, side in sides.items()},
            options.rounds,
        )
    rows = {
        name: [(total - exporting, auc) for total, (auc, exporting) in rounds]
        for name, rounds in results.items()
    }
    rows["wide_deep, with export and verification"] = [
        (total, auc) for total, (auc, _) in results["wide_deep"]
    ]
    print_header("model", "seconds", "auc", "speed-up")
    peer = [seconds for seconds, _ in rows["DNNLinearCombinedClassifier"]]
    for name, rounds in rows.items():
        times, aucs = zip(*rounds, strict=True)
        print_row(name, spread(times, 2), spread(aucs, 4), ratio(peer, times))
