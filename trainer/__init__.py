"""Trains, evaluates and exports Estimator models. TensorFlow is imported when a run starts."""

from estimator_base.errors import ConfigError
from trainer.result import Result
from trainer.retraining.outcome import Retrained
from trainer.tuning.outcome import Tuned
from trainer.verbs.evaluating import evaluate_run
from trainer.verbs.exporting import export_run
from trainer.verbs.listing import list_plugins
from trainer.verbs.loading import load_run
from trainer.verbs.reporting import report
from trainer.verbs.retraining import retrain
from trainer.verbs.rolling_back import rollback
from trainer.verbs.running import run_experiment
from trainer.verbs.starting import new_plugin
from trainer.verbs.tuning import tune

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
