"""The params `optimizer` and `learning_rate`."""

import functools
from typing import Any

import tensorflow as tf

from estimator_base.errors import ConfigError, suggest

_train = tf.compat.v1.train
_OPTIMIZERS = {
    "adagrad": _train.AdagradOptimizer,
    "adam": _train.AdamOptimizer,
    "ftrl": _train.FtrlOptimizer,
    "momentum": functools.partial(_train.MomentumOptimizer, momentum=0.9),
    "rmsprop": _train.RMSPropOptimizer,
    "sgd": _train.GradientDescentOptimizer,
}


def minimize(loss: tf.Tensor, params: dict[str, Any]) -> tf.Operation:
    """Returns the train_op. With the param `decay`, the rate falls to zero by the last step."""
    name, rate = params["optimizer"], params["learning_rate"]
    if name not in _OPTIMIZERS:
        raise ConfigError(f"Unknown optimizer {name!r}. {suggest(name, _OPTIMIZERS)}")
    if rate <= 0:
        raise ConfigError(f"The param learning_rate must be above 0; got {rate}.")
    step = _train.get_global_step()
    if params["decay"]:
        rate *= 1 - tf.cast(step, tf.float32) / params["train_steps"]
    # Under a strategy the collection also holds those of the replicas built before this one.
    scope = tf.compat.v1.get_default_graph().get_name_scope()
    loss = tf.add_n([loss, *tf.compat.v1.losses.get_regularization_losses(scope or None)])
    optimizer = _OPTIMIZERS[name](rate)
    # These optimizers take several passes over a whole table for a sparse gradient, one if dense.
    gradients = [
        (tf.convert_to_tensor(gradient), variable)
        for gradient, variable in optimizer.compute_gradients(loss)
        if gradient is not None
    ]
    return optimizer.apply_gradients(gradients, step)
