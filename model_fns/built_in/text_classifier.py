from typing import Any

import tensorflow as tf

from estimator_base.errors import DataError
from model_fns.parts.heads import Head
from model_fns.parts.layers import Layers
from model_fns.parts.linear import linear
from model_fns.parts.schedules import batches_of, epochs
from model_fns.preprocessing.preprocessed import embed_bag, preprocess
from model_fns.registry import register_model


@register_model(
    "text_classifier",
    params={
        "learning_rate": 0.01,
        "optimizer": "adam",
        "decay": True,
        "embedding_size": 16,
        "hidden_units": [32],
        "dropout": 0.3,
        "l2": 0.0,
    },
    batch_size=batches_of(at_least=32, at_most=512),
    train_steps=epochs(4, at_least=150, at_most=12_000),
)
def text_classifier(
    features: dict[str, tf.Tensor], labels: tf.Tensor, mode: str, params: dict[str, Any]
) -> tf.estimator.EstimatorSpec:
    """A network on the sum of word embeddings, plus a linear model on every column."""
    head, layers = Head.for_spec(features, labels, mode, params), Layers(mode, params)
    inputs = preprocess(features, params)
    if not inputs.tokens:
        raise DataError(
            "text_classifier found no column of text. Declare one with "
            """--feature_spec='{"COLUMN": "text"}', or use wide_deep."""
        )
    table = layers.table("embeddings", inputs.id_count, params["embedding_size"], limit=0.02)
    texts = tf.concat([embed_bag(table, ids) for ids in inputs.tokens.values()], axis=1)
    deep = layers.dense("output", layers.hidden(layers.dropout("texts", texts)), head.units)
    return head.spec(deep + linear(layers, inputs, head.units))
