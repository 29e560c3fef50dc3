"""Which rows make each batch, for data in memory. Each is an op that advances when it is run."""

import math
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
import tensorflow as tf

# Puts an array in a variable that no checkpoint or graph file holds.
Hold: TypeAlias = Callable[[np.ndarray[Any, Any]], tf.Variable]
Order: TypeAlias = Callable[[Hold], tf.Tensor]

# After this many epochs their orders start again.
_WALKS = 4096


def shuffled(count: int, batch_size: int, seed: int, start_step: int, stride: int) -> Order:
    """A step's rows follow from the seed and the step alone.

    The rows are shuffled once. Each epoch then walks them from its own start with its own
    pace, which visits every row, and fills its last batch with rows from its first.
    """
    steps = math.ceil(count / batch_size)
    random = np.random.default_rng(seed)
    order = random.permutation(count)
    walks = random.integers(count, size=(_WALKS, 2))
    while (repeating := np.gcd(walks[:, 0], count) != 1).any():
        walks[repeating, 0] = random.integers(count, size=repeating.sum())

    def rows(hold: Hold) -> tf.Tensor:
        step = hold(np.array(start_step, np.int64)).count_up_to(np.iinfo(np.int64).max)
        if stride > 1:
            step = start_step + (step - start_step) * stride
        pace, start = tf.unstack(hold(walks).sparse_read(step // steps % _WALKS))
        places = step % steps * batch_size + np.arange(batch_size)
        return hold(order).sparse_read((start + pace * places) % count)

    return rows


def in_order(count: int, batch_size: int) -> Order:
    def rows(hold: Hold) -> tf.Tensor:
        # Past its limit the counter raises OutOfRangeError, as a finished dataset does.
        step = hold(np.array(0, np.int64)).count_up_to(math.ceil(count / batch_size))
        return tf.range(step * batch_size, tf.minimum((step + 1) * batch_size, count))

    return rows
