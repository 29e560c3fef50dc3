import json
from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from estimator_base.process import environment_with
from export import load_predictor
from tests.jobs import deliver, flags, sales, shuffled
from tests.support import python
from trainer.retraining.mlflow_logging import legal_name

JOB_AND_CLIENT = """
import json, os, shutil, sys
from trainer.__main__ import main

flags = sys.argv[1:]
os.environ["MLFLOW_TRACKING_URI"] = "nowhere://store"
assert main(flags) == 0
os.environ["MLFLOW_TRACKING_URI"] = "sqlite:///store.db"
os.environ["MLFLOW_RUN_ID"] = "the caller's"
os.rename("later.csv", "logs/day-2.csv")
assert main(flags) == 6
shutil.copytree("serving", "served")
shutil.rmtree("serving")

import mlflow, pandas
runs = mlflow.search_runs(experiment_names=["job"], order_by=["start_time"])
mlflow.artifacts.download_artifacts(f"runs:/{runs.run_id[0]}/model", dst_path="logged")
model = mlflow.pyfunc.load_model(f"runs:/{runs.run_id[0]}/model")
answers = model.predict(pandas.read_csv("logs/day-1.csv")[:5])
print(json.dumps([runs.astype(str).to_dict("records"), answers.to_dict("list")]))
"""


def test_runs_reach_a_real_store_even_after_an_outage_and_the_model_predicts():
    deliver(1, sales(1))
    deliver(2, shuffled(sales(2))).rename("later.csv")
    Path("pyproject.toml").write_text("[project]\nname = 'theirs'\nversion = '1'")
    Path("uv.lock").write_text("version = 1")
    done = python("-c", JOB_AND_CLIENT, *flags(window=1), "--mlflow")
    assert "MLflow failed" in done.stdout
    runs, answers = json.loads(done.stdout.splitlines()[-1])
    assert [run["tags.decision"] for run in runs] == ["promoted", "refused"]
    assert runs[0]["params.learning_rate"] == "0.03"
    assert float(runs[0]["metrics.auc"]) > 0.85 > float(runs[1]["metrics.gate_candidate"])
    logged = {file.name: file for file in Path("logged").rglob("*")}
    assert "pyfunc.py" in logged
    assert not {"uv.lock", "pyproject.toml"} & logged.keys()
    assert "estimator-trainer" not in logged["requirements.txt"].read_text()
    expected = load_predictor(Path("served"))(sales(1)[:5])
    assert answers["probabilities"] == expected["probabilities"].tolist()
    assert answers["classes"] == [name.decode() for (name,) in expected["classes"]]


@given(st.text(min_size=1, max_size=300) | st.text("./@a", min_size=1))
def test_any_name_becomes_one_that_mlflow_takes(name):
    with environment_with({"MLFLOW_DISABLE_TELEMETRY": "true"}):
        from mlflow.utils import validation

    validation._validate_metric_name(legal_name(name))
    validation._validate_param(legal_name(name), "value")
