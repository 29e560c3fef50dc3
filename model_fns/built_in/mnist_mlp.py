from typing import Any

import tensorflow as tf

from model_fns.parts.heads import classify_digits
from model_fns.parts.layers import Layers
from model_fns.parts.schedules import epochs
from model_fns.registry import register_model


@register_model(
    "mnist_mlp",
    input="mnist",
    params={
        "learning_rate": 0.002,
        "optimizer": "adam",
        "decay": True,
        "hidden_units": [256, 128],
        "dropout": 0.0,
    },
    train_steps=epochs(10, at_least=1000, at_most=10_000),
)
def mnist_mlp(
    features: dict[str, tf.Tensor], labels: tf.Tensor, mode: str, params: dict[str, Any]
) -> tf.estimator.EstimatorSpec:
    """A multilayer perceptron."""
    layers = Layers(mode, params)
    logits = layers.dense("output", layers.hidden(features["input_image"]), 10)
    return classify_digits(logits, features, labels, mode, params)
