import tensorflow as tf

_BINS = 2**14


def auc(
    labels: tf.Tensor, logits: tf.Tensor, weights: tf.Tensor | None
) -> tuple[tf.Tensor, tf.Tensor]:
    """The area under the ROC curve, or NaN with only one class.

    TensorFlow's own cuts probabilities evenly, which lumps a rare class's scores into few bins.
    """
    keys = tf.compat.v1.GraphKeys
    counts = tf.compat.v1.Variable(
        tf.zeros([2 * _BINS], tf.float64),
        trainable=False,
        collections=[keys.LOCAL_VARIABLES, keys.METRIC_VARIABLES],
        use_resource=True,
    )
    bins = tf.cast((tf.nn.softsign(logits / 4) + 1) / 2 * (_BINS - 1), tf.int32)
    bins = tf.clip_by_value(bins, 0, _BINS - 1) + _BINS * tf.cast(labels, tf.int32)
    amounts = tf.ones_like(logits) if weights is None else weights
    update = counts.scatter_add(tf.IndexedSlices(tf.cast(amounts, tf.float64), bins))
    negatives, positives = counts[:_BINS], counts[_BINS:]
    wins = tf.reduce_sum(positives * (tf.cumsum(negatives) - negatives / 2))
    value = wins / (tf.reduce_sum(positives) * tf.reduce_sum(negatives))
    return tf.cast(value, tf.float32), update.op
