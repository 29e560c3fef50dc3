"""Batches from data in memory.

The columns are held in variables, and each batch is gathered by index within the step itself.
That takes less time than asking a `tf.data` iterator for a batch that it has ready.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from trainer.feeding.columns import Columns, Key, Part, used_keys
from trainer.feeding.feed import Batches
from trainer.feeding.row_orders import Order


def from_memory(columns: Columns, load: Callable[[frozenset[Key]], Part], order: Order) -> Batches:
    loader = _Loader(columns, load, order)
    return Batches(loader.input_fn, [loader])


class _Loader(tf.estimator.SessionRunHook):
    def __init__(
        self, columns: Columns, load: Callable[[frozenset[Key]], Part], order: Order
    ) -> None:
        self._columns, self._load, self._order = columns, load, order

    def input_fn(self) -> tuple[dict[str, tf.Tensor], Any]:
        self._contents: list[tuple[tf.Variable, np.ndarray[Any, Any]]] = []

        def hold(array: np.ndarray[Any, Any]) -> tf.Variable:
            self._contents.append((_variable(tf.TensorSpec(array.shape, array.dtype)), array))
            return self._contents[-1][0]

        with tf.name_scope("arrays"):
            # The batch size stays unknown to the model, as it is in serving.
            rows = tf.compat.v1.placeholder_with_default(self._order(hold), [None])
            self._variables = {key: _variable(each) for key, each in self._columns.layout.items()}
            self._batch = {key: each.sparse_read(rows) for key, each in self._variables.items()}
            return self._columns.as_input(self._batch)

    def begin(self) -> None:
        loaded = self._load(used_keys(self._batch))
        self._loaded = [(self._variables[key], array) for key, array in loaded.items()]

    def after_create_session(self, session: tf.compat.v1.Session, coord: object) -> None:
        contents = self._contents + self._loaded
        feeds = {variable.initial_value: array for variable, array in contents}
        session.run([variable.initializer for variable, _ in contents], feeds)


def _variable(spec: tf.TensorSpec) -> tf.Variable:
    """Fed from a placeholder and in no collection, so that no graph file or checkpoint holds it."""
    source = tf.compat.v1.placeholder(spec.dtype, spec.shape)
    return tf.compat.v1.Variable(source, False, collections=[], use_resource=True, shape=spec.shape)
