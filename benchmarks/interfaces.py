"""Each verb and reader, from the shell and from Python, on a usual input and on ten times that."""

import json
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from benchmarks.inputs import write_each_format
from benchmarks.measuring import command, peak_memory, print_header, print_row
from benchmarks.serving import running
from trainer import run_experiment

ROWS, IMAGES, UNITS = 100_000, 1000, 1000
VERBS = {"run_experiment": "run", "evaluate_run": "evaluate", "export_run": "export"}
# As a program that has already imported TensorFlow would see it.
IN_PYTHON = """
import importlib, json, sys, time
import model_fns

package, function, positional, keywords = json.loads(sys.argv[1])
start = time.perf_counter()
getattr(importlib.import_module(package), function)(*positional, **keywords)
print(time.perf_counter() - start)
"""


class Call(NamedTuple):
    package: str
    function: str
    positional: list[str]
    keywords: dict[str, object]

    def in_python(self, folder):
        _, memory, output = command([sys.executable, "-c", IN_PYTHON, json.dumps(self)], folder)
        return float(output.splitlines()[-1]), memory

    def from_the_shell(self, folder):
        flags = (f"--{name}={value}" for name, value in self.keywords.items())
        words = [self.package, VERBS.get(self.function, self.function), *self.positional, *flags]
        return command([sys.executable, "-m", *words], folder)[:2]


def calls(folder):
    """Either the rows or the weights grow, never both."""
    rows, weights = f"{folder}/rows", f"{folder}/weights/export"
    for kind in ("csv", "jsonl", "parquet", "npz", "tfrecord", "images"):
        model, data = ("image_classifier", kind) if kind == "images" else ("wide_deep", f"d.{kind}")
        settings = {"model": model, "data": f"{folder}/{data}", "train_steps": 1}
        yield f"run one step on {kind}", Call("trainer", "run_experiment", [], settings)
    yield "evaluate", Call("trainer", "evaluate_run", [], {"model_dir": rows})
    yield "export", Call("trainer", "export_run", [], {"model_dir": rows})
    yield "report", Call("trainer", "report", [rows], {"slice_by": "c1"})
    to_a_file = {"data": f"{folder}/d.csv", "output": "predictions.csv"}
    yield "predict", Call("export", "predict", [rows], to_a_file)
    yield "convert", Call("export", "convert", [weights], {"output": "converted"})
    yield "load_predictor", Call("export", "load_predictor", [weights], {})


def prepare(folder, scale):
    write_each_format(folder, ROWS * scale, IMAGES * scale)
    usual = {"model": "wide_deep", "data": folder / "d.csv", "train_steps": 1}
    run_experiment(**usual, model_dir=folder / "rows")
    layers = {"hidden_units": [UNITS * scale, 1000]}
    run_experiment(**usual, model_dir=folder / "weights", params=layers, eval_steps=1)


def cells_of(call):
    with tempfile.TemporaryDirectory() as one, tempfile.TemporaryDirectory() as other:
        seconds, memory = call.in_python(one)
        if call.function == "load_predictor":
            return f"{seconds:.2f}", "", f"{memory:,.0f}"
        whole, memory = call.from_the_shell(other)
        return f"{seconds:.2f}", f"{whole:.1f}", f"{memory:,.0f}"


def cells_of_serve(model):
    start = time.perf_counter()
    words = ["-m", "export", "serve", model, "--rest_api_port={0}", "--port={1}"]
    with running(words) as server:
        return "", f"{time.perf_counter() - start:.1f}", f"{peak_memory(server.pid):,.0f}"


def main(options):
    rows = {}
    for scale in (1, 10):
        with tempfile.TemporaryDirectory() as folder:
            prepare(Path(folder), scale)
            for name, call in calls(folder):
                rows.setdefault(name, []).extend(cells_of(call))
            rows.setdefault("serve, until it listens", []).extend(
                cells_of_serve(f"{folder}/weights/export")
            )
    titles = ("in Python, s", "command, s", "peak MiB")
    print_header("call", *titles, *(f"10x: {title}" for title in titles))
    for name, cells in rows.items():
        print_row(name, *cells)
