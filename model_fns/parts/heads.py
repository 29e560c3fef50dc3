"""From logits to predictions, loss and metrics."""

from typing import Any

import tensorflow as tf

from model_fns.parts.optimizers import minimize


def classify(
    logits: tf.Tensor, labels: tf.Tensor | None, mode: str, params: dict[str, Any]
) -> tf.estimator.EstimatorSpec:
    """Outputs have the names and shapes that Estimator's own classifiers give them."""
    if mode == tf.estimator.ModeKeys.PREDICT:
        class_ids = tf.argmax(logits, axis=1)[:, None]
        predictions = {
            "logits": logits,
            "probabilities": tf.nn.softmax(logits),
            "class_ids": class_ids,
            "classes": tf.as_string(class_ids),
        }
        return tf.estimator.EstimatorSpec(mode, predictions=predictions)
    loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits))
    if mode == tf.estimator.ModeKeys.TRAIN:
        return tf.estimator.EstimatorSpec(mode, loss=loss, train_op=minimize(loss, params))
    metrics = {"accuracy": tf.compat.v1.metrics.accuracy(labels, tf.argmax(logits, axis=1))}
    return tf.estimator.EstimatorSpec(mode, loss=loss, eval_metric_ops=metrics)
