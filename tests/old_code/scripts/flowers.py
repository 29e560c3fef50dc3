"""The data and the command line that the TensorFlow 2.15 scripts share."""

import argparse
import json
import os
import random

import numpy as np
import tensorflow as tf


def arguments():
    parser = argparse.ArgumentParser()
    parser.add_argument("--model_dir", required=True)
    parser.add_argument("--steps", type=int, default=20)
    random.seed(1)
    return parser.parse_args()


def table(seed):
    generator = np.random.RandomState(seed)
    labels = generator.randint(3, size=256)
    sizes = generator.normal(size=(256, 4)) + np.eye(3, 4)[labels] * 2
    colours = np.array(["red", "white", "blue"])[(labels + generator.randint(2, size=256)) % 3]
    return {"sizes": sizes.astype("float32"), "colour": colours}, labels.astype("int32")


def batches(seed, batch_size=32):
    return tf.data.Dataset.from_tensor_slices(table(seed)).batch(batch_size, drop_remainder=True)


def report(model_dir, metrics):
    with open(os.path.join(model_dir, "metrics.json"), "w") as file:
        json.dump({name: float(value) for name, value in metrics.items()}, file)
