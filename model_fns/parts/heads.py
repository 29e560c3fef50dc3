"""From a model's last layer to predictions, loss and metrics."""

import dataclasses
from typing import Any

import tensorflow as tf

from estimator_base.errors import DataError
from input_fns import Feature
from model_fns.parts.metrics import auc
from model_fns.parts.optimizers import minimize
from model_fns.preprocessing.encoding import standardise
from model_fns.preprocessing.roles import with_role

_MODES = tf.estimator.ModeKeys
_export = tf.estimator.export
_metrics = tf.compat.v1.metrics


@dataclasses.dataclass(frozen=True)
class Head:
    """Classifies or regresses, as the label asks."""

    label: Feature
    features: dict[str, tf.Tensor]
    labels: tf.Tensor | None
    mode: str
    params: dict[str, Any]

    @classmethod
    def for_spec(cls, features: Any, labels: Any, mode: str, params: dict[str, Any]) -> "Head":
        label = params["spec"].label
        if label is None or label.dtype == "string" or label.shape:
            raise DataError(
                "This model needs an input that declares one label for each row, as in "
                'label=Feature("int64", classes=3) or label=Feature("float32").'
            )
        return cls(label, features, labels, mode, params)

    @property
    def units(self) -> int:
        return self.label.classes or 1

    def spec(self, outputs: tf.Tensor) -> tf.estimator.EstimatorSpec:
        """Predictions have the names and shapes that Estimator's own heads give them."""
        return self._classify(outputs) if self.label.classes else self._regress(outputs)

    def _classify(self, logits: tf.Tensor) -> tf.estimator.EstimatorSpec:
        if self.mode == _MODES.PREDICT:
            names = tf.constant(self.label.vocabulary or list(map(str, range(self.units))))
            class_ids = tf.argmax(logits, axis=1)[:, None]
            predictions = {
                "logits": logits,
                "probabilities": tf.nn.softmax(logits),
                "class_ids": class_ids,
                "classes": tf.gather(names, class_ids),
            }
            all_names = tf.broadcast_to(names, tf.shape(logits))
            scores = _export.ClassificationOutput(predictions["probabilities"], all_names)
            return _served(predictions, "classification", scores)
        losses = tf.nn.sparse_softmax_cross_entropy_with_logits(self.labels, logits)
        metrics = {}
        if self.mode == _MODES.EVAL:
            weights = weights_of(self.features, self.params)
            metrics["accuracy"] = _metrics.accuracy(self.labels, tf.argmax(logits, axis=1), weights)
            if self.units == 2:
                metrics["auc"] = auc(self.labels, logits[:, 1] - logits[:, 0], weights)
        return train_or_evaluate(losses, metrics, self.features, self.mode, self.params)

    def _regress(self, outputs: tf.Tensor) -> tf.estimator.EstimatorSpec:
        """The model learns the standardised label. Predictions and metrics are in its own units."""
        with_role(outputs, "standardised label")
        values = outputs * (self.label.deviation or 1) + (self.label.mean or 0)
        if self.mode == _MODES.PREDICT:
            return _served({"predictions": values}, "regression", _export.RegressionOutput(values))
        losses = tf.square(outputs[:, 0] - standardise(self.labels, self.label))
        metrics = {}
        if self.mode == _MODES.EVAL:
            truth, guess = tf.cast(self.labels, tf.float32), values[:, 0]
            weights = weights_of(self.features, self.params)
            metrics["rmse"] = _metrics.root_mean_squared_error(truth, guess, weights)
            metrics["mae"] = _metrics.mean_absolute_error(truth, guess, weights)
        return train_or_evaluate(losses, metrics, self.features, self.mode, self.params)


def _served(
    predictions: dict[str, tf.Tensor], name: str, output: Any
) -> tf.estimator.EstimatorSpec:
    outputs = {"serving_default": _export.PredictOutput(predictions), name: output}
    return tf.estimator.EstimatorSpec(_MODES.PREDICT, predictions, export_outputs=outputs)


def weights_of(features: dict[str, tf.Tensor], params: dict[str, Any]) -> tf.Tensor | None:
    """Returns each row's weight, scaled so that the training rows' mean is 1."""
    for name, feature in params["spec"].of_kind("weight").items():
        return tf.cast(features[name], tf.float32) / (feature.mean or 1)
    return None


def train_or_evaluate(
    losses: tf.Tensor, metrics: dict[str, Any], features: Any, mode: str, params: dict[str, Any]
) -> tf.estimator.EstimatorSpec:
    """`losses` has one for each row."""
    weights = weights_of(features, params)
    loss = tf.reduce_mean(losses if weights is None else losses * weights)
    if mode == _MODES.TRAIN:
        return tf.estimator.EstimatorSpec(mode, loss=loss, train_op=minimize(loss, params))
    return tf.estimator.EstimatorSpec(mode, loss=loss, eval_metric_ops=metrics)


def classify_digits(
    logits: tf.Tensor, features: Any, labels: Any, mode: str, params: dict[str, Any]
) -> tf.estimator.EstimatorSpec:
    return Head(Feature("int64", classes=10), features, labels, mode, params).spec(logits)
