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

# Small data sets shuffle several epochs at a time, to spread the cost of starting one.
_ROWS_A_SHUFFLE = 100_000


class ArrayFeed:
    """Holds the arrays in variables, and gathers each batch by index within the step itself.

    That beats prefetching whole batches from another core. Only the indices come from `tf.data`.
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

        An epoch's last batch is filled up with rows from its first.
        """
        rows, steps = len(self._arrays), self.known_steps()
        epochs = math.ceil(_ROWS_A_SHUFFLE / rows)

        def shuffle(index: np.int64) -> np.ndarray[Any, Any]:
            random = np.random.default_rng([self._seed, index])
            orders = random.permuted(np.tile(np.arange(rows), (epochs, 1)), axis=1)
            filled = np.hstack([orders, orders[:, : steps * self._batch_size - rows]])
            return filled.reshape(-1, self._batch_size)

        def batches_of(index: tf.Tensor) -> tf.data.Dataset:
            batches = tf.numpy_function(shuffle, [index], tf.int64)
            return tf.data.Dataset.from_tensor_slices(tf.ensure_shape(batches, [None, None]))

        first, done = divmod(start_step, epochs * steps)
        return _gather(
            self._arrays, lambda: tf.data.Dataset.counter(first).flat_map(batches_of).skip(done)
        )

    def one_pass(self) -> Batches:
        return self._in_order(self._arrays)

    def sample(self, rows: int) -> Batches:
        stride = max(1, len(self._arrays) // max(rows, self._batch_size))
        return self._in_order(self._arrays[::stride])

    def _in_order(self, arrays: Arrays) -> Batches:
        return _gather(arrays, lambda: tf.data.Dataset.range(len(arrays)).batch(self._batch_size))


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


def _gather(arrays: Arrays, make_indices: Callable[[], tf.data.Dataset]) -> Batches:
    loader = _Loader()

    def input_fn() -> tuple[dict[str, tf.Tensor], tf.Tensor | None]:
        options = tf.data.Options()
        options.autotune.enabled = False
        options.experimental_optimization.apply_default_optimizations = False
        with tf.name_scope("arrays"):
            iterator = tf.compat.v1.data.make_initializable_iterator(
                make_indices().with_options(options)
            )
            loader.initializers, loader.arrays = [iterator.initializer], {}
            rows = iterator.get_next()
            features = {k: loader.hold(v).sparse_read(rows) for k, v in arrays.features.items()}
            labels = None if arrays.labels is None else loader.hold(arrays.labels).sparse_read(rows)
            return (arrays.transform(features) if arrays.transform else features), labels

    return Batches(input_fn, [loader])
