"""From a model's last layer to its predictions, loss, metrics and train_op."""

import dataclasses
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import tensorflow as tf

from estimator_base.errors import DataError, ModelError
from input_fns import Feature, Spec
from model_fns.tasks import task_of_label

_MODES = tf.estimator.ModeKeys


@dataclasses.dataclass(frozen=True)
class Head:
    """Classifies or regresses, as the label asks, with the outputs of the built-in models.

    Attributes:
        label: What to predict. With `classes` it is a class id, and otherwise a number.
        weight_name: The feature that weights each row in the loss and the metrics.
        mean_weight: What the weights are divided by.
    """

    label: Feature
    weight_name: str | None = None
    mean_weight: float = 1.0

    @classmethod
    def from_spec(cls, spec: Spec, label: Feature | None = None) -> Self:
        """Returns the head for a run's data, with the weights of `--weight`.

        Args:
            spec: `params["spec"]`.
            label: What to predict, in place of the spec's label, which must be a class or a number.
        """
        if label is None:
            label = spec.label
            if label is None or label.dtype == "string" or label.shape:
                raise DataError(
                    "This model needs an input that declares one label for each row, as in "
                    'label=Feature("int64", classes=3) or label=Feature("float32").'
                )
        return cls(label, spec.weight_name, mean_weight_of(spec))

    @property
    def logits_dimension(self) -> int:
        """The width of the last layer: the number of classes, or 1 for a number."""
        return self.label.classes or 1

    def weights(self, features: Mapping[str, tf.Tensor]) -> tf.Tensor | None:
        """Returns each row's weight, or None if all rows count the same."""
        if self.weight_name is None:
            return None
        return tf.cast(features[self.weight_name], tf.float32) / self.mean_weight

    def create_estimator_spec(
        self,
        features: Mapping[str, tf.Tensor],
        mode: str,
        logits: Any,
        labels: tf.Tensor | None,
        optimizer: Any,
    ) -> tf.estimator.EstimatorSpec:
        """Returns what a model_fn returns.

        Args:
            features: The model_fn's features.
            mode: The model_fn's mode.
            logits: `[batch, logits_dimension]`, with no activation. For a number it is the
                standardised label. For a text label it is a `SequenceDecoder`.
            labels: The model_fn's labels.
            optimizer: An `Optimizer`, or any `tf.compat.v1.train.Optimizer`. It minimises the
                mean loss plus the graph's `REGULARIZATION_LOSSES`.
        """
        task, shape = task_of_label(self.label), [None, self.logits_dimension]
        if tf.is_tensor(logits) and not logits.shape.is_compatible_with(shape):
            problem = f"The head takes logits of the shape {shape}, but got {logits.shape}."
            raise ModelError(problem, "Give the last layer head.logits_dimension units.")
        if mode == _MODES.PREDICT:
            predictions, others = task.predictions(logits, self.label)
            outputs = {"serving_default": tf.estimator.export.PredictOutput(predictions), **others}
            return tf.estimator.EstimatorSpec(mode, predictions, export_outputs=outputs)
        losses, weights = task.losses(logits, labels, self.label), self.weights(features)
        loss = tf.reduce_mean(losses if weights is None else losses * weights)
        if mode == _MODES.EVAL:
            batch = task.metric_inputs(logits, labels, self.label)._replace(weights=weights)
            metrics = {name: m.ops(batch) for name, m in task.metrics.items() if m.ops}
            return tf.estimator.EstimatorSpec(mode, loss=loss, eval_metric_ops=metrics)
        # Under a strategy the collection also holds those of the replicas built before this one.
        scope = tf.compat.v1.get_default_graph().get_name_scope()
        total = tf.add_n([loss, *tf.compat.v1.losses.get_regularization_losses(scope or None)])
        train_op = optimizer.minimize(total, tf.compat.v1.train.get_global_step())
        return tf.estimator.EstimatorSpec(mode, loss=loss, train_op=train_op)


def mean_weight_of(spec: Spec) -> float:
    """Returns the training rows' mean weight, or 1 if it is not known."""
    mean = spec.features[spec.weight_name].mean if spec.weight_name else None
    return float(np.mean(mean or 1))
