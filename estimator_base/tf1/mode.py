"""Turns TensorFlow 1 on only while a plugin's own code runs. Ours needs TensorFlow 2."""

import contextlib
import sys
import threading
from collections.abc import Iterator

import tensorflow as tf

from estimator_base.bridge import internals
from estimator_base.tf1.imports import redirection

_lock = threading.Lock()
_undo = contextlib.ExitStack()
# Counted, since a strategy's replicas enter and leave in threads of their own, in any order.
_open_blocks = 0


@contextlib.contextmanager
def tensorflow_1() -> Iterator[None]:
    """Gives the block v1 behaviour, and the user's modules that it loads the v1 API for good."""
    global _open_blocks
    with _lock:
        if not _open_blocks:
            _undo.enter_context(internals.v1_behaviour())
            _undo.enter_context(_redirecting())
        _open_blocks += 1
    try:
        with internals.building_graphs():
            yield
    finally:
        with _lock:
            _open_blocks -= 1
            if not _open_blocks:
                _undo.close()


def keep_on_in_model_fn(result: object) -> None:
    """An Estimator that a plugin returns builds its graphs after the plugin's call has ended."""
    if isinstance(result, tf.compat.v1.estimator.Estimator):
        internals.around_model_fn(result, tensorflow_1)


@contextlib.contextmanager
def _redirecting() -> Iterator[None]:
    imports, earlier = redirection(), dict(sys.modules)
    was_on, imports.is_on = imports.is_on, True
    try:
        yield
    finally:
        imports.is_on = was_on
        for name, module in list(sys.modules.items()):
            if earlier.get(name) is not module:
                imports.keep_on_for(module)
