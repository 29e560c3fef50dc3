"""Fits a plane to points: python -m trainer --plugins=examples/line.py --model=line"""

import numpy as np
import tensorflow as tf

from input_fns import Feature, register_input
from model_fns import register_model


@register_input("points", features={"x": Feature("float32", shape=[3])})
def points(mode, params):
    x = np.random.default_rng(int(mode == "train")).normal(size=(1000, 3)).astype("float32")
    y = x @ np.float32([1, -2, 3]) + 4
    return tf.data.Dataset.from_tensor_slices(({"x": x}, y)).batch(params["batch_size"])


@register_model("line", input="points", params={"learning_rate": 0.1})
def line(features, labels, mode, params):
    y = tf.keras.layers.Dense(1)(features["x"])[:, 0]
    if mode == tf.estimator.ModeKeys.PREDICT:
        return tf.estimator.EstimatorSpec(mode, predictions={"y": y})
    loss = tf.reduce_mean(tf.square(y - labels))
    optimizer = tf.compat.v1.train.GradientDescentOptimizer(params["learning_rate"])
    train_op = optimizer.minimize(loss, tf.compat.v1.train.get_global_step())
    return tf.estimator.EstimatorSpec(mode, loss=loss, train_op=train_op)
