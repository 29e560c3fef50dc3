"""A TPUEstimator on the CPU, as BERT's scripts use it."""

import flowers
import tensorflow.compat.v1 as tf
from tensorflow.compat.v1.estimator import tpu


def model_fn(features, labels, mode, params):
    logits = tf.layers.dense(tf.layers.dense(features["sizes"], 16, tf.tanh), 3)
    loss = tf.losses.sparse_softmax_cross_entropy(labels, logits)
    train_op = tf.train.MomentumOptimizer(0.05, 0.9).minimize(loss, tf.train.get_global_step())

    def metric_fn(labels, logits):
        return {"accuracy": tf.metrics.accuracy(labels, tf.argmax(logits, 1))}

    return tpu.TPUEstimatorSpec(
        mode, loss=loss, train_op=train_op, eval_metrics=(metric_fn, [labels, logits])
    )


args = flowers.arguments()
estimator = tpu.TPUEstimator(
    model_fn,
    config=tpu.RunConfig(model_dir=args.model_dir, tf_random_seed=1, tpu_config=tpu.TPUConfig(10)),
    use_tpu=False,
    train_batch_size=32,
    eval_batch_size=64,
)
estimator.train(
    lambda params: flowers.batches(0, params["batch_size"]).repeat(), max_steps=args.steps
)
metrics = estimator.evaluate(lambda params: flowers.batches(1, params["batch_size"]), steps=4)
flowers.report(args.model_dir, metrics)
