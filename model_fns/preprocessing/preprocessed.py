"""What a model gets from `preprocess`."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from estimator_base.errors import ModelError
from input_fns import Spec
from model_fns.preprocessing.encoding import TOKENS, encode, standardise
from model_fns.preprocessing.id_space import IdSpace
from model_fns.preprocessing.roles import Kind, with_role


@dataclasses.dataclass(frozen=True, kw_only=True)
class Preprocessed:
    """A batch, ready to learn from. All its ids are rows of one table of `id_count` rows.

    Attributes:
        numbers: float32 `[batch, n]`: standardised numbers and dates, and flags for missing ones.
        categories: int32 `[batch, n]`: an id for each category, and for each part of a date.
        buckets: int32 `[batch, n]`: an id for the range that each number falls in.
        tokens: For each text or list of categories, int32 `[batch, length]`, padded with 0.
        images: For each image, standardised float32 `[batch, height, width, channels]`.
        id_count: One more than the highest id.
    """

    numbers: tf.Tensor
    categories: tf.Tensor
    buckets: tf.Tensor
    tokens: dict[str, tf.Tensor]
    images: dict[str, tf.Tensor]
    id_count: int

    def flat_numbers(self) -> tf.Tensor:
        """Returns `numbers` with the pixels of each image after them."""
        pixels = [tf.reshape(x, [-1, math.prod(x.shape[1:])]) for x in self.images.values()]
        return join([self.numbers, *pixels])

    def dense(self, embedding_size: int = 8) -> tf.Tensor:
        """Returns all but the buckets as one float32 matrix, with ids embedded in a new table."""
        start = tf.compat.v1.random_uniform_initializer(-0.05, 0.05)
        name = tf.compat.v1.get_default_graph().unique_name("embeddings", mark_as_used=False)
        table = tf.Variable(start([self.id_count, embedding_size]), name=name)
        embedded = tf.reshape(
            tf.gather(table, self.categories),
            [tf.shape(self.categories)[0], self.categories.shape[1] * embedding_size],
        )
        bags = [embed_bag(table, ids) for ids in self.tokens.values()]
        return join([self.flat_numbers(), embedded, *bags])


def preprocess(features: Mapping[str, tf.Tensor], params: Mapping[str, Any]) -> Preprocessed:
    """Applies the run's spec to raw features. It becomes part of the export."""
    spec: Spec = params["spec"]
    learned = spec.of_kind("number", "category", "text", "date", "image")
    for name in learned.keys() - features.keys():
        raise ModelError(f"preprocess needs the feature {name!r}. Pass it all of the features.")
    with tf.name_scope("preprocess"):
        encoded = encode(features, spec)
        images = {
            name: tf.reshape(
                standardise(features[name], each), [-1, *(each.image_shape or each.shape)]
            )
            for name, each in spec.of_kind("image").items()
        }
        rows = tf.shape(next(iter((encoded | images).values())))[0]

        def columns(key: Kind, dtype: tf.DType) -> tf.Tensor:
            return with_role(encoded[key], key) if key in encoded else tf.zeros([rows, 0], dtype)

        tokens = {k.removeprefix(TOKENS): v for k, v in encoded.items() if k.startswith(TOKENS)}
        return Preprocessed(
            numbers=columns("numbers", tf.float32),
            categories=columns("categories", tf.int32),
            buckets=columns("buckets", tf.int32),
            tokens={name: with_role(ids, "tokens", name) for name, ids in tokens.items()},
            images={name: with_role(each, "image", name) for name, each in images.items()},
            id_count=IdSpace(spec).size,
        )


def join(matrices: list[tf.Tensor]) -> tf.Tensor:
    """Puts matrices side by side, without ops for the empty ones."""
    filled = [each for each in matrices if each.shape[1]] or matrices[:1]
    return filled[0] if len(filled) == 1 else tf.concat(filled, axis=1)


def embed_bag(table: tf.Tensor | tf.Variable, ids: tf.Tensor) -> tf.Tensor:
    """Returns the sum of each row's embeddings, over the square root of their number."""
    places = tf.where(ids > 0)
    rows, batch_size = places[:, 0], tf.shape(ids)[0]
    embedded = tf.gather(table, tf.gather_nd(ids, places))
    sums = tf.math.unsorted_segment_sum(embedded, rows, batch_size)
    counts = tf.math.count_nonzero(ids, axis=1, keepdims=True, dtype=tf.float32)
    return sums * tf.math.rsqrt(tf.maximum(counts, 1))
