"""The pipeline of an input that gives its rows as `Arrays` or `Chunks`, for us to batch."""

import copy
import functools
import math
from collections.abc import Callable, Iterator
from typing import Any, Self

import numpy as np

from estimator_base.errors import DataError
from estimator_base.progress import Progress
from estimator_base.user_code import wrap_user_errors
from input_fns import Arrays, Chunks, Spec
from input_fns.registry import InputPlugin
from trainer.inputs import batching
from trainer.inputs.batching import ColumnArrays, ColumnKey, ColumnSource, from_disk, from_memory
from trainer.inputs.pipeline import Batches
from trainer.inputs.validation import found_features, found_label

# Chunks that take more than this are batched from disk.
MAX_BYTES_IN_MEMORY = 2**28


class ArrayPipeline:
    """It shuffles by the seed and the step alone, so a resumed run gets the same batches."""

    def __init__(
        self,
        plugin: InputPlugin,
        mode: str,
        rows: Arrays | Chunks,
        params: dict[str, Any],
        preprocessor: Callable[[Spec], batching.Preprocessor],
    ) -> None:
        self.name, self._mode, self._rows, self._seed = plugin.name, mode, rows, params["seed"]
        self.check_not_empty()
        self._batch_size = min(params["batch_size"], len(rows))
        self._load = functools.cache(lambda keys: batching.concatenate(list(self._parts(keys))))
        self._blocks = functools.cache(lambda keys: batching.BlockFile(self._parts(keys)))
        self.chunks = rows if isinstance(rows, Chunks) else None
        if isinstance(rows, Chunks):
            self.notes, self.unseen_share = list(rows.notes), rows.missed_share
            self.features, self.label = dict(rows.spec.features), rows.spec.label
            self._columns = ColumnSource(rows.parts, preprocessor(params["spec"] or rows.spec))
            self._fits = len(rows) * self._columns.bytes_per_row <= MAX_BYTES_IN_MEMORY
        else:
            self.notes, self.unseen_share = [rows.note] if rows.note else [], 0.0
            self._columns, self._fits = ColumnSource([rows], None), True
            with wrap_user_errors(DataError, f"The input {plugin.name!r}"):
                features, labels = self.one_pass().input_fn()
            self.features = found_features(plugin, features)
            self.label = found_label(plugin, labels)
            self._check_labels(rows)

    def in_batches_of(self, batch_size: int) -> Self:
        """The copy shares what has been read and preprocessed."""
        other = copy.copy(self)
        other._batch_size = min(batch_size, len(self._rows))
        return other

    def known_steps(self) -> int:
        return math.ceil(len(self._rows) / self._batch_size)

    count_steps = known_steps

    def fingerprint(self) -> str | None:
        rows = self._rows
        return rows.fingerprint if isinstance(rows, Chunks) else rows.fingerprint()

    def check_not_empty(self) -> None:
        if not len(self._rows):
            raise DataError(f"The input {self.name!r} has no {self._mode} rows.", "Check its data.")

    def repeated(self, start_step: int, stride: int = 1) -> Batches:
        shuffle = self._batch_size, self._seed, start_step, stride
        if not self._fits:
            return from_disk(self._columns, lambda keys: self._blocks(keys).shuffled(*shuffle))
        order = batching.shuffled_order(len(self._rows), *shuffle)
        return from_memory(self._columns, self._load, order)

    def one_pass(self) -> Batches:
        if not self._fits:
            size = self._batch_size
            return from_disk(self._columns, lambda keys: self._blocks(keys).in_order(size))
        order = batching.sequential_order(len(self._rows), self._batch_size)
        return from_memory(self._columns, self._load, order)

    def sample(self, rows: int) -> Batches:
        first = self._columns.first
        some = first[:: max(1, len(first) // max(rows, self._batch_size))]
        order = batching.sequential_order(len(some), self._batch_size)
        return from_memory(self._columns, lambda keys: next(self._columns.parts(keys, some)), order)

    def _parts(self, keys: frozenset[ColumnKey]) -> Iterator[ColumnArrays]:
        done = 0
        with Progress("preprocess", unit="rows", total=len(self._rows), only_if_slow=True) as bar:
            for part in self._columns.parts(keys or self._columns.layout):
                bar.update(done := done + batching.rows_in(part))
                yield part
        if done != len(self._rows):
            raise DataError(
                f"The input {self.name!r} gave {done:,} rows, but declared {len(self._rows):,}."
            )

    def _check_labels(self, rows: Arrays) -> None:
        if self.label and self.label.classes and rows.labels is not None:
            wrong = np.argwhere((rows.labels < 0) | (rows.labels >= self.label.classes))
            if len(wrong):
                raise DataError(
                    f"Row {wrong[0, 0] + 1:,} of the {self._mode} data has the label "
                    f"{rows.labels[tuple(wrong[0])]}, outside 0..{self.label.classes - 1}.",
                    "Correct the data, or the number of classes.",
                )
