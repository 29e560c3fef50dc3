"""The model for images."""

import dataclasses
from typing import Any

import tensorflow as tf

from estimator_base.errors import DataError
from model_fns import Head, Layers, Optimizer, batches_of, epochs, preprocess, register_model

# Larger images get more layers, until their longer side is no more than this.
_LAST_SIDE = 8


@register_model(
    "image_classifier",
    params=Optimizer.default_params(0.002)
    | {"filters": [16, 32], "hidden_units": [128], "dropout": 0.25, "l2": 1.0},
    batch_size=batches_of(at_least=32, at_most=128),
    train_steps=epochs(5, at_least=300, at_most=10_000),
)
def image_classifier(
    features: dict[str, tf.Tensor], labels: tf.Tensor, mode: str, params: dict[str, Any]
) -> tf.estimator.EstimatorSpec:
    """A small convolutional network, plus a linear model on any other columns."""
    head = Head.from_spec(params["spec"])
    layers = Layers(mode, params["seed"], params["spec"].rows)
    inputs = preprocess(features, params)
    if len(inputs.images) != 1:
        raise DataError(
            f"image_classifier needs one image column, and found {len(inputs.images)}.",
            "Exclude or declare one with "
            """--feature_spec='{"COLUMN": {"image_shape": [28, 28, 1]}}'.""",
        )
    (images,) = inputs.images.values()
    filters = list(params["filters"])
    while filters and max(images.shape[1:3]) > _LAST_SIDE * 2 ** len(filters):
        filters.append(filters[-1])
    hidden = layers.convolutions("conv", images, filters)
    hidden = layers.mlp("hidden", hidden, params["hidden_units"], params["dropout"])
    logits = layers.dense("output", hidden, head.logits_dimension)
    if inputs.numbers.shape[1] or inputs.categories.shape[1] or inputs.tokens:
        others = dataclasses.replace(inputs, images={})
        logits += layers.linear("linear", others, head.logits_dimension, params["l2"])
    return head.create_estimator_spec(features, mode, logits, labels, Optimizer.from_params(params))
