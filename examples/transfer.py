"""Trains a new head on a frozen graph, and exports the whole.

python -m trainer --model=mnist_mlp --freeze --export_dir=frozen
python -m trainer --plugins=examples/transfer.py --model=odd_or_even --params=base=frozen
"""

import tensorflow as tf

from export import import_model
from model_fns import register_model

# For a bare GraphDef, name its tensors instead, as in --params=base=graph.pb,feed=X:0,layer=h:0
PARAMS = {"base": "frozen", "feed": "input_image", "layer": "Relu_1:0", "learning_rate": 0.01}


@register_model("odd_or_even", input="mnist", params=PARAMS)
def odd_or_even(features, labels, mode, params):
    inputs = {params["feed"]: features["input_image"]}
    base = import_model(params["base"], inputs, scope="base", outputs=[params["layer"]])
    logits = tf.keras.layers.Dense(2)(base[params["layer"]])
    is_odd = tf.argmax(logits, axis=1)
    if mode == tf.estimator.ModeKeys.PREDICT:
        return tf.estimator.EstimatorSpec(mode, predictions={"is_odd": is_odd})
    loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels % 2, logits))
    optimizer = tf.compat.v1.train.AdamOptimizer(params["learning_rate"])
    return tf.estimator.EstimatorSpec(
        mode,
        loss=loss,
        train_op=optimizer.minimize(loss, tf.compat.v1.train.get_global_step()),
        eval_metric_ops={"accuracy": tf.compat.v1.metrics.accuracy(labels % 2, is_odd)},
    )
