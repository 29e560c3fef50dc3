"""Keras layers with batch normalisation and dropout, in a model_fn.

python -m trainer --plugins=examples/keras_layers.py --model=keras_mlp
"""

import tensorflow as tf

from model_fns import register_model

v1, layers = tf.compat.v1, tf.keras.layers


@register_model("keras_mlp", input="mnist", params={"learning_rate": 0.002, "dropout": 0.3})
def keras_mlp(features, labels, mode, params):
    network = tf.keras.Sequential(
        [
            layers.Dense(128, use_bias=False),
            layers.BatchNormalization(momentum=0.9),
            layers.ReLU(),
            layers.Dropout(params["dropout"]),
            layers.Dense(10),
        ]
    )
    # Outside training, dropout is off and batch normalisation uses its moving averages.
    logits = network(features["input_image"], training=mode == tf.estimator.ModeKeys.TRAIN)
    class_ids = tf.argmax(logits, axis=1)
    if mode == tf.estimator.ModeKeys.PREDICT:
        predictions = {"class_ids": class_ids, "probabilities": tf.nn.softmax(logits)}
        return tf.estimator.EstimatorSpec(mode, predictions)

    loss = v1.losses.sparse_softmax_cross_entropy(labels, logits)
    if mode == tf.estimator.ModeKeys.EVAL:
        metrics = {"accuracy": v1.metrics.accuracy(labels, class_ids)}
        return tf.estimator.EstimatorSpec(mode, loss=loss, eval_metric_ops=metrics)

    step = v1.train.AdamOptimizer(params["learning_rate"]).minimize(
        loss, v1.train.get_global_step()
    )
    # Without `updates`, those moving averages would never move.
    return tf.estimator.EstimatorSpec(mode, loss=loss, train_op=tf.group(step, network.updates))
