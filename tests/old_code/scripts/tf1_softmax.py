"""MNIST softmax as TensorFlow 1.x had it. It is both a script and a source of plugins."""

import gzip
import json
import os

import numpy as np
import tensorflow as tf
from tensorflow.contrib import predictor


def read(name, header):
    with gzip.open(os.path.join(os.environ["MNIST_DIR"], name)) as file:
        return np.frombuffer(file.read(), np.uint8, offset=header)


def digits(held_out):
    images = read("train-images-idx3-ubyte.gz", 16).reshape(-1, 784)
    labels = read("train-labels-idx1-ubyte.gz", 8)
    rows = np.random.RandomState(0).permutation(len(labels))
    rows = rows[:500] if held_out else rows[500:2500]
    return images[rows], labels[rows]


def tensors(dataset):
    images, labels = dataset.batch(100).make_one_shot_iterator().get_next()
    return {"input_image": tf.to_float(images) / 255}, tf.one_hot(labels, 10)


def train_input():
    return tensors(tf.data.Dataset.from_tensor_slices(digits(False)).repeat())


def eval_input():
    return tensors(tf.data.Dataset.from_tensor_slices(digits(True)))


def model_fn(features, labels, mode):
    images = features["input_image"]
    weights = tf.Variable(tf.zeros([images.get_shape()[1].value, 10]), name="weights")
    logits = tf.matmul(images, weights) + tf.Variable(tf.zeros([10]), name="biases")
    classes = tf.argmax(logits, 1, name="class")
    if mode == tf.estimator.ModeKeys.PREDICT:
        outputs = {"classes": tf.estimator.export.PredictOutput({"labels": classes})}
        return tf.estimator.EstimatorSpec(mode, predictions=classes, export_outputs=outputs)
    loss = tf.losses.softmax_cross_entropy(labels, logits)
    train_op = tf.contrib.layers.optimize_loss(
        loss, tf.contrib.framework.get_global_step(), learning_rate=0.5, optimizer="SGD"
    )
    metrics = {"accuracy": tf.metrics.accuracy(tf.argmax(labels, 1), classes)}
    return tf.estimator.EstimatorSpec(mode, loss=loss, train_op=train_op, eval_metric_ops=metrics)


def receiver():
    inputs = {"input_image": tf.placeholder(tf.float32, [None, 784], "input_image")}
    return tf.estimator.export.ServingInputReceiver(inputs, inputs)


def main(_):
    estimator = tf.estimator.Estimator(model_fn, tf.flags.FLAGS.model_dir)
    estimator.train(train_input, max_steps=tf.flags.FLAGS.steps)
    export = estimator.export_savedmodel(os.path.join(estimator.model_dir, "export"), receiver)
    images, labels = digits(True)
    served = predictor.from_saved_model(export, "classes")({"input_image": images / 255})
    accuracy = estimator.evaluate(eval_input)["accuracy"]
    print(json.dumps([float(accuracy), np.mean(served["labels"] == labels)]))


if __name__ == "__main__":
    tf.flags.DEFINE_string("model_dir", None, "Where the checkpoints go.")
    tf.flags.DEFINE_integer("steps", 200, "How long to train.")
    tf.app.run()
