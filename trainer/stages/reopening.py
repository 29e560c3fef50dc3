"""A finished run from its folder alone, without its data."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tensorflow as tf

from estimator_base.errors import ConfigError
from export.graphs.meta_graph import read_saved_model, tagged_graph
from export.graphs.signatures import DEFAULT_SIGNATURE, Signature, signatures_of
from input_fns import Spec
from trainer.cluster.placement import new_run_config
from trainer.config import Config
from trainer.exports import read_manifest, versions_in
from trainer.model import Model
from trainer.plugins import Plugins
from trainer.result import Result
from trainer.runs.checkpoints import Checkpoints
from trainer.runs.checksums import weights_fingerprint
from trainer.runs.inherited import step_of
from trainer.runs.record import FILE_NAME, Record, read_record
from trainer.runs.resuming import recorded_config


def result_of(folder: Path, given: Mapping[str, Any]) -> Result:
    record = _record_in(folder)
    checkpoint = Checkpoints(folder, keep=1).at(record.best_step)
    weights = weights_fingerprint(checkpoint)
    version, metrics = None, record.metrics_at(step_of(checkpoint))
    for each in reversed(versions_in(folder / record.settings["export_dir"])):
        if (manifest := read_manifest(each)) and manifest.fingerprints["weights"] == weights:
            version, metrics = each, manifest.metrics
            break
    return Result(
        model=record.settings["model"],
        model_dir=str(folder),
        global_step=step_of(checkpoint),
        metrics=metrics,
        saved_model=str(version) if version else None,
        signature=default_signature(version) if version else None,
        _given=given,
    )


def default_signature(version: Path) -> Signature:
    return signatures_of(tagged_graph(read_saved_model(version)))[DEFAULT_SIGNATURE]


def estimator_of(folder: Path, given: Mapping[str, Any]) -> tf.estimator.Estimator:
    record = _record_in(folder)
    # It reads no data, so any input will do in place of one that cannot be found again.
    no_data: dict[str, Any] = {
        "input": "auto",
        "eval_input": "auto",
        "data": folder,
        "eval_data": folder,
    }
    plugins = Plugins.named_by(recorded_config(Config(model_dir=folder, **no_data, **given)))
    supplied = {name: record.settings[name] for name in ("batch_size", "seed", "train_steps")}
    params = plugins.params | supplied | {"spec": Spec.from_json(record.spec)}
    config = new_run_config(model_dir=str(folder), tf_random_seed=record.settings["seed"])
    return Model(plugins.model, params, config).estimator(config)


def _record_in(folder: Path) -> Record:
    if not (record := read_record(folder)):
        raise ConfigError(f"{folder} has no {FILE_NAME}. Give the folder of a run.")
    return record
