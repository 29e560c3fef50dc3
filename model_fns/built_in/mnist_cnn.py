from typing import Any

import tensorflow as tf

from model_fns.parts.heads import classify_digits
from model_fns.parts.layers import Layers
from model_fns.parts.schedules import epochs
from model_fns.registry import register_model


@register_model(
    "mnist_cnn",
    input="mnist",
    params={
        "learning_rate": 0.003,
        "optimizer": "adam",
        "decay": True,
        "filters": [16, 32],
        "hidden_units": [128],
        "dropout": 0.25,
    },
    train_steps=epochs(6, at_least=1000, at_most=10_000),
)
def mnist_cnn(
    features: dict[str, tf.Tensor], labels: tf.Tensor, mode: str, params: dict[str, Any]
) -> tf.estimator.EstimatorSpec:
    """A small convolutional network."""
    layers = Layers(mode, params)
    images = tf.reshape(features["input_image"], [-1, 28, 28, 1])
    hidden = layers.hidden(layers.convolutions(images, params["filters"]))
    logits = layers.dense("output", hidden, 10)
    return classify_digits(logits, features, labels, mode, params)
