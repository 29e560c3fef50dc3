"""Stock Estimator: MODEL DATA FOLDER. Its functions also run unchanged as plugins."""

import functools
import json
import sys

import tensorflow as tf

from benchmarks.peers.fashion import BATCH_SIZE, EPOCHS, LEARNING_RATES, STEPS_AN_EPOCH, load

v1, layers = tf.compat.v1, tf.keras.layers
arrays = functools.cache(load)


def input_fn(mode, params):
    """Prefetched gathers by index, with no data in the graph."""
    images, labels = arrays(params["folder"], "train" if mode == "train" else "t10k")

    def fetch(_):
        x, y = tf.numpy_function(lambda: (images, labels), [], [tf.float32, tf.int64])
        return tf.ensure_shape(x, images.shape), tf.ensure_shape(y, labels.shape)

    def batches(x, y):
        def epoch(_):
            order = tf.random.shuffle(tf.range(len(labels)))
            return tf.data.Dataset.from_tensor_slices(tf.reshape(order, [-1, BATCH_SIZE]))

        indices = tf.data.Dataset.range(10**9 if mode == "train" else 1).flat_map(epoch)
        indices = indices.map(lambda rows: v1.placeholder_with_default(rows, [None]))
        return indices.map(lambda rows: ({"image": tf.gather(x, rows)}, tf.gather(y, rows)))

    return tf.data.Dataset.range(1).map(fetch).flat_map(batches).prefetch(4)


def model_fn(features, labels, mode, params):
    x, model = features["image"], params["model"]
    if model == "cnn":
        x = tf.reshape(x, [-1, 28, 28, 1])
        for filters in (16, 32):
            x = layers.MaxPool2D()(layers.Conv2D(filters, 3, padding="same", activation="relu")(x))
        x = layers.Dense(128, "relu")(layers.Flatten()(x))
        x = layers.Dropout(0.25)(x, training=mode == "train")
    for units in (256, 128) if model == "mlp" else ():
        x = layers.Dense(units, "relu")(x)
    logits = layers.Dense(10)(x)
    if mode == "infer":
        return tf.estimator.EstimatorSpec(mode, {"probabilities": tf.nn.softmax(logits)})
    loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits))
    if mode == "eval":
        metrics = {"accuracy": v1.metrics.accuracy(labels, tf.argmax(logits, axis=1))}
        return tf.estimator.EstimatorSpec(mode, loss=loss, eval_metric_ops=metrics)
    step = v1.train.AdamOptimizer(LEARNING_RATES[model]).minimize(loss, v1.train.get_global_step())
    return tf.estimator.EstimatorSpec(mode, loss=loss, train_op=step)


if __name__ == "__main__":
    model, data, folder = sys.argv[1:]
    estimator = tf.estimator.Estimator(model_fn, folder, params={"model": model, "folder": data})
    estimator.train(input_fn, max_steps=EPOCHS[model] * STEPS_AN_EPOCH)
    accuracy = float(estimator.evaluate(input_fn)["accuracy"])

    def receiver_fn():
        features = {"image": v1.placeholder(tf.float32, [None, 784])}
        return tf.estimator.export.ServingInputReceiver(features, features)

    estimator.export_saved_model(f"{folder}/export", receiver_fn)
    print(json.dumps({"metrics": {"accuracy": accuracy}}))
