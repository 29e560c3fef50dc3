"""Evaluations during training, which keep one graph and session rather than build them anew.

They run the ops of `Estimator.evaluate` on the same batches, and so give the same figures.
"""

import contextlib
import functools
import itertools
from pathlib import Path
from typing import Any

import tensorflow as tf

from estimator_base.bridge.internals import session_callable
from trainer.feeding.feed import Feed
from trainer.feeding.row_feed import RowFeed
from trainer.metrics.evaluation_graph import metric_ops
from trainer.model import Built
from trainer.runs.inherited import step_of

_v1 = tf.compat.v1


class StandingEvaluation:
    def __init__(
        self, estimator: tf.estimator.Estimator, feed: Feed, eval_steps: int | None
    ) -> None:
        self._estimator, self._eval_steps = estimator, eval_steps
        self._input_fn, self._feed_hooks = feed.one_pass()

    @staticmethod
    def suits(feed: Feed, built: Built) -> bool:
        """Hooks, an input's own state and metrics that are summaries are left to Estimator."""
        values = [
            each[0] for each in built.spec.eval_metric_ops.values() if isinstance(each, tuple)
        ]
        has_summaries = any(value.dtype == tf.string for value in values)
        return isinstance(feed, RowFeed) and not (built.spec.evaluation_hooks or has_summaries)

    def __call__(self, checkpoint: str) -> dict[str, Any]:
        with self._session.graph.as_default():  # Between calls of `train`, ops would run eagerly.
            return self._evaluate(self._session, checkpoint)

    def _evaluate(self, session: tf.compat.v1.Session, checkpoint: str) -> dict[str, Any]:
        self._scaffold.saver.restore(session, checkpoint)
        session.run(self._scaffold.local_init_op)
        for hook in self._feed_hooks:
            hook.begin()
            hook.after_create_session(session, None)
        with contextlib.suppress(tf.errors.OutOfRangeError):
            for _ in itertools.islice(itertools.count(), self._eval_steps):
                self._run_batch()
        results = dict(session.run(self._values))
        numbers = [{"tag": k, "simple_value": v} for k, v in results.items() if not v.shape]
        writer = _v1.summary.FileWriterCache.get(str(Path(self._estimator.model_dir, "eval")))
        writer.add_summary(_v1.Summary(value=numbers), step_of(checkpoint))
        writer.flush()
        return results

    @functools.cached_property
    def _session(self) -> tf.compat.v1.Session:
        config = self._estimator.config
        with tf.Graph().as_default() as graph:
            graph.seed = config.tf_random_seed
            _v1.train.create_global_step()
            with tf.device("/cpu:0"):
                features, labels = self._input_fn()
            spec = self._estimator.model_fn(features, labels, tf.estimator.ModeKeys.EVAL, config)
            metrics = metric_ops(spec)
            self._values = {name: value for name, (value, _) in metrics.items()}
            update = tf.group([each for _, each in metrics.values()])
            self._scaffold = spec.scaffold.finalize()
        session = _v1.Session(graph=graph, config=config.session_config)
        self._run_batch = session_callable(session, [], targets=[update.name])
        return session
