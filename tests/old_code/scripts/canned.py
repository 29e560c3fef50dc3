"""A canned wide and deep classifier over feature columns."""

import flowers
import tensorflow as tf
from tensorflow import estimator, feature_column

args = flowers.arguments()
colour = feature_column.categorical_column_with_vocabulary_list("colour", ["red", "white", "blue"])
classifier = estimator.DNNLinearCombinedClassifier(
    config=estimator.RunConfig(args.model_dir, tf_random_seed=1),
    n_classes=3,
    linear_feature_columns=[colour],
    dnn_feature_columns=[
        feature_column.numeric_column("sizes", [4]),
        feature_column.embedding_column(colour, 2),
    ],
    dnn_hidden_units=[16],
    dnn_optimizer=lambda: tf.keras.optimizers.legacy.Adam(0.02),
)
classifier.train(lambda: flowers.batches(0).repeat(), max_steps=args.steps)
flowers.report(args.model_dir, classifier.evaluate(lambda: flowers.batches(1)))
