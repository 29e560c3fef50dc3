"""Thirty days of a job on slices of UCI Adult, in real processes, watched by a client."""

import concurrent.futures
import contextlib
import os
import signal
import threading
from functools import partial

import pandas as pd
import pytest

from benchmarks.tables import COLUMNS
from export import load_predictor
from export.store import find_saved_model
from tests.jobs import deliver, history, shuffled, versions
from tests.processes import Fault, Trainer

ROWS_A_DAY = 1080
NEW_CATEGORY, SHUFFLED, COLUMN_MISSING, EMPTY_FILE = 5, 9, 13, 17
NO_DATA = (6, 7, 14, 20, 21, 27, 28)
KILLS = {
    3: ("checkpoint.save", 2),
    11: ("export.verify", 1),
    19: ("job.decide", 1),
    24: ("job.clean_up", 1),
}
FLAGS = [
    *("retrain", "--model=wide_deep", "--data=logs/*.csv", "--label=income", "--gate=auc"),
    *("--model_dir=job", "--export_dir=serving", "--keep_versions=3", "--keep_runs=2"),
    "--checkpoint_every=30",
]


@contextlib.contextmanager
def client(row):
    """Loads each version as it appears. One that it finds is whole until it is gone."""
    done, loaded = threading.Event(), set()

    def watch():
        while not done.wait(0.01):
            for version in set(versions()) - loaded:
                with load_predictor(version) as predictor:
                    assert predictor(row)["probabilities"].shape == (1, 2)
                loaded.add(version)

    with concurrent.futures.ThreadPoolExecutor() as pool:
        watching = pool.submit(watch)
        try:
            yield loaded
        finally:
            done.set()
        watching.result()


def delivery(day, table):
    if day >= NEW_CATEGORY:
        table = table.assign(workclass=table.workclass.mask(table.age % 9 == 0, "Gig"))
    spoiled = {
        SHUFFLED: shuffled(table, "income"),
        COLUMN_MISSING: table.drop(columns="occupation"),
        EMPTY_FILE: table[:0],
    }
    return spoiled.get(day, table)


def expected_decision(day, entry, window):
    if day in NO_DATA or (day == EMPTY_FILE and not window):
        return "unchanged"
    if day in (COLUMN_MISSING, EMPTY_FILE):
        return "failed"
    scores = entry["scores"]
    is_no_worse = scores["candidate"] >= scores.get("served", 0) - 1e-6
    if day == SHUFFLED or not is_no_worse:
        return "refused"
    if any("clearly worse on the kept" in reason for reason in entry["reasons"]):
        assert scores["candidate_on_kept_rows"] < scores["served_on_kept_rows"]
        return "refused"
    return "promoted"


@pytest.mark.parametrize("window", [[], ["--window=1"]], ids=["all files", "window of one"])
@pytest.mark.long
def test_thirty_days(real_data, window):
    adult = pd.read_csv(real_data / "adult/adult.data", names=COLUMNS, skipinitialspace=True)
    decisions, notes = {}, {}
    with client(adult[:1]) as loaded:
        for day in range(30):
            if day not in NO_DATA:
                file = deliver(day, delivery(day, adult[day * ROWS_A_DAY :][:ROWS_A_DAY]))
            before, calls = versions()[-1:], len(history())
            if day in KILLS:
                fault = Fault(partial(signal.raise_signal, signal.SIGKILL), *KILLS[day])
                Trainer(*FLAGS, *window, fault=fault).ends_with(-signal.SIGKILL)
            code = Trainer(*FLAGS, *window).wait()

            entries = history()[calls:]
            assert len(entries) == 1 + (day in KILLS)
            entry = next(
                (
                    each
                    for each in entries
                    if each.get("scores") and each["decision"] != "interrupted"
                ),
                entries[-1],
            )
            decisions[day], notes[day] = entry["decision"], " ".join(entry.get("notes", ()))
            assert entry["decision"] == expected_decision(day, entry, window), entry
            assert code == {"refused": 6, "failed": 3}.get(entries[-1]["decision"], 0)
            new = [each for each in versions() if [each] > before]
            assert len(new) == (entry["decision"] == "promoted")
            assert find_saved_model(versions()[-1]).manifest.metrics["auc"] > 0.85
            if day in (COLUMN_MISSING, EMPTY_FILE):
                file.unlink()  # As whoever reads the job's mail would.
            assert len(versions()) == len(os.listdir("serving")) <= 3
            assert len(os.listdir("job/runs")) <= 3
            assert len(os.listdir("job/promotions")) <= 3
    assert window or "corrupt" in notes[SHUFFLED + 1]
    assert "New in workclass: 'Gig'" in notes[NEW_CATEGORY]
    assert [each["resumed"] for each in history() if each.get("run") == 4] == [False, True]
    assert len(loaded) == list(decisions.values()).count("promoted") >= 5
