"""A model's own `loss` and `eval_metric_ops`, in a graph that outlasts one evaluation.

It runs the ops of `Estimator.evaluate`, and so gives the same figures on the same batches.
"""

import contextlib
import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Self

import numpy as np
import tensorflow as tf

from estimator_base.bridge.internals import session_callable
from export.graphs.nodes import by_name, op_types
from export.graphs.private import MetaGraphDef
from input_fns import Spec
from trainer.evaluation.eval_set import Batch

_v1, _EVAL = tf.compat.v1, tf.estimator.ModeKeys.EVAL
# The collections that name its tensors and ops. They are part of a job's stored format.
_FEATURE, _VALUE, _UPDATE = "feature/", "value/", "update/"
_LABELS, _INIT, _RESET = "labels", "set_up", "reset"


@dataclasses.dataclass(frozen=True)
class EvalGraph:
    """It can be stored, and then needs none of the model's code."""

    graph: tf.Graph
    saver_def: tf.compat.v1.train.SaverDef
    names: dict[str, list[str]]

    @classmethod
    def build(cls, estimator: tf.estimator.Estimator, input_fn: Callable[[], Any]) -> Self:
        with tf.Graph().as_default() as graph:
            graph.seed = estimator.config.tf_random_seed
            _v1.train.create_global_step()
            with tf.device("/cpu:0"):
                features, labels = input_fn()
            named = {_FEATURE + name: [tensor] for name, tensor in features.items()}
            named[_LABELS] = [] if labels is None else tf.nest.flatten(labels)
            spec = estimator.model_fn(features, labels, _EVAL, estimator.config)
            for name, ops in {"loss": _v1.metrics.mean(spec.loss), **spec.eval_metric_ops}.items():
                value, update = ops if isinstance(ops, tuple) else (ops.result(), ops.updates[0])
                named |= {_VALUE + name: [tf.identity(value)], _UPDATE + name: [tf.group(update)]}
            named[_RESET] = [_v1.local_variables_initializer()]
            scaffold = spec.scaffold.finalize()
        named[_INIT] = [scaffold.local_init_op]
        names = {key: [item.name for item in items] for key, items in named.items()}
        return cls(graph, scaffold.saver.saver_def, names)

    @classmethod
    def on_placeholders(cls, estimator: tf.estimator.Estimator, spec: Spec, labels: Any) -> Self:
        """Builds a graph that can be fed any rows. `labels` are those of any batch."""
        is_padded = any(None in feature.shape for feature in spec.features.values())

        def placeholder(like: Any) -> tf.Tensor | None:
            if like is None:
                return None
            shape = [None, *(None if is_padded and size > 1 else size for size in like.shape[1:])]
            return _v1.placeholder(like.dtype, shape)

        return cls.build(
            estimator, lambda: (spec.placeholders(), tf.nest.map_structure(placeholder, labels))
        )

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        proto = MetaGraphDef.FromString(content)
        with tf.Graph().as_default() as graph:
            tf.import_graph_def(proto.graph_def, name="")
        names = {key: list(found.node_list.value) for key, found in proto.collection_def.items()}
        return cls(graph, proto.saver_def, names)

    def to_bytes(self) -> bytes | None:
        """Returns None if it calls Python functions, which live only as long as this process."""
        proto = MetaGraphDef(graph_def=self.graph.as_graph_def(), saver_def=self.saver_def)
        if any("PyFunc" in op for op in op_types(proto.graph_def, by_name(proto.graph_def))):
            return None
        for key, names in self.names.items():
            proto.collection_def[key].node_list.value.extend(names)
        return bytes(proto.SerializeToString())

    @property
    def metric_names(self) -> list[str]:
        return [key.removeprefix(_VALUE) for key in self.names if key.startswith(_VALUE)]


class EvalSession:
    """A session of an `EvalGraph`, for one checkpoint after another."""

    def __init__(self, graph: EvalGraph, config: tf.compat.v1.ConfigProto) -> None:
        self.graph, self._names = graph, graph.names
        self._session = _v1.Session(graph=graph.graph, config=config)

    def close(self) -> None:
        self._session.close()

    def restore(self, checkpoint: str) -> None:
        saver = self.graph.saver_def
        self._session.run(saver.restore_op_name, {saver.filename_tensor_name: checkpoint})
        self._session.run(self._names[_INIT])

    def run_input(self, hooks: Sequence[Any], max_batches: int | None) -> dict[str, Any]:
        """Returns every metric on the input that the graph was built with, after a `restore`."""
        with self.graph.graph.as_default():  # Between calls of `train`, ops would run eagerly.
            for hook in hooks:
                hook.begin()
                hook.after_create_session(self._session, None)
        with contextlib.suppress(tf.errors.OutOfRangeError):
            for _ in itertools.islice(itertools.count(), max_batches):
                self._run_batch()
        values = {name: self._names[_VALUE + name][0] for name in self.graph.metric_names}
        return dict(self._session.run(values))

    def run_batches(self, metric: str, batches: Iterable[Batch]) -> float:
        """Returns one metric of a graph on placeholders."""
        self._session.run(self._names[_RESET])
        for features, labels in batches:
            feeds = {self._names[_FEATURE + name][0]: array for name, array in features.items()}
            flat = [] if labels is None else tf.nest.flatten(labels)
            feeds |= dict(zip(self._names[_LABELS], flat, strict=True))
            self._session.run(self._names[_UPDATE + metric], feeds)
        return float(np.mean(self._session.run(self._names[_VALUE + metric])))

    @functools.cached_property
    def _run_batch(self) -> Callable[[], Any]:
        updates = [self._names[_UPDATE + name][0] for name in self.graph.metric_names]
        return session_callable(self._session, [], targets=updates)
