"""Three models for 28 by 28 images of ten classes."""

from typing import Any

import tensorflow as tf

from input_fns import Feature
from model_fns import Head, Layers, Optimizer, epochs, register_model


@register_model(
    "mnist_softmax",
    input="mnist",
    params=Optimizer.default_params(0.002, decay=False),
    train_steps=epochs(10, at_least=1000, at_most=10_000),
)
def mnist_softmax(
    features: dict[str, tf.Tensor], labels: tf.Tensor, mode: str, params: dict[str, Any]
) -> tf.estimator.EstimatorSpec:
    """Softmax regression on the pixels."""
    logits = Layers(mode, params["seed"]).dense("output", features["input_image"], 10)
    return _classify(logits, features, labels, mode, params)


@register_model(
    "mnist_mlp",
    input="mnist",
    params=Optimizer.default_params(0.002) | {"hidden_units": [256, 128], "dropout": 0.0},
    train_steps=epochs(10, at_least=1000, at_most=10_000),
)
def mnist_mlp(
    features: dict[str, tf.Tensor], labels: tf.Tensor, mode: str, params: dict[str, Any]
) -> tf.estimator.EstimatorSpec:
    """A multilayer perceptron."""
    layers = Layers(mode, params["seed"])
    pixels = features["input_image"]
    hidden = layers.mlp("hidden", pixels, params["hidden_units"], params["dropout"])
    logits = layers.dense("output", hidden, 10)
    return _classify(logits, features, labels, mode, params)


@register_model(
    "mnist_cnn",
    input="mnist",
    params=Optimizer.default_params(0.003)
    | {"filters": [16, 32], "hidden_units": [128], "dropout": 0.25},
    train_steps=epochs(6, at_least=1000, at_most=10_000),
)
def mnist_cnn(
    features: dict[str, tf.Tensor], labels: tf.Tensor, mode: str, params: dict[str, Any]
) -> tf.estimator.EstimatorSpec:
    """A small convolutional network."""
    layers = Layers(mode, params["seed"])
    images = tf.reshape(features["input_image"], [-1, 28, 28, 1])
    hidden = layers.convolutions("conv", images, params["filters"])
    hidden = layers.mlp("hidden", hidden, params["hidden_units"], params["dropout"])
    logits = layers.dense("output", hidden, 10)
    return _classify(logits, features, labels, mode, params)


def _classify(
    logits: tf.Tensor, features: Any, labels: Any, mode: str, params: dict[str, Any]
) -> tf.estimator.EstimatorSpec:
    head = Head.from_spec(params["spec"], Feature("int64", classes=10))
    return head.create_estimator_spec(features, mode, logits, labels, Optimizer.from_params(params))
