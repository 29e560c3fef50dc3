"""Time a training step: the same model_fn under `run_experiment` and under stock Estimator.

A step's time is the difference between a long run and a short one, so set-up counts for neither.
"""

import functools

import numpy as np
import tensorflow as tf

from benchmarks.measuring import interleaved, print_header, print_row, ratio, spread, timed
from input_fns import Spec
from input_fns.mnist.inputs import mnist
from model_fns.registry import MODELS
from trainer import run_experiment

BATCH_SIZE = 100
SHORT = 100
LONG = {"mnist_softmax": 24_000, "mnist_mlp": 6_000, "mnist_cnn": 1_500}


def stock_input(data, mode):
    """Prefetched gathers by index, with no data in the graph."""
    arrays = mnist(mode, {"data": [data], "eval_data": ()})
    images = arrays.features["input_image"].astype("float32") / np.float32(255)
    labels = arrays.labels

    def load(_):
        x, y = tf.numpy_function(lambda: (images, labels), [], [tf.float32, tf.int64])
        return tf.ensure_shape(x, images.shape), tf.ensure_shape(y, labels.shape)

    def batches(x, y):
        def epoch(_):
            order = tf.random.shuffle(tf.range(len(labels)))
            return tf.data.Dataset.from_tensor_slices(tf.reshape(order, [-1, BATCH_SIZE]))

        indices = tf.data.Dataset.range(10**9 if mode == "train" else 1).flat_map(epoch)
        return indices.map(lambda rows: ({"input_image": tf.gather(x, rows)}, tf.gather(y, rows)))

    return lambda: tf.data.Dataset.range(1).map(load).flat_map(batches).prefetch(4)


def stock(folder, model, data, steps):
    plugin = MODELS.find(model)
    params = {**plugin.params, "seed": 0, "train_steps": steps, "spec": Spec({})}
    estimator = tf.estimator.Estimator(plugin.function, folder, params=params)
    estimator.train(stock_input(data, "train"), max_steps=steps)
    return estimator.evaluate(stock_input(data, "eval"))["accuracy"]


def ours(folder, model, data, steps):
    result = run_experiment(
        model=model, data=data, model_dir=folder, train_steps=steps, batch_size=BATCH_SIZE
    )
    return result.metrics["accuracy"]


def step_time(train, model, data):
    short, _ = timed(train, model, data, SHORT)
    long, accuracy = timed(train, model, data, LONG[model])
    return (long - short) / (LONG[model] - SHORT) * 1e6, accuracy


def main(options):
    data = str(options.fashion_mnist)
    print_header("model", "stock, µs a step", "ours", "speed-up", "accuracy: stock, ours")
    for model in LONG:
        sides = {side: functools.partial(step_time, side, model, data) for side in (stock, ours)}
        results = interleaved(sides, options.rounds)
        slow, fast = ([time for time, _ in results[side]] for side in sides)
        accuracies = ", ".join(f"{results[side][-1][1]:.3f}" for side in sides)
        print_row(model, spread(slow), spread(fast), ratio(slow, fast), accuracies)
