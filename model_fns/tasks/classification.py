"""Labels that are classes: two, or more."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from estimator_base.display import Plot, Series
from input_fns import Feature, Spec
from model_fns.tasks import base
from model_fns.tasks.base import Array, Collected, Metric, Panel, Predictions, PredictionTensors

_AUC_BINS = 2**14
_MIN_PROBABILITY = 1e-12
_MAX_CLASSES = 15
_ROC_POINTS = 200


def _log_loss(predictions: Predictions) -> float:
    assert predictions.label_probabilities is not None
    losses = -np.log(np.maximum(predictions.label_probabilities, _MIN_PROBABILITY))
    return predictions.loss_scale * predictions.mean(losses)


def roc_curve(predictions: Predictions) -> tuple[Array, Array]:
    """Returns the false and the true positive rate at each threshold."""
    assert predictions.positive_probabilities is not None
    _, ranks = np.unique(-predictions.positive_probabilities, return_inverse=True)
    weights = (predictions.weights * (predictions.labels == label) for label in (0, 1))
    counts = (np.bincount(ranks, of_class) for of_class in weights)
    with np.errstate(invalid="ignore"):
        false, true = (np.append(0, count.cumsum()) / count.sum() for count in counts)
    return false, true


def _auc_ops(batch: PredictionTensors) -> tuple[tf.Tensor, tf.Tensor]:
    """The area under the ROC curve, or NaN with only one class.

    TensorFlow's own cuts probabilities evenly, which lumps a rare class's scores into few bins.
    """
    assert batch.logits is not None
    logits, keys = batch.logits[:, 1] - batch.logits[:, 0], tf.compat.v1.GraphKeys
    counts = tf.compat.v1.Variable(
        tf.zeros([2 * _AUC_BINS], tf.float64),
        trainable=False,
        collections=[keys.LOCAL_VARIABLES, keys.METRIC_VARIABLES],
        use_resource=True,
    )
    bins = tf.cast((tf.nn.softsign(logits / 4) + 1) / 2 * (_AUC_BINS - 1), tf.int32)
    bins = tf.clip_by_value(bins, 0, _AUC_BINS - 1) + _AUC_BINS * tf.cast(batch.labels, tf.int32)
    amounts = tf.ones_like(logits) if batch.weights is None else batch.weights
    update = counts.scatter_add(tf.IndexedSlices(tf.cast(amounts, tf.float64), bins))
    negatives, positives = counts[:_AUC_BINS], counts[_AUC_BINS:]
    wins = tf.reduce_sum(positives * (tf.cumsum(negatives) - negatives / 2))
    value = wins / (tf.reduce_sum(positives) * tf.reduce_sum(negatives))
    return tf.cast(value, tf.float32), update.op


class MulticlassTask(base.Task):
    """Its predictions have the names and shapes that Estimator's own heads give them."""

    output = "probabilities"
    metrics: Mapping[str, Metric] = {"accuracy": base.ACCURACY, "loss": Metric(_log_loss)}

    def predictions(self, logits: Any, label: Feature) -> tuple[dict[str, tf.Tensor], Any]:
        names = tf.constant(label.vocabulary or list(map(str, range(label.classes or 0))))
        class_ids = tf.argmax(logits, axis=1)[:, None]
        predictions = {
            "logits": logits,
            "probabilities": tf.nn.softmax(logits),
            "class_ids": class_ids,
            "classes": tf.gather(names, class_ids),
        }
        all_names = tf.broadcast_to(names, tf.shape(logits))
        scores = tf.estimator.export.ClassificationOutput(predictions["probabilities"], all_names)
        return predictions, {"classification": scores}

    def losses(self, logits: Any, labels: tf.Tensor, label: Feature) -> tf.Tensor:
        return tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits)

    def metric_inputs(self, logits: Any, labels: tf.Tensor, label: Feature) -> PredictionTensors:
        return PredictionTensors(labels, tf.argmax(logits, axis=1), logits)

    def fits(self, labels: Array, output_shape: base.Shape, label: Feature | None) -> bool:
        return labels.dtype.kind in "iu" and len(output_shape) == 2 and (output_shape[1] or 0) > 1

    def collect(self, labels: Array, outputs: Array, spec: Spec, ids: Array | None) -> Collected:
        # The extra column is for a class that the model does not know.
        table = np.pad(outputs, [(0, 0), (0, 1)])
        table = table if ids is None else table[:, ids]
        is_other_class = table.max(axis=1) < outputs.max(axis=1)
        columns = np.minimum(labels, table.shape[1] - 1)
        return {
            "labels": labels,
            "predicted": np.where(is_other_class, -1, table.argmax(axis=1)),
            "label_probabilities": table[np.arange(len(labels)), columns],
            "positive_probabilities": table[:, 1].copy(),
        }

    def baseline(self, predictions: Predictions, metric: str) -> Predictions:
        classes, shares, indices = predictions.label_shares()
        return dataclasses.replace(
            predictions.constant(classes[shares.argmax()]),
            label_probabilities=shares[indices],
            positive_probabilities=np.full(len(indices), shares[classes == 1].sum()),
        )

    def panel(self, predictions: Predictions, class_names: Sequence[str]) -> Panel:
        return Panel(confusion=confusion_matrix(predictions, class_names))


