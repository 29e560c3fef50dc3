"""Publishes an experiment's checkpoint, and reports the outcome."""

import dataclasses
import json
import tempfile
from pathlib import Path

from estimator_base.fingerprints import code_fingerprint, fingerprint
from export.building.exporter import Options, export_version
from export.building.verification import ROWS_TO_COMPARE, predict_references
from export.graphs.saved_model_file import SERVE, read_saved_model, tagged_graph
from export.graphs.signatures import DEFAULT_SIGNATURE, signatures_of
from export.manifest import Manifest, read_manifest
from export.receivers import RECEIVERS
from export.sources.checkpoint_files import with_moving_averages
from export.versions import versions_in
from trainer.config import EXPORT_SETTINGS
from trainer.experiment import Experiment
from trainer.result import Result
from trainer.runs.checkpoints import step_of, weights_fingerprint
from trainer.runs.record import Record
from trainer.stages.scoring import score


def publish(experiment: Experiment, record: Record, *, on_request: bool) -> Result:
    """A run publishes its weights once. On request, they are scored and published anew."""
    config = experiment.config
    checkpoint = experiment.checkpoints.at(config.checkpoint)
    manifest = _manifest(experiment, record, checkpoint)
    version = None if on_request else _published(experiment.export_dir, manifest)
    if version and config.use_moving_averages:
        manifest = read_manifest(version) or manifest
    if not version:
        with tempfile.TemporaryDirectory() as scratch:
            if config.use_moving_averages:
                checkpoint = with_moving_averages(checkpoint, f"{scratch}/averages")
            if (on_request or config.use_moving_averages) and experiment.data.eval:
                manifest = dataclasses.replace(
                    manifest, metrics=score(experiment, checkpoint, "exported")
                )
            version = _export(experiment, manifest, checkpoint)
    return Result(
        model=manifest.model,
        model_dir=str(experiment.folder),
        global_step=manifest.global_step,
        metrics=manifest.metrics,
        saved_model=str(version),
        signature=signatures_of(tagged_graph(read_saved_model(version)))[DEFAULT_SIGNATURE],
        notes=tuple(experiment.notes),
    )


def _manifest(experiment: Experiment, record: Record, checkpoint: str) -> Manifest:
    receivers = (plugin.function for plugin in RECEIVERS.all().values())
    options = [getattr(experiment.config, name) or None for name in EXPORT_SETTINGS]
    serving = [
        code_fingerprint(experiment.plugins.model.function, *receivers),
        json.dumps([record.settings["params"], options], sort_keys=True),
    ]
    return Manifest(
        model=experiment.model.name,
        global_step=step_of(checkpoint),
        metrics=record.metrics if experiment.data.eval else {},
        spec=record.spec,
        fingerprints=record.fingerprints
        | {"weights": weights_fingerprint(checkpoint), "serving": fingerprint(serving)},
    )


def _published(export_dir: Path, manifest: Manifest) -> Path | None:
    """Asks the versions rather than the record, which a kill may have kept from being written."""
    for version in reversed(versions_in(export_dir)):
        if (found := read_manifest(version)) and found.fingerprints == manifest.fingerprints:
            return version
    return None


def _export(experiment: Experiment, manifest: Manifest, checkpoint: str) -> Path:
    config, estimator, spec = experiment.config, experiment.estimator, experiment.data.spec
    input_fn, hooks = experiment.data.real_rows.sample(ROWS_TO_COMPARE)
    with experiment.model.explaining_failures():
        references = predict_references(estimator, spec, input_fn, hooks, checkpoint)
    options = Options(
        as_text=bool(config.as_text),
        freeze=bool(config.freeze),
        tags=config.tags or SERVE,
        random_outputs=config.random_outputs,
    )
    return export_version(
        estimator,
        spec,
        checkpoint=checkpoint,
        export_dir=experiment.export_dir,
        references=references,
        manifest=manifest,
        options=options,
    )
