"""Optimizers by name."""

import dataclasses
import functools
from collections.abc import Mapping
from typing import Any, Self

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


@dataclasses.dataclass(frozen=True)
class Optimizer:
    """An optimizer to give a `Head`.

    Attributes:
        name: "adam", "adagrad", "ftrl", "momentum", "rmsprop" or "sgd".
        learning_rate: The rate at the first step.
        decay_steps: If given, the rate falls linearly to zero at this step.
    """

    name: str
    learning_rate: float
    decay_steps: int | None = None

    @staticmethod
    def default_params(learning_rate: float, decay: bool = True) -> dict[str, Any]:
        """Returns the params that `from_params` reads, for `register_model`. They choose Adam."""
        return {"learning_rate": learning_rate, "optimizer": "adam", "decay": decay}

    @classmethod
    def from_params(cls, params: Mapping[str, Any]) -> Self:
        """For a model with the params `optimizer`, `learning_rate` and `decay`, like ours."""
        decay_steps = params["train_steps"] if params["decay"] else None
        return cls(params["optimizer"], params["learning_rate"], decay_steps)

    def minimize(self, loss: tf.Tensor, global_step: tf.Variable) -> tf.Operation:
        """Returns a train_op, as the method of a `tf.compat.v1.train.Optimizer` does."""
        rate = self.learning_rate
        if self.name not in _OPTIMIZERS:
            raise ConfigError(f"Unknown optimizer {self.name!r}.", suggest(self.name, _OPTIMIZERS))
        if rate <= 0:
            raise ConfigError(f"The param learning_rate must be above 0; got {rate}.")
        if self.decay_steps:
            rate *= 1 - tf.cast(global_step, tf.float32) / self.decay_steps
        optimizer = _OPTIMIZERS[self.name](rate)
        # These optimizers take several passes over a table for a sparse gradient, and one if dense.
        pairs = optimizer.compute_gradients(loss)
        gradients = [(tf.convert_to_tensor(grad), var) for grad, var in pairs if grad is not None]
        return optimizer.apply_gradients(gradients, global_step)