class BinaryTask(MulticlassTask):
    """The second class is the positive one."""

    metrics: Mapping[str, Metric] = {
        "auc": Metric(lambda p: np.trapezoid(*roc_curve(p)[::-1]), _auc_ops),
        **MulticlassTask.metrics,
    }

    def fits(self, labels: Array, output_shape: base.Shape, label: Feature | None) -> bool:
        is_classes = super().fits(labels, output_shape, label)
        return is_classes and ((label and label.classes) or output_shape[1]) == 2

    def panel(self, predictions: Predictions, class_names: Sequence[str]) -> Panel:
        roc = roc_points(predictions)
        return Panel(roc_plots([Series("", roc)]), confusion_matrix(predictions, class_names), roc)


MULTICLASS, BINARY = MulticlassTask(), BinaryTask()


def confusion_matrix(predictions: Predictions, names: Sequence[str]) -> base.ConfusionMatrix:
    """The commonest classes are shown, and the rest share a row and a column."""
    ids, sizes = np.unique(predictions.labels, return_counts=True)
    commonest = ids[np.argsort(-sizes, kind="stable")]
    only_predicted = np.setdiff1d(predictions.predicted[predictions.predicted >= 0], ids)
    kept = np.sort(np.concatenate([commonest, only_predicted])[:_MAX_CLASSES])
    labels, predicted = (
        np.where(np.isin(side, kept), np.searchsorted(kept, side), len(kept))
        for side in (predictions.labels, predictions.predicted)
    )
    size = max(len(kept), labels.max() + 1, predicted.max() + 1)
    counts = np.bincount(labels * size + predicted, minlength=size * size).reshape(size, size)
    shown = [names[id] if 0 <= id < len(names) else str(id) for id in kept]
    return base.ConfusionMatrix([*shown, "(others)"][:size], counts.tolist())


def roc_points(predictions: Predictions) -> list[tuple[float, float]]:
    """Returns points that are evenly spaced along the ROC curve."""
    false, true = roc_curve(predictions)
    indices = np.searchsorted(false + true, np.linspace(0, 2, _ROC_POINTS))
    kept = np.unique(np.clip(np.concatenate([indices - 1, indices]), 0, len(false) - 1))
    return list(zip(false[kept].tolist(), true[kept].tolist(), strict=True))


def roc_plots(curves: Sequence[Series]) -> list[Plot]:
    """Returns one plot of all the curves, or none if the rows were all of one class."""
    if not any(np.isfinite(point).all() for curve in curves for point in curve.points):
        return []
    chance = Series("", [(0, 0), (1, 1)], "quiet", "dashed")
    return [Plot("ROC curve: true positive rate", "false positive rate", [chance, *curves])]
