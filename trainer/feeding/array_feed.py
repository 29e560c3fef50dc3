"""Batches from arrays in memory."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from estimator_base.errors import DataError
from estimator_base.plugins.user_code import blame
from input_fns import Arrays
from input_fns.registry import InputPlugin
from trainer.feeding.conformance import found_features, found_label
from trainer.feeding.feed import Batches

# After this many epochs their orders start again.
_WALKS = 4096

_Hold = Callable[[np.ndarray[Any, Any]], tf.Variable]


class ArrayFeed:
    """Holds the arrays in variables, and gathers each batch by index within the step itself.

    That takes less time than asking a `tf.data` iterator for a batch that it has ready.
    """

    def __init__(
        self, plugin: InputPlugin, mode: str, arrays: Arrays, params: dict[str, Any]
    ) -> None:
        self.name, self.note = plugin.name, arrays.note
        self._mode, self._arrays, self._seed = mode, arrays, params["seed"]
        self.check_not_empty()
        self._batch_size = min(params["batch_size"], len(arrays))
        with blame(DataError, f"The input {plugin.name!r}"):
            features, labels = self.one_pass().input_fn()
        self.features = found_features(plugin, features)
        self.label = found_label(plugin, labels)
        if self.label and self.label.classes and arrays.labels is not None:
            wrong = np.argwhere((arrays.labels < 0) | (arrays.labels >= self.label.classes))
            if len(wrong):
                raise DataError(
                    f"Row {wrong[0, 0] + 1:,} of the {mode} data has the label "
                    f"{arrays.labels[tuple(wrong[0])]}, outside 0..{self.label.classes - 1}. "
                    "Correct the data, or the number of classes."
                )

    def known_steps(self) -> int:
        return math.ceil(len(self._arrays) / self._batch_size)

    count_steps = known_steps

    def fingerprint(self) -> str:
        return self._arrays.fingerprint()

    def check_not_empty(self) -> None:
        if not len(self._arrays):
            raise DataError(f"The input {self.name!r} has no {self._mode} rows. Check its data.")

    def endless(self, start_step: int) -> Batches:
        """A step's rows follow from the seed and the step alone.

        The rows are shuffled once. Each epoch then walks them from its own start with its own
        stride, which visits every row, and fills its last batch with rows from its first.
        """
        count, steps, size = len(self._arrays), self.known_steps(), self._batch_size
        random = np.random.default_rng(self._seed)
        order = random.permutation(count)
        walks = random.integers(count, size=(_WALKS, 2))
        while (repeating := np.gcd(walks[:, 0], count) != 1).any():
            walks[repeating, 0] = random.integers(count, size=repeating.sum())

        def rows(hold: _Hold) -> tf.Tensor:
            step = hold(np.array(start_step, np.int64)).count_up_to(np.iinfo(np.int64).max)
            stride, start = tf.unstack(hold(walks).sparse_read(step // steps % _WALKS))
            places = step % steps * size + np.arange(size)
            return hold(order).sparse_read((start + stride * places) % count)

        return _gather(self._arrays, rows)

    def one_pass(self) -> Batches:
        return self._in_order(self._arrays)

    def sample(self, rows: int) -> Batches:
        stride = max(1, len(self._arrays) // max(rows, self._batch_size))
        return self._in_order(self._arrays[::stride])

    def _in_order(self, arrays: Arrays) -> Batches:
        count, size = len(arrays), self._batch_size

        def rows(hold: _Hold) -> tf.Tensor:
            # Past its limit the counter raises OutOfRangeError, as a finished dataset does.
            first = size * hold(np.array(0, np.int64)).count_up_to(math.ceil(count / size))
            return tf.range(first, tf.minimum(first + size, count))

        return _gather(arrays, rows)


class _Loader(tf.estimator.SessionRunHook):
    """Fills variables from arrays, which so never become constants in the graph."""

    def __init__(self) -> None:
        self.initializers: list[tf.Operation] = []
        self.arrays: dict[tf.Tensor, Any] = {}

    def hold(self, array: np.ndarray[Any, Any]) -> tf.Variable:
        source = tf.compat.v1.placeholder(tf.as_dtype(array.dtype), array.shape)
        # In no collection, so that no checkpoint holds it.
        variable = tf.compat.v1.Variable(source, False, collections=[], use_resource=True)
        self.initializers.append(variable.initializer)
        self.arrays[source] = array
        return variable

    def after_create_session(self, session: tf.compat.v1.Session, coord: object) -> None:
        session.run(self.initializers, self.arrays)


def _gather(arrays: Arrays, next_rows: Callable[[_Hold], tf.Tensor]) -> Batches:
    loader = _Loader()

    def input_fn() -> tuple[dict[str, tf.Tensor], tf.Tensor | None]:
        loader.initializers, loader.arrays = [], {}
        with tf.name_scope("arrays"):
            # The batch size stays unknown to the model, as it is in serving.
            rows = tf.compat.v1.placeholder_with_default(next_rows(loader.hold), [None])
            features = {k: loader.hold(v).sparse_read(rows) for k, v in arrays.features.items()}
            labels = None if arrays.labels is None else loader.hold(arrays.labels).sparse_read(rows)
            return (arrays.transform(features) if arrays.transform else features), labels

    return Batches(input_fn, [loader])
