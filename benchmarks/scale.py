"""The whole command on made-up CSV files of growing size: its time and its peak memory."""

import json
import sys
import tempfile
from pathlib import Path

from benchmarks.inputs import write_csv
from benchmarks.measuring import command, print_header, print_row, timed

SIZES = (100_000, 1_000_000, 10_000_000)


def train(folder, data):
    flags = ["--model=wide_deep", f"--data={data}", f"--model_dir={folder}", "--json"]
    _, memory, output = command([sys.executable, "-m", "trainer", *flags])
    return json.loads(output)["metrics"]["auc"], memory


def main(options):
    print_header("rows, about", "file, MB", "seconds", "peak memory, MiB", "auc")
    for rows in SIZES:
        with tempfile.TemporaryDirectory() as folder:
            data = Path(folder, "data.csv")
            write_csv(data, rows)
            seconds, (auc, memory) = timed(train, data)
            size = data.stat().st_size / 1e6
        print_row(f"{rows:,}", f"{size:.0f}", f"{seconds:.1f}", f"{memory:,.0f}", f"{auc:.3f}")
