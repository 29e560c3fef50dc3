"""Logs a job's runs and versions to MLflow."""

import importlib.metadata
import importlib.resources
import os
import re

from estimator_base.errors import ConfigError
from estimator_base.process import environment_with
from export.store import Version
from trainer.retraining.job_store import JobStore
from trainer.retraining.state import HistoryEntry

# What every MLflow store takes.
_MAX_NAME_LENGTH, _MAX_VALUE_LENGTH = 250, 500
_SAFER_DEFAULTS = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    # It would upload the working folder's pyproject.toml and uv.lock, which may hold credentials.
    "MLFLOW_LOG_UV_FILES": "false",
    # It would try a server that is down for minutes, while the job holds its lock.
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "2",
}
# A logged model carries the code that loads it, so that nothing is fetched by our name.
_LOADING_PACKAGES = ("estimator_base", "input_fns", "export")


def log_to_mlflow(job: JobStore) -> None:
    """Logs the runs that MLflow lacks. A tracking server that is down never fails the job."""
    defaults = {name: os.environ.get(name, value) for name, value in _SAFER_DEFAULTS.items()}
    # With a run's id, as under `mlflow run`, it would take over the caller's run.
    with environment_with({**defaults, "MLFLOW_RUN_ID": None}):
        while job.state.untracked:
            try:
                _log(job, job.state.untracked[0])
            except Exception as error:
                job.notes.append(f"MLflow failed, and the next call will try again: {error!s:.800}")
                return
            job.mark_tracked()


def _log(job: JobStore, entry: HistoryEntry) -> None:
    import mlflow

    name = os.environ.get("MLFLOW_EXPERIMENT_NAME", job.storage.name)
    found = mlflow.get_experiment_by_name(name)
    if found and found.lifecycle_stage == "deleted":
        problem = f"The experiment {name} is deleted."
        raise ConfigError(problem, "Restore it, or set MLFLOW_EXPERIMENT_NAME.")
    metadata = job.open_run(entry["run"]).metadata
    settings = metadata.settings.to_json() | metadata.settings.params if metadata else {}
    settings["export_dir"] = job.exports  # A job's run publishes nothing by itself.
    scores = entry["metrics"] | {f"gate_{name}": score for name, score in entry["scores"].items()}
    with mlflow.start_run(
        experiment_id=found.experiment_id if found else mlflow.create_experiment(name),
        run_name=f"run {entry['run']}",
        tags={key: str(entry.get(key)) for key in ("decision", "version", "gate_metric")},
        nested=bool(mlflow.active_run()),
    ):
        used = {k: v for k, v in settings.items() if v not in (None, [])}
        mlflow.log_params({legal_name(k): str(v)[:_MAX_VALUE_LENGTH] for k, v in used.items()})
        numbers = {legal_name(k): v for k, v in scores.items() if isinstance(v, int | float)}
        mlflow.log_metrics(numbers, step=entry["global_step"])
        made = [p.version for p in job.state.promotions if p.run == entry["run"]]
        if copies := [v for v in job.exports.versions() if v.original_number in made]:
            _log_model(copies[0])


def _log_model(version: Version) -> None:
    import mlflow

    requirements = importlib.metadata.requires("estimator-trainer") or ()
    # Its TensorFlow flavour refuses the exports of an Estimator.
    mlflow.pyfunc.log_model(
        name="model",
        loader_module="export.pyfunc",
        data_path=str(version),
        code_paths=[str(importlib.resources.files(name)) for name in _LOADING_PACKAGES],
        pip_requirements=[line for line in requirements if "extra ==" not in line],
    )


def legal_name(name: str) -> str:
    """A name must also be a plain relative path, as the file store makes one of it."""
    parts = re.sub(r"[^\w./ -]", "_", name).split("/")
    return "/".join(part.lstrip(".") or "_" for part in parts)[:_MAX_NAME_LENGTH].rstrip("/")
