"""A Keras model, converted with model_to_estimator."""

import flowers
import tensorflow as tf
from tensorflow.keras import layers

args = flowers.arguments()
tf.keras.backend.clear_session()
tf.keras.utils.set_random_seed(1)
sizes = tf.keras.Input([4], name="sizes")
model = tf.keras.Model(sizes, layers.Dense(3, "softmax")(layers.Dense(16, "relu")(sizes)))
model.compile(
    tf.keras.optimizers.legacy.Adam(0.02), "sparse_categorical_crossentropy", ["accuracy"]
)


def batches(seed):
    return flowers.batches(seed).map(lambda features, label: ({"sizes": features["sizes"]}, label))


config = tf.estimator.RunConfig(args.model_dir, tf_random_seed=1)
estimator = tf.keras.estimator.model_to_estimator(model, config=config)
estimator.train(lambda: batches(0).repeat(), max_steps=args.steps)
flowers.report(args.model_dir, estimator.evaluate(lambda: batches(1)))
