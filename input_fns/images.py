"""From JPEG or PNG bytes to a feature's pixels. Reading and serving share these ops."""

from typing import Any

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from estimator_base.bridge.internals import running_ops_at_once
from input_fns.features import Feature


def decode_image(content: tf.Tensor, feature: Feature) -> tf.Tensor:
    """Returns one row of the feature. What is transparent becomes white."""
    assert feature.image_shape
    assert feature.pixel_range
    height, width, channels = feature.image_shape

    def png() -> tf.Tensor:
        pixels = tf.cast(tf.io.decode_png(content, channels=4), tf.float32)
        opacity = pixels[..., 3:] / 255
        return pixels[..., :3] * opacity + 255 * (1 - opacity)

    def jpeg() -> tf.Tensor:
        return tf.cast(tf.io.decode_jpeg(content, channels=3), tf.float32)

    pixels = tf.cond(tf.io.is_jpeg(content), jpeg, png)
    if channels == 1:
        pixels = tf.image.rgb_to_grayscale(pixels)
    pixels = tf.round(tf.image.resize(pixels, [height, width], antialias=True))
    black, white = feature.pixel_range
    pixels = black + tf.clip_by_value(pixels, 0, 255) * ((white - black) / 255)
    return tf.reshape(tf.cast(pixels, feature.dtype), feature.shape)


def decode_images(contents: tf.Tensor, feature: Feature) -> tf.Tensor:
    row = tf.TensorSpec(feature.shape, feature.dtype)
    return tf.map_fn(
        lambda content: decode_image(content, feature), contents, fn_output_signature=row
    )


def encode_images(rows: NDArray[Any], feature: Feature) -> list[bytes]:
    """Returns the PNG files that decode to these rows."""
    assert feature.image_shape
    assert feature.pixel_range
    black, white = feature.pixel_range
    levels = np.round((rows.astype(np.float32) - black) * (255 / (white - black)))
    with running_ops_at_once():
        return list(
            tf.io.encode_png(levels.astype(np.uint8).reshape(-1, *feature.image_shape)).numpy()
        )
