"""A model_fn of v1 layers, with numpy_input_fn, a hook, train_and_evaluate and an exporter."""

import random

import flowers
import tensorflow.compat.v1 as tf
from tensorflow.estimator.export import build_raw_serving_input_receiver_fn


def model_fn(features, labels, mode):
    random.seed(1)  # numpy_input_fn has just reseeded it from the system.
    is_training = mode == tf.estimator.ModeKeys.TRAIN
    hidden = tf.layers.dense(features["sizes"], 16, tf.nn.relu)
    hidden = tf.layers.batch_normalization(hidden, training=is_training)
    logits = tf.layers.dense(tf.layers.dropout(hidden, 0.1, training=is_training), 3)
    classes = tf.argmax(logits, 1)
    if mode == tf.estimator.ModeKeys.PREDICT:
        return tf.estimator.EstimatorSpec(mode, predictions={"classes": classes})
    loss = tf.losses.sparse_softmax_cross_entropy(labels, logits)
    with tf.control_dependencies(tf.get_collection(tf.GraphKeys.UPDATE_OPS)):
        train_op = tf.train.AdamOptimizer(0.02).minimize(loss, tf.train.get_global_step())
    return tf.estimator.EstimatorSpec(
        mode,
        loss=loss,
        train_op=train_op,
        eval_metric_ops={"accuracy": tf.metrics.accuracy(labels, classes)},
        training_hooks=[tf.estimator.LoggingTensorHook({"loss": loss}, every_n_iter=10)],
    )


def numpy_input(seed, epochs):
    features, labels = flowers.table(seed)
    return tf.estimator.inputs.numpy_input_fn(
        {"sizes": features["sizes"]}, labels, batch_size=32, num_epochs=epochs, shuffle=False
    )


def receiver():
    return build_raw_serving_input_receiver_fn({"sizes": tf.placeholder(tf.float32, [None, 4])})()


if __name__ == "__main__":
    args = flowers.arguments()
    config = tf.estimator.RunConfig(args.model_dir, tf_random_seed=1)
    metrics, _ = tf.estimator.train_and_evaluate(
        tf.estimator.Estimator(model_fn, config=config),
        tf.estimator.TrainSpec(numpy_input(0, None), max_steps=args.steps),
        tf.estimator.EvalSpec(
            numpy_input(1, 1), exporters=tf.estimator.FinalExporter("final", receiver)
        ),
    )
    flowers.report(args.model_dir, metrics)
