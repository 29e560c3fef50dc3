"""A canned Estimator as a plugin."""

from typing import Any

import tensorflow as tf

from model_fns import Head, batches_of, epochs, preprocess, register_estimator


@register_estimator(
    "canned_classifier",
    label="category",
    params={"learning_rate": 0.003, "hidden_units": [64, 32]},
    batch_size=batches_of(at_least=32, at_most=1024),
    train_steps=epochs(5, at_least=150, at_most=12_000),
)
def canned_classifier(
    config: tf.estimator.RunConfig, params: dict[str, Any]
) -> tf.estimator.Estimator:
    """Estimator's own DNNClassifier, on the preprocessed features."""

    def model_fn(features: Any, labels: Any, mode: str) -> tf.estimator.EstimatorSpec:
        head = Head.from_spec(params["spec"])
        columns = {"dense": preprocess(features, params).dense()}
        if (weights := head.weights(features)) is not None:
            columns["weight"] = weights
        names = head.label.vocabulary
        classifier = tf.estimator.DNNClassifier(
            params["hidden_units"],
            [tf.feature_column.numeric_column("dense", columns["dense"].shape[1])],
            n_classes=head.logits_dimension,
            label_vocabulary=names and list(names),
            weight_column="weight" if "weight" in columns else None,
            optimizer=lambda: tf.keras.optimizers.legacy.Adam(params["learning_rate"]),
            config=config,
        )
        if names and labels is not None:
            labels = tf.gather(names, labels)
        return classifier.model_fn(columns, labels, mode, config)

    return tf.estimator.Estimator(model_fn, config=config)
