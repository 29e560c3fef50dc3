import json
from pathlib import Path

from export import load_predictor
from tests.jobs import deliver, flags, sales, shuffled
from tests.support import python

JOB_AND_CLIENT = """
import json, os, shutil, sys
from trainer.__main__ import main

flags = sys.argv[1:]
os.environ["MLFLOW_TRACKING_URI"] = "nowhere://store"
assert main(flags) == 0
os.environ["MLFLOW_TRACKING_URI"] = "sqlite:///store.db"
os.rename("later.csv", "logs/day-2.csv")
assert main(flags) == 6
shutil.copytree("serving", "served")
shutil.rmtree("serving")

import mlflow, pandas
runs = mlflow.search_runs(experiment_names=["job"], order_by=["start_time"])
model = mlflow.pyfunc.load_model(f"runs:/{runs.run_id[0]}/model")
answers = model.predict(pandas.read_csv("logs/day-1.csv")[:5])
print(json.dumps([runs.astype(str).to_dict("records"), answers.to_dict("list")]))
"""


def test_runs_reach_a_real_store_even_after_an_outage_and_the_model_predicts():
    deliver(1, sales(1))
    deliver(2, shuffled(sales(2))).rename("later.csv")
    done = python("-c", JOB_AND_CLIENT, *flags(window=1), "--mlflow")
    assert "MLflow failed" in done.stdout
    runs, answers = json.loads(done.stdout.splitlines()[-1])
    assert [run["tags.decision"] for run in runs] == ["promoted", "refused"]
    assert runs[0]["params.learning_rate"] == "0.03"
    assert float(runs[0]["metrics.auc"]) > 0.85 > float(runs[1]["metrics.gate_candidate"])
    expected = load_predictor(Path("served"))(sales(1)[:5])
    assert answers["probabilities"] == expected["probabilities"].tolist()
    assert answers["classes"] == [name.decode() for (name,) in expected["classes"]]
