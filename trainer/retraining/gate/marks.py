"""One model's score on any part of some rows, by its export or by its own metric."""

import dataclasses
import functools
import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from export.predictor import Predictor
from input_fns import Spec
from trainer.metrics.goal import Goal
from trainer.metrics.rows import Batch, Mask, Rows, thinned
from trainer.metrics.scorer import NUMBER, score

_CONSTANTS_TO_TRY = 16
_ROWS_TO_CHOOSE_A_CONSTANT = 2000


class Marks(NamedTuple):
    value: Callable[[Mask], float]
    # What a constant prediction scores.
    constant: Callable[[Mask], float]
    # For a number: the score once a drift in its level is allowed for.
    levelled: Callable[[Mask], float] | None = None


Contestant: TypeAlias = Callable[[Rows], Marks]


def by_export(predictor: Predictor, spec: Spec, task: str, metric: str) -> Contestant:
    def marks(rows: Rows) -> Marks:
        scored = score(predictor, spec, rows, task)
        ways = [scored.value, scored.constant]
        if task == NUMBER:
            ways.append(scored.levelled().value)
        return Marks(*(functools.partial(way, metric) for way in ways))

    return marks


def by_own_metric(
    measure: Callable[[Iterable[Batch]], float], spec: Spec, goal: Goal
) -> Contestant:
    def marks(rows: Rows) -> Marks:
        own = _OwnMarks(measure, spec, goal, rows)
        return Marks(own.value, own.constant)

    return marks


@dataclasses.dataclass
class _OwnMarks:
    measure: Callable[[Iterable[Batch]], float]
    spec: Spec
    goal: Goal
    rows: Rows

    def value(self, among: Mask) -> float:
        return self.measure(self._batches(among))

    def constant(self, among: Mask) -> float:
        """The outputs may be anything, but one row's features for all make them constant."""
        return self.measure(self._alike(among, self._best_row))

    @functools.cached_property
    def _best_row(self) -> int:
        some = thinned(self.rows.everything, _ROWS_TO_CHOOSE_A_CONSTANT)
        tried = [self.measure(self._alike(some, row)) for row in range(_CONSTANTS_TO_TRY)]
        gains = [self.goal.gain(each, 0) for each in tried]
        return int(np.nan_to_num(gains, nan=-math.inf).argmax())

    def _alike(self, among: Mask, row: int) -> Iterator[Batch]:
        first = next(self._batches(self.rows.everything))
        # Padded batches differ in shape, and their labels may have to match it.
        models: dict[Any, Batch] = {first.row_shapes: first}
        for batch in self._batches(among):
            model = models.setdefault(batch.row_shapes, batch)
            features = model.take(np.full(batch.rows, row % model.rows)).features
            weights = {name: batch.features[name] for name in self.spec.of_kind("weight")}
            yield Batch(features | weights, batch.labels)

    def _batches(self, among: Mask) -> Iterator[Batch]:
        their_ids = self.rows.class_ids_in(self.spec)
        for found in self.rows.batches(among):
            batch = Batch(self.rows.features_for(found, self.spec), found.labels)
            if their_ids is not None:
                batch = batch._replace(labels=their_ids[batch.labels])
                batch = batch.take(batch.labels >= 0)
            if batch.rows:
                yield batch
