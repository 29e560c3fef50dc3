"""Evaluation rows as arrays, so that several models can be scored on the very same ones."""

import contextlib
import math
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from estimator_base.errors import DataError
from estimator_base.failpoints import failpoint
from estimator_base.user_code import op_error_text
from input_fns import Feature, Spec
from input_fns.spool import Spool
from trainer.feeding.feed import Feed
from trainer.feeding.graph_feed import MOST_BATCHES_IN_A_PASS

# Marks some of the rows.
Mask: TypeAlias = NDArray[np.bool_]

_ROWS_A_BATCH = 1024
_BYTES_A_BATCH = 2**21
_ROWS_A_STRETCH = 100


class Batch(NamedTuple):
    features: dict[str, NDArray[Any]]
    # An array, a structure of them, or None.
    labels: Any

    @property
    def arrays(self) -> list[NDArray[Any]]:
        return [each for each in tf.nest.flatten(self) if each is not None]

    @property
    def rows(self) -> int:
        return len(self.arrays[0])

    @property
    def row_shapes(self) -> tuple[tuple[int, ...], ...]:
        return tuple(each.shape[1:] for each in self.arrays)

    def take(self, rows: Any) -> "Batch":
        return tf.nest.map_structure(lambda each: each if each is None else each[rows], self)


class Rows:
    """Raw features and labels, as the input gave them to a model of `spec`."""

    def __init__(self, batches: Iterable[Batch], spec: Spec) -> None:
        self.spec = spec
        self._batches: Spool[Batch] = Spool()
        self._ends = [0]
        for batch in _merged(batches):
            self._batches.append(batch)
            self._ends.append(self._ends[-1] + batch.rows)

    @classmethod
    def of_feed(cls, feed: Feed, spec: Spec, most_batches: int | None) -> "Rows":
        if feed.chunks:  # All of them, since the first batches would be the oldest files alone.
            return cls((Batch(part.features, part.labels) for part in feed.chunks.parts), spec)
        return cls(_read(feed, most_batches or MOST_BATCHES_IN_A_PASS), spec)

    def __len__(self) -> int:
        return self._ends[-1]

    @property
    def first(self) -> Batch:
        return self._batches[0]

    @property
    def everything(self) -> Mask:
        return np.ones(len(self), bool)

    def batches(self, among: Mask | None = None) -> Iterator[Batch]:
        for index in range(len(self._batches)):
            chosen = None if among is None else among[self._ends[index] : self._ends[index + 1]]
            if chosen is None or chosen.any():
                yield self._batches[index].take(slice(None) if chosen is None else chosen)

    def sample(self, most_rows: int, most_bytes: int, among: Mask | None = None) -> "Rows":
        most = min(most_rows, max(1, most_bytes * len(self) // self._batches.size))
        chosen = thinned(self.everything if among is None else among, most)
        return Rows(self.batches(chosen), self.spec)

    def features_for(self, batch: Batch, spec: Spec) -> dict[str, NDArray[Any]]:
        """Returns what a model of another spec takes. What these rows lack is missing."""
        features = {}
        for name, wanted in spec.features.items():
            if name in batch.features and _is_same_type(self.spec.features.get(name), wanted):
                features[name] = batch.features[name]
            elif wanted.missing is None:
                raise DataError(f"The rows have no {name} as {wanted}.")
            else:
                shape = [batch.rows, *(size or 1 for size in wanted.shape)]
                dtype = tf.as_dtype(wanted.dtype).as_numpy_dtype
                features[name] = np.full(shape, wanted.missing, dtype)
        return features

    def class_ids_in(self, spec: Spec) -> NDArray[np.int64] | None:
        """Returns the other spec's id, or -1, for each of our classes, if both name theirs."""
        ours, theirs = class_names(self.spec), class_names(spec)
        ids = {name: index for index, name in enumerate(theirs)}
        return np.array([ids.get(name, -1) for name in ours]) if ours and theirs else None


def class_names(spec: Spec) -> list[str]:
    return list(spec.label.vocabulary or ()) if spec.label and spec.label.classes else []


def thinned(among: Mask, most: int) -> Mask:
    """Keeps about `most` of the marked rows, in short stretches from end to end."""
    places = np.flatnonzero(among)
    stretches = np.arange(len(places)) // min(_ROWS_A_STRETCH, most)
    kept = np.zeros_like(among)
    kept[places[stretches % max(1, math.ceil(len(places) / most)) == 0]] = True
    return kept


def _is_same_type(found: Feature | None, wanted: Feature) -> bool:
    return bool(found and found.fits(wanted))


def _merged(batches: Iterable[Batch]) -> Iterator[Batch]:
    """Gives batches of a size at which a model runs fast, in bounded memory."""

    def joined(parts: list[Batch]) -> Batch:
        return tf.nest.map_structure(lambda *x: x[0] if x[0] is None else np.concatenate(x), *parts)

    pending: list[Batch] = []
    for whole in filter(lambda batch: batch.rows, batches):
        bytes_a_row = sum(each.nbytes for each in whole.arrays) / whole.rows
        size = max(1, min(_ROWS_A_BATCH, int(_BYTES_A_BATCH / bytes_a_row)))
        for start in range(0, whole.rows, size):
            part = whole.take(slice(start, start + size))
            is_full = sum(each.rows for each in pending) + part.rows > size
            if pending and (is_full or pending[0].row_shapes != part.row_shapes):
                yield joined(pending)
                pending = []
            pending.append(part)
    if pending:
        yield joined(pending)


def _read(feed: Feed, most_batches: int) -> Iterator[Batch]:
    failpoint("eval_set.read")
    input_fn, hooks = feed.one_pass()
    with contextlib.ExitStack() as stack:
        with tf.Graph().as_default():
            tf.compat.v1.train.create_global_step()
            features, labels = input_fn()
            tensors = tf.nest.map_structure(
                tf.identity, (features, () if labels is None else labels)
            )
            session = stack.enter_context(tf.compat.v1.train.MonitoredSession(hooks=hooks))
        try:
            for _ in range(most_batches):
                found, answers = session.run(tensors)
                yield Batch(found, None if labels is None else answers)
        except tf.errors.OutOfRangeError:
            return
        except tf.errors.OpError as error:
            raise DataError(f"The input {feed.name!r} failed: {op_error_text(error)}") from error
