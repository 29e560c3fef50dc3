import sys

from estimator_base.cli.commands import Program
from estimator_base.scripts.launcher import script
from trainer import (
    evaluate_run,
    export_run,
    list_plugins,
    new_plugin,
    report,
    retrain,
    rollback,
    run_experiment,
    tune,
)

main = Program(
    "python -m trainer",
    "Takes an Estimator model from data to a verified SavedModel.",
    {
        "run": run_experiment,
        "evaluate": evaluate_run,
        "export": export_run,
        "retrain": retrain,
        "rollback": rollback,
        "tune": tune,
        "report": report,
        "list": list_plugins,
        "new": new_plugin,
    },
    default_command="run",
    raw_commands={"script": script},
).main

if __name__ == "__main__":
    sys.exit(main())
