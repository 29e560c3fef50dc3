"""Linear and logistic regression."""

from typing import Any

import tensorflow as tf

from model_fns import Head, Layers, Optimizer, batches_of, epochs, preprocess, register_model

_DEFAULTS: dict[str, Any] = {
    "params": Optimizer.default_params(0.03) | {"l2": 1.0},
    "batch_size": batches_of(at_least=32, at_most=2048),
    "train_steps": epochs(10, at_least=400, at_most=6000),
}


@register_model("linear_regression", label="number", **_DEFAULTS)
def linear_regression(
    features: dict[str, tf.Tensor], labels: tf.Tensor, mode: str, params: dict[str, Any]
) -> tf.estimator.EstimatorSpec:
    """Least squares."""
    return _linear_model(features, labels, mode, params)


@register_model("linear_classifier", label="category", **_DEFAULTS)
def linear_classifier(
    features: dict[str, tf.Tensor], labels: tf.Tensor, mode: str, params: dict[str, Any]
) -> tf.estimator.EstimatorSpec:
    """Logistic regression, for two classes or more."""
    return _linear_model(features, labels, mode, params)


def _linear_model(
    features: dict[str, tf.Tensor], labels: tf.Tensor, mode: str, params: dict[str, Any]
) -> tf.estimator.EstimatorSpec:
    head = Head.from_spec(params["spec"])
    layers = Layers(mode, params["seed"], params["spec"].rows)
    inputs = preprocess(features, params)
    logits = layers.linear("linear", inputs, head.logits_dimension, params["l2"])
    return head.create_estimator_spec(features, mode, logits, labels, Optimizer.from_params(params))
