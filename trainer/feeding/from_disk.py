"""Batches from data that does not fit in memory."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from input_fns.spool import Spool
from trainer.feeding.columns import Columns, Key, Part, concatenate, rows_in, used_keys
from trainer.feeding.feed import Batches

_BYTES_A_BLOCK = 2**15
_BLOCKS_A_WINDOW = 2048


class Blocks:
    """Rows on disk in small blocks.

    An epoch takes the blocks in a random order and shuffles the rows of many together, so each
    batch draws on thousands of places in the files, however they were sorted.
    """

    def __init__(self, parts: Iterable[Part]) -> None:
        self._blocks: Spool[Part] = Spool()
        self._rows = 0
        for part in parts:
            rows = rows_in(part)
            size = max(1, _BYTES_A_BLOCK * rows // sum(array.nbytes for array in part.values()))
            for start in range(0, rows, size):
                self._blocks.append({key: each[start : start + size] for key, each in part.items()})
            self._rows += rows

    def in_order(self, batch_size: int) -> Iterator[Part]:
        return _batched(self._windows(np.arange(len(self._blocks))), batch_size)

    def shuffled(self, batch_size: int, seed: int, start_step: int, stride: int) -> Iterator[Part]:
        """A step's rows follow from the seed and the step alone."""

        def epoch(number: int) -> Iterator[Part]:
            random = np.random.default_rng([seed, number])
            for window in self._windows(random.permutation(len(self._blocks))):
                order = random.permutation(rows_in(window))
                yield {key: array[order] for key, array in window.items()}

        first, done = divmod(start_step, math.ceil(self._rows / batch_size))
        epochs = (_batched(epoch(number), batch_size) for number in itertools.count(first))
        return itertools.islice(itertools.chain.from_iterable(epochs), done, None, stride)

    def _windows(self, order: np.ndarray[Any, Any]) -> Iterator[Part]:
        # Of equal sizes, since a small last window would be a poor mix.
        for indices in np.array_split(order, math.ceil(len(order) / _BLOCKS_A_WINDOW)):
            yield concatenate([self._blocks[index] for index in indices])


def _batched(windows: Iterable[Part], batch_size: int) -> Iterator[Part]:
    left: list[Part] = []
    for window in windows:
        window = concatenate([*left, window])
        whole = rows_in(window) // batch_size * batch_size
        for start in range(0, whole, batch_size):
            yield {key: array[start : start + batch_size] for key, array in window.items()}
        left = [{key: array[whole:].copy() for key, array in window.items()}]
    yield from (part for part in left if rows_in(part))


def from_disk(columns: Columns, start: Callable[[frozenset[Key]], Iterator[Part]]) -> Batches:
    reader = _Reader(columns, start)
    return Batches(reader.input_fn, [reader])


class _Reader(tf.estimator.SessionRunHook):
    def __init__(self, columns: Columns, start: Callable[[frozenset[Key]], Iterator[Part]]) -> None:
        self._columns, self._start = columns, start

    def input_fn(self) -> tuple[dict[str, tf.Tensor], Any]:
        layout = self._columns.layout
        unused = {key: np.zeros(0, each.dtype.as_numpy_dtype) for key, each in layout.items()}

        def next_batch() -> list[np.ndarray[Any, Any]]:
            # TensorFlow turns StopIteration into the OutOfRangeError that ends an evaluation.
            return list((unused | next(self._batches)).values())

        tensors = tf.numpy_function(next_batch, [], [each.dtype for each in layout.values()])
        self._batch = dict(zip(layout, tf.nest.flatten(tensors), strict=True))
        for key, tensor in self._batch.items():
            tensor.set_shape(layout[key].shape)
        return self._columns.as_input(self._batch)

    def begin(self) -> None:
        self._batches = self._start(used_keys(self._batch))
