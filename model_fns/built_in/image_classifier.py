import dataclasses
from typing import Any

import tensorflow as tf

from estimator_base.errors import DataError
from model_fns.parts.heads import Head
from model_fns.parts.layers import Layers
from model_fns.parts.linear import linear
from model_fns.parts.schedules import batches_of, epochs
from model_fns.preprocessing.preprocessed import preprocess
from model_fns.registry import register_model

# Larger images get more layers, until their longer side is no more than this.
_LAST_SIDE = 8


@register_model(
    "image_classifier",
    params={
        "learning_rate": 0.002,
        "optimizer": "adam",
        "decay": True,
        "filters": [16, 32],
        "hidden_units": [128],
        "dropout": 0.25,
        "l2": 1.0,
    },
    batch_size=batches_of(at_least=32, at_most=128),
    train_steps=epochs(5, at_least=300, at_most=10_000),
)
def image_classifier(
    features: dict[str, tf.Tensor], labels: tf.Tensor, mode: str, params: dict[str, Any]
) -> tf.estimator.EstimatorSpec:
    """A small convolutional network, plus a linear model on any other columns."""
    head, layers = Head.for_spec(features, labels, mode, params), Layers(mode, params)
    inputs = preprocess(features, params)
    if len(inputs.images) != 1:
        raise DataError(
            f"image_classifier needs one image column, and found {len(inputs.images)}. Exclude or "
            """declare one with --feature_spec='{"COLUMN": {"image_shape": [28, 28, 1]}}'."""
        )
    (images,) = inputs.images.values()
    filters = list(params["filters"])
    while filters and max(images.shape[1:3]) > _LAST_SIDE * 2 ** len(filters):
        filters.append(filters[-1])
    hidden = layers.hidden(layers.convolutions(images, filters))
    outputs = layers.dense("output", hidden, head.units)
    if inputs.numbers.shape[1] or inputs.categories.shape[1] or inputs.tokens:
        outputs += linear(layers, dataclasses.replace(inputs, images={}), head.units)
    return head.spec(outputs)
