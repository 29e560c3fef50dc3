"""Trains, evaluates and exports Estimator models. TensorFlow is imported when a run starts."""

from estimator_base.errors import ConfigError
from trainer.result import Result
from trainer.verbs.evaluating import evaluate_run
from trainer.verbs.exporting import export_run
from trainer.verbs.listing import list_plugins
from trainer.verbs.running import run_experiment

__all__ = ["ConfigError", "Result", "evaluate_run", "export_run", "list_plugins", "run_experiment"]
