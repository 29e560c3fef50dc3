"""Layers whose randomness depends only on the run's seed, their name and the step.

TensorFlow's own seeds follow from how many ops were built before, and its random state is not
in a checkpoint, so neither would give a resumed run the weights of an unbroken one.
"""

import dataclasses
import math
import zlib
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from estimator_base.errors import ConfigError


@dataclasses.dataclass(frozen=True)
class Layers:
    mode: str
    params: dict[str, Any]

    def weights(self, name: str, shape: Sequence[int], limit: float | None = None) -> tf.Variable:
        """Makes a variable drawn evenly from ±limit, by default Glorot's."""
        if min(shape) < 1:
            raise ConfigError(
                f"The layer {name} would have the shape {shape}. Use sizes from 1 up."
            )
        if limit is None:
            limit = math.sqrt(6 / (math.prod(shape[:-2]) * (shape[-2] + shape[-1])))
        if not limit:
            return tf.Variable(tf.zeros(shape), name=name)
        start = tf.random.stateless_uniform(shape, [self._key(name), 0], -limit, limit)
        return tf.Variable(start, name=name)

    def table(self, name: str, ids: int, size: int, limit: float) -> tf.Variable:
        """Makes a row of weights for each id, held back by the param `l2`.

        The pull is weighed against all the training rows, so it keeps a rare id from memorising
        its few rows, and hardly touches a common one.
        """
        table = self.weights(name, [ids, size], limit)
        is_training = self.mode == tf.estimator.ModeKeys.TRAIN
        if is_training and self.params["l2"] and self.params["spec"].rows:
            penalty = self.params["l2"] / self.params["spec"].rows * tf.nn.l2_loss(table)
            tf.compat.v1.add_to_collection(tf.compat.v1.GraphKeys.REGULARIZATION_LOSSES, penalty)
        return table

    def dense(
        self, name: str, x: tf.Tensor, units: int, activation: Callable[..., Any] | None = None
    ) -> tf.Tensor:
        kernel = self.weights(f"{name}/kernel", [x.shape[-1], units])
        y = tf.nn.bias_add(tf.matmul(x, kernel), self.weights(f"{name}/bias", [units], limit=0))
        return activation(y) if activation else y

    def hidden(self, x: tf.Tensor) -> tf.Tensor:
        """A ReLU layer with dropout for each size in the param `hidden_units`."""
        for index, units in enumerate(self.params["hidden_units"]):
            name = f"hidden_{index}"
            x = self.dropout(name, self.dense(name, x, units, tf.nn.relu))
        return x

    def convolutions(self, images: tf.Tensor, widths: Sequence[int]) -> tf.Tensor:
        """A 3x3 convolution and a 2x2 pooling for each width; the result is flat."""
        for index, filters in enumerate(widths):
            kernel = self.weights(f"conv_{index}/kernel", [3, 3, images.shape[-1], filters])
            bias = self.weights(f"conv_{index}/bias", [filters], limit=0)
            images = tf.nn.relu(tf.nn.bias_add(tf.nn.conv2d(images, kernel, 1, "SAME"), bias))
            images = tf.nn.max_pool2d(images, 2, 2, "SAME")
        return tf.reshape(images, [-1, math.prod(images.shape[1:])])

    def dropout(self, name: str, x: tf.Tensor) -> tf.Tensor:
        """Drops the share of `x` that the param `dropout` gives, in training only."""
        rate = self.params["dropout"]
        if not 0 <= rate < 1:
            raise ConfigError(f"The param dropout must be at least 0 and below 1; got {rate}.")
        if self.mode != tf.estimator.ModeKeys.TRAIN or not rate:
            return x
        seed = tf.stack([self._key(f"{name}/dropout"), tf.compat.v1.train.get_global_step()])
        return tf.nn.experimental.stateless_dropout(x, rate, seed)

    def _key(self, name: str) -> int:
        return zlib.crc32(f"{self.params['seed']}/{name}".encode()) >> 1
