"""Publishes an experiment's checkpoint, and reports the outcome."""

import contextlib
import dataclasses
import json
import tempfile
from collections.abc import Iterator
from pathlib import Path

from estimator_base.fingerprints import code_fingerprint, fingerprint
from estimator_base.storage.folder import Storage
from export.graphs.meta_graph import SERVE
from export.loaders.checkpoints import with_moving_averages
from export.registry import RECEIVERS
from export.saved_model.exporter import ExportOptions, stage_version
from export.saved_model.verification import ROWS_TO_COMPARE, predict_references
from export.staging import staging_folder
from export.store import Manifest, SavedModelDir
from trainer.config import EXPORT_SETTINGS
from trainer.experiment import Experiment
from trainer.exports import read_manifest, store_at, version_with
from trainer.loop.summaries import event_files
from trainer.result import Result
from trainer.runs.checksums import weights_fingerprint
from trainer.runs.inherited import step_of
from trainer.runs.record import Record
from trainer.stages.reopening import default_signature
from trainer.stages.scoring import chosen_checkpoint, score


def publish(experiment: Experiment, record: Record, *, on_request: bool) -> Result:
    """A run publishes its weights once. On request, they are scored and published anew."""
    export_dir = experiment.export_dir
    manifest = manifest_of(experiment, record)
    version = None if on_request else version_with(manifest.fingerprints, export_dir)
    if not version:
        with staged(experiment, record, export_dir, rescore=on_request) as candidate:
            version = store_at(export_dir).publish(SavedModelDir(Storage(candidate.folder))).path
            manifest = candidate.manifest
    elif experiment.config.use_moving_averages:
        manifest = read_manifest(version) or manifest
    return Result(
        model=manifest.model,
        model_dir=str(experiment.folder),
        global_step=manifest.global_step,
        metrics=manifest.metrics,
        saved_model=str(version),
        signature=default_signature(version),
        notes=tuple(experiment.notes),
        _given=experiment.beyond_the_record,
    )


@dataclasses.dataclass(frozen=True)
class Staged:
    """A verified export that one rename would publish, and the weights that it was made from."""

    folder: Path
    manifest: Manifest
    checkpoint: str


@contextlib.contextmanager
def staged(
    experiment: Experiment, record: Record, export_dir: Path, *, rescore: bool = False
) -> Iterator[Staged]:
    """Whatever is not published within the block is removed."""
    config, manifest = experiment.config, manifest_of(experiment, record)
    checkpoint = experiment.checkpoints.at(manifest.global_step)
    with tempfile.TemporaryDirectory() as scratch:
        if config.use_moving_averages:
            checkpoint = with_moving_averages(checkpoint, f"{scratch}/averages")
        if (rescore or config.use_moving_averages) and experiment.data.eval:
            with event_files(experiment.folder):
                metrics = score(experiment, checkpoint, "exported")
            manifest = dataclasses.replace(manifest, metrics=metrics)
        with staging_folder(store_at(export_dir)) as staging:
            folder = _export(experiment, checkpoint, staging.path)
            SavedModelDir(Storage(folder)).write_manifest(manifest)
            yield Staged(folder, manifest, checkpoint)


def manifest_of(experiment: Experiment, record: Record) -> Manifest:
    """Describes the export of the checkpoint that the settings choose."""
    checkpoint = chosen_checkpoint(experiment, record)
    receivers = (plugin.function for plugin in RECEIVERS.all().values())
    options = [getattr(experiment.config, name) or None for name in EXPORT_SETTINGS]
    serving = [
        code_fingerprint(experiment.plugins.model.function, *receivers),
        json.dumps([record.settings["params"], options], sort_keys=True),
    ]
    return Manifest(
        model=experiment.model.name,
        global_step=step_of(checkpoint),
        metrics=record.metrics_at(step_of(checkpoint)) if experiment.data.eval else {},
        spec=record.spec,
        fingerprints=record.fingerprints
        | {"weights": weights_fingerprint(checkpoint), "serving": fingerprint(serving)},
    )


def _export(experiment: Experiment, checkpoint: str, staging: Path) -> Path:
    config, estimator, spec = experiment.config, experiment.estimator, experiment.data.spec
    input_fn, hooks = experiment.data.real_rows.sample(ROWS_TO_COMPARE)
    with experiment.model.explaining_failures():
        references = predict_references(estimator, spec, input_fn, hooks, checkpoint)
    options = ExportOptions(
        as_text=bool(config.as_text),
        freeze=bool(config.freeze),
        tags=config.tags or SERVE,
        random_outputs=config.random_outputs,
    )
    return stage_version(estimator, spec, checkpoint, staging, references, options)
