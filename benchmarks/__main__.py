import argparse
import importlib
import os
import platform
from pathlib import Path

from estimator_base import enable_estimator
from estimator_base.quiet import tensorflow_logging

BENCHMARKS = ["steps", "tables", "scale", "predictions", "retraining", "serving"]

parser = argparse.ArgumentParser(prog="python -m benchmarks")
parser.add_argument("names", nargs="*", help=f"any of {', '.join(BENCHMARKS)}; all by default")
parser.add_argument("--fashion_mnist", type=Path, default="/usr/share/datasets/fashion-mnist")
parser.add_argument(
    "--real_data",
    type=Path,
    default=os.environ.get("ESTIMATOR_TRAINER_TEST_DATA", "."),
    help="a folder that holds adult/adult.data and adult/adult.test",
)
parser.add_argument("--rounds", type=int, default=5)
options = parser.parse_args()

print(f"{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}")
with tensorflow_logging("error"):
    enable_estimator()
    for name in options.names or BENCHMARKS:
        print(f"\n## {name}\n")
        importlib.import_module(f"benchmarks.{name}").main(options)
