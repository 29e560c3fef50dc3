"""Publishes an experiment's latest checkpoint, and reports the outcome."""

import json
from pathlib import Path

from estimator_base.fingerprints import code_fingerprint, fingerprint
from export.building.exporter import export_version
from export.building.verification import ROWS_TO_COMPARE, predict_references
from export.graphs.saved_model_file import read_saved_model, serving_graph
from export.graphs.signatures import DEFAULT_SIGNATURE, signatures_of
from export.manifest import Manifest, read_manifest
from export.receivers import RECEIVERS
from export.versions import versions_in
from trainer.experiment import Experiment
from trainer.result import Result
from trainer.runs.record import Record


def publish(experiment: Experiment, record: Record, *, even_if_published: bool) -> Result:
    manifest = _manifest(experiment, record)
    version = None if even_if_published else _published(experiment.export_dir, manifest)
    version = version or _export(experiment, manifest)
    signatures = signatures_of(serving_graph(read_saved_model(version)))
    return Result(
        model=manifest.model,
        model_dir=str(experiment.folder),
        global_step=manifest.global_step,
        metrics=record.metrics,
        saved_model=str(version),
        signature=signatures[DEFAULT_SIGNATURE],
        notes=tuple(experiment.notes),
    )


def _manifest(experiment: Experiment, record: Record) -> Manifest:
    receivers = (plugin.function for plugin in RECEIVERS.all().values())
    serving_code = code_fingerprint(experiment.plugins.model.function, *receivers)
    serving = fingerprint([serving_code, json.dumps(record.settings["params"], sort_keys=True)])
    return Manifest(
        model=experiment.model.name,
        global_step=experiment.checkpoints.step(),
        metrics=record.metrics,
        spec=record.spec,
        fingerprints=record.fingerprints
        | {"weights": experiment.checkpoints.fingerprint(), "serving": serving},
    )


def _published(export_dir: Path, manifest: Manifest) -> Path | None:
    """Asks the versions rather than the record, which a kill may have kept from being written."""
    for version in reversed(versions_in(export_dir)):
        if (found := read_manifest(version)) and found.fingerprints == manifest.fingerprints:
            return version
    return None


def _export(experiment: Experiment, manifest: Manifest) -> Path:
    checkpoint = experiment.checkpoints.latest()
    assert checkpoint is not None
    input_fn, hooks = experiment.data.real_rows.sample(ROWS_TO_COMPARE)
    with experiment.model.explaining_failures():
        references = predict_references(experiment.estimator, input_fn, hooks, checkpoint)
    return export_version(
        experiment.estimator,
        experiment.data.spec,
        checkpoint=checkpoint,
        export_dir=experiment.export_dir,
        references=references,
        manifest=manifest,
        random_outputs=experiment.config.random_outputs,
    )
