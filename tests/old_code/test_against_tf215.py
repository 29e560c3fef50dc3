"""The same files, run by TensorFlow 2.15 and by the verb `script`."""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from shutil import copytree

import pytest

from tests.support import process_environment

HERE = Path(__file__).parent
OLD_PYTHON = "ESTIMATOR_TRAINER_TF215_PYTHON"
STYLES = ["custom", "canned", "converted", "tpu_spec"]

pytestmark = pytest.mark.long


def training(folder, steps):
    return [
        [f"{HERE}/scripts/{style}.py", f"--model_dir={folder}/{style}", f"--steps={steps}"]
        for style in STYLES
    ]


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    """`old` and `new` hold 20 steps, and `X_by_Y` holds X's resumed by Y up to step 40."""
    if OLD_PYTHON not in os.environ:
        pytest.skip(f"{OLD_PYTHON} does not name a Python that has TensorFlow 2.15")
    folder = tmp_path_factory.mktemp("styles")
    pythons = {
        "old": [os.environ[OLD_PYTHON], "-E"],
        "new": [sys.executable, "-m", "trainer", "script"],
    }

    def run(side, commands):
        done = subprocess.run(
            [*pythons[side], HERE / "run_in_turn.py", json.dumps(commands)],
            cwd=folder,
            env=process_environment(),
            capture_output=True,
            text=True,
            timeout=500,
        )
        assert done.returncode == 0, done.stderr

    first = [[[f"{HERE}/describe_api.py", f"{s}.json"], *training(s, 20)] for s in pythons]
    second = [training("new_by_old", 40) + training("old_by_old", 40), training("old_by_new", 40)]
    with ThreadPoolExecutor() as pool:
        list(pool.map(run, pythons, first))
        for name in ("new_by_old", "old_by_old", "old_by_new"):
            copytree(folder / name[:3], folder / name)
        list(pool.map(run, pythons, second))
    return folder


def metrics(results, name, style):
    return json.loads((results / name / style / "metrics.json").read_text())


def test_every_public_name_of_2_15_is_there_with_its_signature(results):
    old, new = (json.loads((results / f"{side}.json").read_text()) for side in ("old", "new"))
    assert len(old) > 3000
    assert {name: new.get(name) for name in old} == old


@pytest.mark.parametrize("style", STYLES)
def test_a_script_gives_the_metrics_of_2_15(results, style):
    expected = metrics(results, "old", style)
    assert expected["accuracy"] > 0.6
    assert metrics(results, "new", style) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("direction", ["old_by_new", "new_by_old"])
@pytest.mark.parametrize("style", STYLES)
def test_checkpoints_resume_in_both_directions(results, style, direction):
    expected = metrics(results, "old_by_old", style)
    assert expected["global_step"] == 40
    assert metrics(results, direction, style) == pytest.approx(expected, abs=1e-5)
