"""The model for tables."""

from typing import Any

import tensorflow as tf

from model_fns import Head, Layers, Optimizer, batches_of, epochs, preprocess, register_model
from model_fns.preprocessing import concat_columns, embed_bag


@register_model(
    "wide_deep",
    params=Optimizer.default_params(0.005)
    | {"embedding_size": 8, "hidden_units": [64, 32], "dropout": 0.0, "l2": 150.0},
    batch_size=batches_of(at_least=32, at_most=1024),
    train_steps=epochs(5, at_least=150, at_most=12_000),
)
def wide_deep(
    features: dict[str, tf.Tensor], labels: tf.Tensor, mode: str, params: dict[str, Any]
) -> tf.estimator.EstimatorSpec:
    """For tables: a linear model plus a network, on numbers, their ranges, and categories."""
    head = Head.from_spec(params["spec"])
    layers = Layers(mode, params["seed"], params["spec"].rows)
    inputs = preprocess(features, params)
    columns = [inputs.flat_numbers()]
    ids = concat_columns([inputs.categories, inputs.buckets])
    if ids.shape[1] or inputs.tokens:
        size = params["embedding_size"]
        table = layers.embedding_table("embeddings", inputs.id_count, size, l2=params["l2"])
        columns += [embed_bag(table, tokens) for tokens in inputs.tokens.values()]
        if ids.shape[1]:
            columns.append(tf.reshape(tf.gather(table, ids), [-1, ids.shape[1] * size]))
    # The wide part is linear in the embeddings, so one look-up serves both parts.
    x = concat_columns(columns)
    wide = x @ layers.variable("wide/kernel", [x.shape[1], head.logits_dimension], limit=0)
    hidden = layers.mlp("hidden", x, params["hidden_units"], params["dropout"])
    logits = wide + layers.dense("output", hidden, head.logits_dimension)
    return head.create_estimator_spec(features, mode, logits, labels, Optimizer.from_params(params))
