"""Logs a job's runs and versions to MLflow."""

import importlib.metadata
import os
from typing import Any

from export.rollbacks import origin_of
from export.versions import versions_in
from trainer.retraining.job import Job
from trainer.runs.record import read_record

# Params are cut to what every MLflow store takes.
_LONGEST_VALUE = 500


def track(job: Job) -> None:
    """Logs the runs that MLflow lacks. A tracking server that is down never fails the job."""
    while job.state.untracked:
        try:
            _log(job, job.state.untracked[0])
        except Exception as error:
            job.notes.append(f"MLflow failed, and the next call will try again: {error!s:.300}")
            return
        del job.state.untracked[0]
        job.save()


def _log(job: Job, entry: dict[str, Any]) -> None:
    os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
    import mlflow

    name = os.environ.get("MLFLOW_EXPERIMENT_NAME", job.folder.name)
    found = mlflow.get_experiment_by_name(name)
    experiment = found.experiment_id if found else mlflow.create_experiment(name)
    record = read_record(job.run_folder(entry["run"]))
    settings = {**record.settings, **record.settings["params"]} if record else {}
    scores = entry["metrics"] | {f"gate_{name}": each for name, each in entry["scores"].items()}
    tags = {key: str(entry[key]) for key in ("decision", "version", "gate_metric")}
    with mlflow.start_run(
        experiment_id=experiment,
        run_name=f"run {entry['run']}",
        tags=tags,
        nested=bool(mlflow.active_run()),
    ):
        mlflow.log_params(
            {k: str(v)[:_LONGEST_VALUE] for k, v in settings.items() if v not in (None, [])}
        )
        numbers = {key: value for key, value in scores.items() if isinstance(value, int | float)}
        mlflow.log_metrics(numbers, step=entry["global_step"])
        made = [each.version for each in job.state.promotions if each.run == entry["run"]]
        if copies := [each for each in versions_in(job.export_dir) if origin_of(each) in made]:
            # Its TensorFlow flavour refuses the exports of an Estimator.
            mlflow.pyfunc.log_model(
                name="model",
                loader_module="export.pyfunc",
                data_path=str(copies[0]),
                pip_requirements=[
                    f"estimator-trainer=={importlib.metadata.version('estimator-trainer')}"
                ],
            )
