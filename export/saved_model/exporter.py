"""The export of a checkpoint as a verified SavedModel."""

import contextlib
from collections.abc import Sequence

import tensorflow as tf

from estimator_base.failpoints import failpoint
from estimator_base.storage.folder import Storage
from export.graphs.meta_graph import SERVE, read_saved_model, write_saved_model
from export.inputs.synthetic import synthetic_rows
from export.loaders.loaded_graph import new_session_config
from export.predictor import load_predictor
from export.saved_model.serving_graph import ServingGraph
from export.saved_model.verification import ReferenceBatch, verify
from export.serving.warm_up import write_warm_up
from export.staging import rewrite
from export.store import PublishSettings, SavedModelDir, find_saved_model
from input_fns import Spec


def try_serving_graph(estimator: tf.estimator.Estimator, spec: Spec) -> ServingGraph:
    """Builds the serving graph with no weights, to learn its signatures and what it leaves out."""
    serving = ServingGraph(estimator, spec)
    with tf.Graph().as_default():
        tf.compat.v1.train.create_global_step()
        features = serving.receiver_fn().features
        serving.model_fn(features, tf.estimator.ModeKeys.PREDICT, estimator.config)
    return serving


def stage_version(
    estimator: tf.estimator.Estimator,
    spec: Spec,
    checkpoint: str,
    staging: Storage,
    references: Sequence[ReferenceBatch],
    options: PublishSettings,
    tags: Sequence[str],
) -> SavedModelDir:
    """Returns a verified SavedModel within `staging`."""
    failpoint("export.build")
    serving = ServingGraph(estimator, spec)
    session = new_session_config()
    session.graph_options.rewrite_options.disable_meta_optimizer = True  # It only copies weights.
    config = estimator.config.replace(session_config=session)
    exporter = tf.estimator.Estimator(serving.model_fn, config=config)
    export = exporter.export_saved_model
    written = export(str(staging), serving.receiver_fn, checkpoint_path=checkpoint)
    folder = find_saved_model(written)
    saved_model = read_saved_model(folder.path)
    serving.finish(saved_model.meta_graphs[0], tags or SERVE)
    write_saved_model(folder.path, saved_model)
    rewrite(folder, options, keep=serving.new_op_names.values())
    with load_predictor(folder.path) as predictor:
        failpoint("export.verify")
        verify(predictor, serving.bindings, references, options.random_outputs)
        requests = {}
        for name, binding in serving.bindings.items():
            with contextlib.suppress(Exception):  # A user's encoder may refuse synthetic rows.
                requests[name] = binding.encode(synthetic_rows(spec.features))
        write_warm_up(predictor, requests)
    return folder
