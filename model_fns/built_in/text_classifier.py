"""The model for free text."""

from typing import Any

import tensorflow as tf

from estimator_base.errors import DataError
from model_fns import Head, Layers, Optimizer, batches_of, epochs, preprocess, register_model
from model_fns.preprocessing import embed_bag


@register_model(
    "text_classifier",
    params=Optimizer.default_params(0.01)
    | {"embedding_size": 16, "hidden_units": [32], "dropout": 0.3, "l2": 0.0},
    batch_size=batches_of(at_least=32, at_most=512),
    train_steps=epochs(4, at_least=150, at_most=12_000),
)
def text_classifier(
    features: dict[str, tf.Tensor], labels: tf.Tensor, mode: str, params: dict[str, Any]
) -> tf.estimator.EstimatorSpec:
    """A network on the sum of word embeddings, plus a linear model on every column."""
    head = Head.from_spec(params["spec"])
    layers = Layers(mode, params["seed"], params["spec"].rows)
    inputs = preprocess(features, params)
    if not inputs.tokens:
        fix = """Declare one with --feature_spec='{"COLUMN": "text"}', or use wide_deep."""
        raise DataError("text_classifier found no column of text.", fix)
    size, l2 = params["embedding_size"], params["l2"]
    table = layers.embedding_table("embeddings", inputs.id_count, size, l2=l2)
    texts = tf.concat([embed_bag(table, ids) for ids in inputs.tokens.values()], axis=1)
    hidden = layers.dropout("texts", texts, params["dropout"])
    hidden = layers.mlp("hidden", hidden, params["hidden_units"], params["dropout"])
    logits = layers.dense("output", hidden, head.logits_dimension)
    logits += layers.linear("linear", inputs, head.logits_dimension, l2)
    return head.create_estimator_spec(features, mode, logits, labels, Optimizer.from_params(params))
