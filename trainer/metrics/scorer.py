"""Metrics from an export's predictions, for any of the rows."""

import dataclasses
import math
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from export.graphs.signatures import Signature
from export.predictor import Predictor
from input_fns import Spec
from trainer.metrics.rows import Batch, Mask, Rows

Column: TypeAlias = NDArray[Any]

BINARY, CLASSES, NUMBER, TEXT = "two classes", "classes", "number", "text"
# Each task's metrics, the main one first.
METRICS = {
    BINARY: ("auc", "accuracy", "loss"),
    CLASSES: ("accuracy", "loss"),
    NUMBER: ("rmse", "mae"),
    TEXT: ("exact_match",),
}
_OUTPUTS = {BINARY: "probabilities", CLASSES: "probabilities", NUMBER: "predictions", TEXT: "text"}
_LEAST_CHANCE = 1e-12


def task_of(signature: Signature, rows: Rows) -> str | None:
    """Returns None unless the labels and outputs are those of Estimator's heads or of ours."""
    labels = rows.first.labels
    if not isinstance(labels, np.ndarray) or labels.shape[1:] not in ((), (1,)):
        return None
    shapes = {key: tensor.shape or () for key, tensor in signature.outputs.items()}
    widths = shapes.get("probabilities", ())[1:]
    if labels.dtype.kind in "iu" and len(widths) == 1 and (widths[0] or 0) > 1:
        classes = (rows.spec.label and rows.spec.label.classes) or widths[0]
        return BINARY if classes == 2 else CLASSES
    if labels.dtype.kind == "f" and shapes.get("predictions") in ((None,), (None, 1)):
        return NUMBER
    return TEXT if labels.dtype.hasobject and shapes.get("text") == (None,) else None


@dataclasses.dataclass(frozen=True)
class Scored:
    """A model's answer to each row. Classes have the ids of the rows' own spec."""

    task: str
    truth: Column
    guess: Column
    weight: Column
    # For classes: the probability given to the true one, and to the second one.
    chance: Column
    positive: Column

    def value(self, metric: str, among: Mask | None = None) -> float:
        part = self if among is None else self.take(among)
        return float(_FORMULAS[metric](part)) if part.weight.sum() > 0 else math.nan

    def constant(self, metric: str, among: Mask | None = None) -> float:
        """Returns the score of the best answer that is the same for every row."""
        part = self if among is None else self.take(among)
        if not part.weight.sum() > 0:
            return math.nan
        values, codes = np.unique(part.truth, return_inverse=True)
        shares = np.bincount(codes, part.weight) / part.weight.sum()
        best = values[shares.argmax()]
        if self.task == NUMBER:
            median = values[np.searchsorted(shares.cumsum(), 0.5)]
            best = median if metric == "mae" else values @ shares
        guess = np.full(len(codes), best, part.truth.dtype)
        same = dataclasses.replace(part, guess=guess, chance=shares[codes], positive=0 * codes)
        return same.value(metric)

    def metrics(self) -> dict[str, float]:
        return {name: self.value(name) for name in METRICS[self.task]}

    def levelled(self) -> "Scored":
        """Takes out the predictions' bias, up to one deviation of the label."""
        deviation = self.constant("rmse")
        bias = np.clip(self.mean(self.guess - self.truth), -deviation, deviation)
        return dataclasses.replace(self, guess=self.guess - bias)

    def take(self, among: Mask) -> "Scored":
        columns = self.truth, self.guess, self.weight, self.chance, self.positive
        return Scored(self.task, *(column[among] for column in columns))

    def mean(self, values: Column) -> float:
        return float(np.average(values, weights=self.weight))

    def roc(self) -> tuple[Column, Column]:
        """Returns the shares of false and of true positives, at each threshold."""
        _, ranks = np.unique(-self.positive, return_inverse=True)
        counts = (np.bincount(ranks, self.weight * (self.truth == each)) for each in (0, 1))
        with np.errstate(invalid="ignore"):
            false, true = (np.append(0, each.cumsum()) / each.sum() for each in counts)
        return false, true


_FORMULAS: Mapping[str, Callable[[Scored], Any]] = {
    "accuracy": lambda s: s.mean(s.guess == s.truth),
    "exact_match": lambda s: s.mean(s.guess == s.truth),
    "auc": lambda s: np.trapezoid(*s.roc()[::-1]),
    "loss": lambda s: s.mean(-np.log(np.maximum(s.chance, _LEAST_CHANCE))),
    "rmse": lambda s: np.sqrt(s.mean(np.square(s.guess - s.truth))),
    "mae": lambda s: s.mean(np.abs(s.guess - s.truth)),
}


def score(predictor: Predictor, spec: Spec, rows: Rows, task: str) -> Scored:
    """`spec` is the export's, which may have other features and classes than the rows."""
    keys, output = predictor.signature().inputs, _OUTPUTS[task]
    their_ids = rows.class_ids_in(spec)
    parts = []
    for batch in rows.batches():
        features = rows.features_for(batch, spec)
        answers = predictor({key: features[key] for key in keys & features.keys()}, fetch=output)
        truth, guess = batch.labels.reshape(-1), answers[output]
        chance = positive = np.zeros(batch.rows, np.float32)
        if task == TEXT:
            truth, guess = _spelled_alike(truth, spec), _spelled_alike(guess, spec)
        elif task == NUMBER:
            truth, guess = truth.astype(float), guess.reshape(-1).astype(float)
        else:
            # The extra column is for a class that the model does not know.
            table = np.pad(guess, [(0, 0), (0, 1)])
            table = table if their_ids is None else table[:, their_ids]
            chance = table[np.arange(batch.rows), np.minimum(truth, table.shape[1] - 1)]
            positive = table[:, 1].copy()
            guess = np.where(table.max(axis=1) < guess.max(axis=1), -1, table.argmax(axis=1))
        parts.append((truth, guess, _weights(batch, rows.spec), chance, positive))
    return Scored(task, *map(np.concatenate, zip(*parts, strict=True)))


def _weights(batch: Batch, spec: Spec) -> Column:
    for name in spec.of_kind("weight"):
        return batch.features[name].astype(float).reshape(-1)
    return np.ones(batch.rows)


def _spelled_alike(texts: Column, spec: Spec) -> Column:
    """A model that writes words puts one space between them."""
    encoded = (text.encode() if isinstance(text, str) else text for text in texts)
    is_words = spec.label and spec.label.unit == "words"
    return np.array([b" ".join(t.split()) if is_words else t.strip() for t in encoded], object)
