import sys

from estimator_base.cli.verbs import Program
from estimator_base.scripts.launching import script
from trainer import evaluate_run, export_run, list_plugins, retrain, rollback, run_experiment

main = Program(
    "python -m trainer",
    "Takes an Estimator model from data to a verified SavedModel.",
    {
        "run": run_experiment,
        "evaluate": evaluate_run,
        "export": export_run,
        "retrain": retrain,
        "rollback": rollback,
        "list": list_plugins,
    },
    default_verb="run",
    raw_verbs={"script": script},
).main

if __name__ == "__main__":
    sys.exit(main())
