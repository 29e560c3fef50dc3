"""Trains, evaluates and exports Estimator models. TensorFlow is imported when a run starts."""

from estimator_base.errors import ConfigError
from estimator_base.process import importing_quickly

with importing_quickly():
    from trainer.commands.plugins import list_plugins, new_plugin
    from trainer.commands.runs import (
        evaluate_run,
        export_run,
        load_run,
        report,
        retrain,
        rollback,
        run_experiment,
        tune,
    )
    from trainer.result import Result, Retrained, Tuned

__all__ = [
    "ConfigError",
    "Result",
    "Retrained",
    "Tuned",
    "evaluate_run",
    "export_run",
    "list_plugins",
    "load_run",
    "new_plugin",
    "report",
    "retrain",
    "rollback",
    "run_experiment",
    "tune",
]
