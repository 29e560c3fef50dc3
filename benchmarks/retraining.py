"""What a retraining call costs, as the job's history and its number of files grow."""

import json
import sys
import tempfile
from pathlib import Path

from benchmarks.inputs import write_csv
from benchmarks.measuring import command, interleaved, print_header, print_row, spread

JOBS = {
    "1 call, 1 file": (1, 1),
    "100,000 calls, 1 file": (100_000, 1),
    "365 calls, 365 files": (365, 365),
}


def call(folder, *more):
    flags = ["--model=wide_deep", "--data=logs/*.csv", "--model_dir=job", "--gate_tolerance=1"]
    arguments = [sys.executable, "-m", "trainer", "retrain", *flags, "--json", *more]
    seconds, _, output = command(arguments, cwd=folder)
    return seconds, json.loads(output)["decision"]


def make_job(folder, calls, files):
    """The history is one real entry, repeated."""
    (folder / "logs").mkdir(parents=True)
    write_csv(folder / "all.csv", 100_000)
    header, *rows = (folder / "all.csv").read_text().splitlines(keepends=True)
    for index in range(files):
        (folder / f"logs/{index}.csv").write_text("".join([header, *rows[index::files]]))
    call(folder)
    history = folder / "job/history.jsonl"
    history.write_bytes(history.read_bytes() * calls)


def measure(folder):
    idle, rested = call(folder)
    with open(folder / "logs/0.csv", "r+") as file:
        file.writelines(file.readlines()[-10:])
    busy, decision = call(folder, "--settle_seconds=0")
    assert (rested, decision) == ("unchanged", "promoted")
    return idle, busy


def main(options):
    with tempfile.TemporaryDirectory() as scratch:
        folders = {name: Path(scratch, str(index)) for index, name in enumerate(JOBS)}
        for name, size in JOBS.items():
            make_job(folders[name], *size)
        results = interleaved(
            {n: lambda f=f: measure(f) for n, f in folders.items()}, options.rounds
        )
    print_header("the job so far", "nothing to do, seconds", "train, gate and publish, seconds")
    for name, pairs in results.items():
        idle, busy = zip(*pairs, strict=True)
        print_row(name, spread(idle, 2), spread(busy, 1))
