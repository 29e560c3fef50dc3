"""The whole command on made-up CSV files of growing size: its time and its peak memory."""

import json
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

from benchmarks.measuring import command, print_header, print_row, timed

SIZES = (100_000, 1_000_000, 10_000_000)


def write_csv(path, rows):
    """Six numbers and four categories, sorted by the label, which is the worst order."""
    random = np.random.default_rng(0)
    effects = random.normal(size=1000)
    with path.open("wb") as file:
        for label in (0, 1):
            for _ in range(rows // 100_000):
                x = random.normal(size=(6, 100_000)).round(4)
                ids = random.integers([[3], [20], [200], [1000]], size=(4, 100_000))
                score = 2 * x[0] * x[1] + x[2] + effects[ids[2]] - effects[ids[3]]
                keep = (score + random.logistic(size=100_000) > 0) == label
                columns = {f"x{n}": values[keep] for n, values in enumerate(x)}
                columns |= {
                    f"c{n}": np.char.add("v", v[keep].astype(str)) for n, v in enumerate(ids)
                }
                options = pyarrow.csv.WriteOptions(
                    include_header=not file.tell(), quoting_style="none", quoting_header="none"
                )
                pyarrow.csv.write_csv(
                    pa.table(columns | {"label": np.full(keep.sum(), label)}), file, options
                )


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
