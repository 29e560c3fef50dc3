"""Exports, verifies, and only then publishes."""

import os
from collections.abc import Collection, Sequence
from pathlib import Path

import tensorflow as tf

from estimator_base.errors import ExportError
from estimator_base.op_errors import op_error_text
from export.building.serving_graph import ServingGraph
from export.building.verification import Reference, verify
from export.graphs.saved_model_file import read_saved_model, write_saved_model
from export.manifest import Manifest
from export.versions import publish, staging_folder
from input_fns import Spec


def try_serving_graph(estimator: tf.estimator.Estimator, spec: Spec) -> list[str]:
    """Builds the serving graph with no weights, and returns notes on what it leaves out."""
    serving = ServingGraph(estimator, spec)
    with tf.Graph().as_default():
        tf.compat.v1.train.create_global_step()
        features = serving.receiver_fn().features
        serving.model_fn(features, tf.estimator.ModeKeys.PREDICT, estimator.config)
    return serving.notes


def export_version(
    estimator: tf.estimator.Estimator,
    spec: Spec,
    *,
    checkpoint: str,
    export_dir: Path,
    references: Sequence[Reference],
    manifest: Manifest,
    random_outputs: Collection[str] = (),
) -> Path:
    """Returns the new version's folder. If anything fails, nothing is published."""
    serving = ServingGraph(estimator, spec)
    exporter = tf.estimator.Estimator(serving.model_fn, config=estimator.config)
    try:
        with staging_folder(export_dir) as staging:
            written = exporter.export_saved_model(
                str(staging), serving.receiver_fn, checkpoint_path=checkpoint
            )
            folder = Path(os.fsdecode(written))
            saved_model = read_saved_model(folder)
            serving.finish(saved_model.meta_graphs[0])
            write_saved_model(folder, saved_model)
            manifest.write(folder)
            verify(folder, serving.pairings, references, random_outputs)
            return publish(folder, export_dir)
    except (OSError, tf.errors.OpError) as error:
        raise ExportError(
            f"Cannot export to {export_dir}: {op_error_text(error)} Nothing was published. "
            "Check the folder's free space and permissions."
        ) from error
