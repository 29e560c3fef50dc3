"""A model's own `loss` and `eval_metric_ops`, on any rows, and later without its code."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Self

import numpy as np
import tensorflow as tf

from export.graphs.nodes import op_types
from export.graphs.private import MetaGraphDef
from export.loaders.loaded_graph import new_session_config
from input_fns import Spec
from trainer.metrics.rows import Batch

_v1 = tf.compat.v1
# The collections that name its tensors and ops. They are part of a job's stored format.
_FEATURE, _VALUE, _UPDATE = "feature/", "value/", "update/"
_LABELS, _SET_UP, _RESET = "labels", "set_up", "reset"


def metric_ops(spec: tf.estimator.EstimatorSpec) -> dict[str, tuple[tf.Tensor, Any]]:
    """Returns each metric's value and update, with the loss, as `Estimator.evaluate` makes them."""
    metrics = {"loss": _v1.metrics.mean(spec.loss), **spec.eval_metric_ops}
    return {
        name: each if isinstance(each, tuple) else (each.result(), each.updates[0])
        for name, each in metrics.items()
    }


@dataclasses.dataclass(frozen=True)
class EvaluationGraph:
    proto: MetaGraphDef
    # Python functions that a graph calls live only as long as the graph that was built.
    built: tf.Graph | None = None

    @classmethod
    def of(cls, estimator: tf.estimator.Estimator, spec: Spec, labels: Any) -> Self:
        """Builds the model on placeholders. `labels` are those of any batch."""
        is_padded = any(None in each.shape for each in spec.features.values())

        def placeholder(like: Any) -> tf.Tensor:
            shape = [None, *(None if is_padded and size > 1 else size for size in like.shape[1:])]
            return _v1.placeholder(like.dtype, shape)

        with tf.Graph().as_default() as graph:
            _v1.train.create_global_step()
            features = spec.placeholders()
            labels = None if labels is None else tf.nest.map_structure(placeholder, labels)
            named = {_FEATURE + name: [tensor] for name, tensor in features.items()}
            named[_LABELS] = [] if labels is None else tf.nest.flatten(labels)
            mode = tf.estimator.ModeKeys.EVAL
            model = estimator.model_fn(features, labels, mode, estimator.config)
            for name, (value, update) in metric_ops(model).items():
                named[_VALUE + name] = [tf.identity(value)]
                named[_UPDATE + name] = [tf.group(update)]
            named[_RESET] = [_v1.local_variables_initializer()]
            scaffold = model.scaffold.finalize()
        named[_SET_UP] = [scaffold.local_init_op]
        proto = MetaGraphDef(graph_def=graph.as_graph_def(), saver_def=scaffold.saver.saver_def)
        for key, items in named.items():
            proto.collection_def[key].node_list.value.extend(item.name for item in items)
        return cls(proto, graph)

    @property
    def calls_python(self) -> bool:
        graph_def = self.proto.graph_def
        return any("PyFunc" in t for t in op_types(graph_def, {n.name for n in graph_def.node}))

    def has(self, metric: str) -> bool:
        return _VALUE + metric in self.proto.collection_def

    @contextlib.contextmanager
    def measuring(self, metric: str, weights: str) -> Iterator[Callable[[Iterable[Batch]], float]]:
        """Gives a function from batches to the metric. `weights` names a checkpoint."""
        with tf.Graph().as_default() as graph:
            tf.import_graph_def(self.proto.graph_def, name="")
        saver = self.proto.saver_def

        def measure(batches: Iterable[Batch]) -> float:
            session.run(self._names(_RESET))
            for features, labels in batches:
                feeds = {self._names(_FEATURE + name)[0]: each for name, each in features.items()}
                flat = [] if labels is None else tf.nest.flatten(labels)
                feeds |= dict(zip(self._names(_LABELS), flat, strict=True))
                session.run(self._names(_UPDATE + metric), feeds)
            return float(np.mean(session.run(self._names(_VALUE + metric))))

        with _v1.Session(graph=graph, config=new_session_config()) as session:
            session.run(saver.restore_op_name, {saver.filename_tensor_name: weights})
            session.run(self._names(_SET_UP))
            yield measure

    def _names(self, key: str) -> list[str]:
        return list(self.proto.collection_def[key].node_list.value)
