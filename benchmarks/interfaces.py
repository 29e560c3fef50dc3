"""Each verb and reader on a usual input and on one ten times as large, once."""

import json
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import tensorflow as tf
from PIL import Image

from benchmarks.measuring import command, print_header, print_row
from benchmarks.scale import write_csv

USUAL_ROWS, USUAL_IMAGES = 100_000, 1000
# Times the call itself, as a Python program that has imported TensorFlow would see it.
CALL = """
import importlib, sys, time
from estimator_base.quiet import tensorflow_logging
with tensorflow_logging("error"):
    import model_fns
start = time.perf_counter()
if sys.argv[1] == "load_predictor":
    importlib.import_module("export").load_predictor(sys.argv[2])
else:
    assert not importlib.import_module(sys.argv[1] + ".__main__").main(sys.argv[2:])
print(time.perf_counter() - start)
"""


def write_inputs(folder, scale):
    write_csv(folder / "d.csv", USUAL_ROWS * scale)
    table = pd.read_csv(folder / "d.csv")
    table.to_json(folder / "d.jsonl", orient="records", lines=True)
    table.to_parquet(folder / "d.parquet")
    np.savez(
        folder / "d.npz",
        **{k: v.to_numpy(None if v.dtype.kind in "if" else "U8") for k, v in table.items()},
    )
    lists = {float: "float_list", int: "int64_list", str: "bytes_list"}
    with tf.io.TFRecordWriter(str(folder / "d.tfrecord")) as writer:
        for row in table.to_dict("records"):
            features = {
                k: {lists[type(v)]: {"value": [v.encode() if type(v) is str else v]}}
                for k, v in row.items()
            }
            writer.write(tf.train.Example(features={"feature": features}).SerializeToString())
    random = np.random.default_rng(0)
    for index in range(USUAL_IMAGES * scale):
        (place := folder / f"images/{'ab'[index % 2]}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(random.integers(256, size=(64, 64, 3), dtype="uint8")).save(
            place / f"{index}.jpg"
        )


def calls(folder, scale):
    run, units = f"--model_dir={folder}/csv", f"--params=hidden_units=[{100 * scale},1000]"
    for kind in ("csv", "jsonl", "parquet", "npz", "tfrecord"):
        flags = [f"--data={folder}/d.{kind}", f"--model_dir={folder}/{kind}", "--train_steps=1"]
        yield f"run one step on {kind}", ["trainer", "--model=wide_deep", units, *flags]
    flags = [f"--data={folder}/images", f"--model_dir={folder}/pictures", "--train_steps=1"]
    yield "run one step on images", ["trainer", "--model=image_classifier", *flags]
    yield "evaluate", ["trainer", "evaluate", run]
    yield "export", ["trainer", "export", run]
    yield (
        "report",
        ["trainer", "report", f"{folder}/csv", f"--output={folder}/r.html", "--slice_by=c1"],
    )
    yield "load_predictor", ["load_predictor", f"{folder}/csv"]
    yield (
        "predict",
        [
            "export",
            "predict",
            f"{folder}/csv",
            f"--data={folder}/d.csv",
            f"--output={folder}/p.csv",
        ],
    )
    yield (
        "convert",
        ["export", "convert", f"{folder}/csv/export", f"--output={folder}/converted"],
    )


def main(options):
    cells = {}
    for scale in (1, 10):
        with tempfile.TemporaryDirectory() as folder:
            write_inputs(Path(folder), scale)
            for name, arguments in calls(folder, scale):
                seconds, memory, output = command([sys.executable, "-c", CALL, *arguments])
                inner = json.loads(output.splitlines()[-1])
                cells.setdefault(name, []).extend(
                    [f"{inner:.2f}", f"{seconds:.1f}", f"{memory:,.0f}"]
                )
    titles = ("in Python, s", "command, s", "peak MiB")
    print_header("call", *titles, *(f"10x: {title}" for title in titles))
    for name, row in cells.items():
        print_row(name, *row)
