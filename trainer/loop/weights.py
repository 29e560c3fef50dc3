"""The variables of a training graph, as this process holds them."""

import tensorflow as tf

from trainer.runs.checkpoints import saver_of

_v1 = tf.compat.v1


class Weights:
    """Make it before the graph is final."""

    def __init__(self, spec: tf.estimator.EstimatorSpec) -> None:
        self._scaffold = spec.scaffold
        strategy, variables = tf.distribute.get_strategy(), _v1.global_variables()
        local = [strategy.experimental_local_results(each)[0] for each in variables]
        self.are_sound = _no_nan_in(local)
        # Saving such a variable, as of batch normalisation, would wait for the other workers.
        on_read = tf.VariableSynchronization.ON_READ
        is_shared = tf.distribute.has_strategy() and _spans_workers(strategy)
        needs_own = is_shared and any(each.synchronization == on_read for each in variables)
        self._own_saver = _v1.train.Saver({v.op.name: v for v in local}) if needs_own else None

    def saver(self, graph: tf.Graph) -> tf.compat.v1.train.Saver:
        return self._own_saver or saver_of(self._scaffold, graph)


def _spans_workers(strategy: tf.distribute.Strategy) -> bool:
    return strategy.num_replicas_in_sync > len(strategy.extended.worker_devices)


def _no_nan_in(variables: list[tf.Variable]) -> tf.Tensor:
    """Only trained weights must also be finite: other variables may hold infinity on purpose."""
    faults = [
        tf.reduce_any(~tf.math.is_finite(each) if each.trainable else tf.math.is_nan(each))
        for each in variables
        if each.dtype.is_floating
    ]
    return ~tf.reduce_any(tf.stack([False, *faults]))
