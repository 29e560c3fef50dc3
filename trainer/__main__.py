import sys

import trainer
from estimator_base.cli.commands import Program
from estimator_base.scripts.launcher import script

main = Program(
    "python -m trainer",
    "Takes an Estimator model from data to a verified SavedModel.",
    {
        "run": trainer.run_experiment,
        "evaluate": trainer.evaluate_run,
        "export": trainer.export_run,
        "retrain": trainer.retrain,
        "rollback": trainer.rollback,
        "tune": trainer.tune,
        "report": trainer.report,
        "list": trainer.list_plugins,
        "new": trainer.new_plugin,
    },
    default_command="run",
    raw_commands={"script": script},
).main

if __name__ == "__main__":
    sys.exit(main())
