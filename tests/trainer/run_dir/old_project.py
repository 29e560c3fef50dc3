"""Estimator code as it was written for TensorFlow 2.15, where this file also runs."""

import os
import sys

import numpy as np
import tensorflow as tf

v1 = tf.compat.v1
X = np.random.default_rng(0).normal(size=(64, 3)).astype("float32")
Y = X @ np.float32([[1], [-2], [3]])
TAGS = [[b"a"], [b"b", b"c", b"a"], [], [b"c", b"c"]]
IDS = [[0, 3], [], [1], [2, 0, 4]]


def model_fn(features, labels, mode):
    y = v1.layers.dense(tf.reshape(features, [-1, 3]), 1, kernel_initializer=v1.zeros_initializer())
    if mode == tf.estimator.ModeKeys.PREDICT:
        return tf.estimator.EstimatorSpec(mode, predictions=y)
    loss = v1.losses.mean_squared_error(labels, y)
    train_op = v1.train.MomentumOptimizer(0.02, 0.5).minimize(loss, v1.train.get_global_step())
    return tf.estimator.EstimatorSpec(mode, loss=loss, train_op=train_op)


def train_input():
    dataset = tf.data.Dataset.from_tensor_slices((X, Y)).repeat().batch(64)
    return v1.data.make_one_shot_iterator(dataset).get_next()


eval_input = v1.estimator.inputs.numpy_input_fn(X, Y, batch_size=16, shuffle=False)


def shuffled_input():
    return v1.estimator.inputs.numpy_input_fn(X, Y, batch_size=16, num_epochs=2, shuffle=True)


def queued_input():
    return v1.train.batch(v1.train.slice_input_producer([X, Y], num_epochs=3), 16)


def shapeless_input():
    return tf.data.Dataset.from_generator(lambda: [(X, Y)], (tf.float32, tf.float32))


def examples(ids=IDS):
    for row, (tags, numbers) in enumerate(zip(TAGS, ids, strict=True)):
        example = tf.train.Example()
        features = example.features.feature
        features["tags"].bytes_list.value.extend(tags)
        features["ids"].int64_list.value.extend(numbers)
        features["weights"].float_list.value.extend([0.0, 1.5, -1.0][: len(numbers)])
        features["label"].int64_list.value.append(row % 2)
        yield example.SerializeToString()


def columns():
    fc = tf.feature_column
    ids = fc.categorical_column_with_hash_bucket("ids", 50, tf.int64)
    tags = fc.categorical_column_with_vocabulary_list("tags", ["a", "b", "c"])
    return [tags, fc.weighted_categorical_column(ids, "weights")]


def sparse_input(params):
    spec = tf.feature_column.make_parse_example_spec(columns())
    spec["label"] = tf.io.FixedLenFeature([], tf.int64)

    def parse(serialized):
        features = tf.io.parse_single_example(serialized, spec)
        return features, features.pop("label")

    rows = list(examples(params.get("ids", IDS)))
    return tf.data.Dataset.from_tensor_slices(rows).map(parse).batch(4)


def build_estimator(model_dir):
    return tf.estimator.LinearClassifier(columns(), model_dir=model_dir)


def tpu_model_fn(features, labels, mode, params, config):
    assert not params["use_tpu"]
    spec = model_fn(features, labels, mode)

    def host_fn(step, loss):
        with tf.summary.create_file_writer(os.path.join(config.model_dir, "host")).as_default():
            tf.summary.scalar("host_loss", loss[0], step=step[0])
        return v1.summary.all_v2_summary_ops()

    def metric_fn(labels):
        return {"mean_label": v1.metrics.mean(labels)}

    if mode == tf.estimator.ModeKeys.PREDICT:
        return v1.estimator.tpu.TPUEstimatorSpec(mode, predictions={"y": spec.predictions})
    reported = [tf.reshape(each, [1]) for each in (v1.train.get_global_step(), spec.loss)]
    return v1.estimator.tpu.TPUEstimatorSpec(
        mode,
        loss=spec.loss,
        train_op=spec.train_op,
        eval_metrics=(metric_fn, [labels]) if mode == "eval" else None,
        host_call=(host_fn, reported) if mode == "train" else None,
        scaffold_fn=v1.train.Scaffold,
    )


def saving_model_fn(features, labels, mode, config):
    scale = v1.get_variable("scale", initializer=0.0, trainable=False)
    shift = v1.get_variable("shift", initializer=2.0, trainable=False, collections=["unsaved"])
    spec = model_fn(features * scale + (shift - 2), labels, mode)
    set_scale = scale.assign(1.0)
    scaffold = v1.train.Scaffold(
        init_fn=lambda scaffold, session: session.run(set_scale),
        local_init_op=tf.group(shift.initializer, v1.local_variables_initializer()),
        saver=v1.train.Saver(max_to_keep=2),
    )
    if mode != tf.estimator.ModeKeys.TRAIN:
        return spec._replace(scaffold=scaffold)
    folder, summary = config.model_dir, v1.summary.scalar("own_loss", spec.loss)
    hooks = [
        tf.estimator.CheckpointSaverHook(
            folder, save_steps=4, checkpoint_basename="net", scaffold=scaffold
        ),
        tf.estimator.CheckpointSaverHook(f"{folder}/spare", save_steps=4, scaffold=scaffold),
        tf.estimator.SummarySaverHook(2, output_dir=f"{folder}/own", summary_op=summary),
    ]
    return spec._replace(scaffold=scaffold, training_hooks=hooks)


def train(model_dir, steps, model=model_fn):
    config = tf.estimator.RunConfig(save_checkpoints_steps=5, keep_checkpoint_max=20)
    estimator = tf.estimator.Estimator(model, model_dir, config)
    metrics = estimator.train(train_input, max_steps=steps).evaluate(eval_input)
    v1.summary.FileWriterCache.clear()  # Closes its event files, as the end of a process would.
    return metrics


if __name__ == "__main__":
    print(train(sys.argv[1], int(sys.argv[2]))["loss"])
