"""From strings to ids."""

import numpy as np
import tensorflow as tf

from input_fns import Feature
from input_fns.spellings import aliases
from input_fns.words import STANDS_ALONE
from model_fns.preprocessing.id_space import id_count

DEFAULT_LENGTH = 128


def look_up(strings: tf.Tensor, feature: Feature) -> tf.Tensor:
    """Returns ids from 0 up to `id_count(feature)`."""
    if not feature.vocabulary:
        if feature.is_code:
            strings = tf.strings.regex_replace(strings, r"^0+(\d+)$", r"\1")
        return tf.cast(tf.strings.to_hash_bucket_fast(strings, id_count(feature)), tf.int32)
    places = aliases(feature.vocabulary) if feature.used_as == "category" else {}
    places |= {word: place for place, word in enumerate(feature.vocabulary)}
    ids = 1 + np.fromiter(places.values(), np.int32)
    initializer = tf.lookup.KeyValueTensorInitializer(list(places), ids)
    return tf.lookup.StaticHashTable(initializer, default_value=0).lookup(strings)


def category_ids(values: tf.Tensor, feature: Feature, start: int) -> tf.Tensor:
    """Returns an id for each row or, for a list, `[batch, length]` ids padded with 0."""
    strings = tf.strings.strip(values) if values.dtype == tf.string else tf.as_string(values)
    if not feature.shape:
        if feature.default and values.dtype == tf.string:
            strings = tf.where(tf.equal(strings, ""), feature.default, strings)
        return start + look_up(strings, feature)
    padding = "" if feature.missing is None else str(feature.missing)
    ids = tf.where(tf.equal(strings, padding), 0, start + look_up(strings, feature))
    length = feature.length or feature.shape[0] or DEFAULT_LENGTH
    if len(feature.shape) > 1:
        ids = tf.reshape(ids, [tf.shape(ids)[0], -1])
    ids = ids[:, :length]
    return tf.ensure_shape(tf.pad(ids, [[0, 0], [0, length - tf.shape(ids)[1]]]), [None, length])


def token_ids(texts: tf.Tensor, feature: Feature, start: int) -> tf.Tensor:
    """Returns `[batch, length]` ids, padded with 0."""
    texts = tf.strings.strip(texts)
    if feature.unit == "characters":
        tokens = tf.strings.unicode_split(texts, "UTF-8")
    elif feature.unit == "words":
        tokens = tf.strings.split(texts)
    else:
        texts = tf.strings.lower(texts, encoding="utf-8")
        texts = tf.strings.regex_replace(texts, STANDS_ALONE, r" \0 ")
        # Long numbers seldom recur, so they share one token.
        tokens = tf.strings.split(tf.strings.regex_replace(texts, r"\d{3,}", " 000 "))
    ids = tokens.with_flat_values(start + look_up(tokens.flat_values, feature))
    length = feature.length or DEFAULT_LENGTH
    return ids.to_tensor(0, shape=[None, length])
