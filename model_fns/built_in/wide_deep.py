from typing import Any

import tensorflow as tf

from model_fns.parts.heads import Head
from model_fns.parts.layers import Layers
from model_fns.parts.schedules import batches_of, epochs
from model_fns.preprocessing.preprocessed import embed_bag, join, preprocess
from model_fns.registry import register_model


@register_model(
    "wide_deep",
    params={
        "learning_rate": 0.005,
        "optimizer": "adam",
        "decay": True,
        "embedding_size": 8,
        "hidden_units": [64, 32],
        "dropout": 0.0,
        "l2": 150.0,
    },
    batch_size=batches_of(at_least=32, at_most=1024),
    train_steps=epochs(5, at_least=150, at_most=12_000),
)
def wide_deep(
    features: dict[str, tf.Tensor], labels: tf.Tensor, mode: str, params: dict[str, Any]
) -> tf.estimator.EstimatorSpec:
    """For tables: a linear model plus a network, on numbers, their ranges, and categories."""
    head, layers = Head.for_spec(features, labels, mode, params), Layers(mode, params)
    inputs = preprocess(features, params)
    columns = [inputs.flat_numbers()]
    ids = join([inputs.categories, inputs.buckets])
    if ids.shape[1] or inputs.tokens:
        size = params["embedding_size"]
        table = layers.table("embeddings", inputs.id_count, size, limit=0.02)
        columns += [embed_bag(table, tokens) for tokens in inputs.tokens.values()]
        if ids.shape[1]:
            columns.append(tf.reshape(tf.gather(table, ids), [-1, ids.shape[1] * size]))
    # The wide part is linear in the embeddings, so one look-up serves both parts.
    x = join(columns)
    wide = x @ layers.weights("wide/kernel", [x.shape[1], head.units], limit=0)
    return head.spec(wide + layers.dense("output", layers.hidden(x), head.units))
