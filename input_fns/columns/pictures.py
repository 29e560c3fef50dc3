"""Columns of encoded images: their sizes, and their decoding."""

import io
import os
import warnings
from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from PIL import Image

from estimator_base.errors import DataError, listing
from input_fns.features import Feature

MOST_PIXELS = 50_000_000
_LARGEST_SIDE_KEPT = 96
_SIDE_FOR_MIXED_SIZES = 64


class Pictures:
    """Reads only the headers."""

    def __init__(self) -> None:
        self.sizes: Counter[tuple[int, int]] = Counter()
        self.has_colour = False

    def add(self, contents: pa.Array) -> None:
        for header in filter(None, map(_header, contents.to_pylist())):
            self.sizes[header.height, header.width] += 1
            self.has_colour |= header.mode not in ("1", "L", "LA", "I", "I;16")

    def shape(self) -> tuple[int, int, int]:
        """Small images of one size keep it. Others are scaled to a square."""
        (height, width), _ = self.sizes.most_common(1)[0]
        if len(self.sizes) > 1 or max(height, width) > _LARGEST_SIDE_KEPT:
            side = np.median([max(size) for size in self.sizes.elements()])
            height = width = min(int(side), _SIDE_FOR_MIXED_SIZES)
        return height, width, 3 if self.has_colour else 1


def decode_all(
    contents: list[bytes], feature: Feature, place: Callable[[int], str]
) -> NDArray[Any]:
    import tensorflow as tf

    from estimator_base.bridge.internals import running_ops_at_once
    from input_fns.images import decode_image

    headers = list(map(_header, contents))
    for row, header in enumerate(headers):
        if header and header.width * header.height > MOST_PIXELS:
            raise DataError(
                f"{place(row)} is {header.width} by {header.height}, past the limit of "
                f"{MOST_PIXELS:,} pixels. Shrink it."
            )
    good = [row for row, header in enumerate(headers) if header]
    decoded = np.zeros([len(contents), *(size or 0 for size in feature.shape)], feature.dtype)
    is_done = np.zeros(len(contents), bool)
    if good:
        with running_ops_at_once():
            files = tf.data.Dataset.from_tensor_slices(
                (np.array(good), np.array(contents, object)[good])
            )
            images = files.map(lambda row, file: (row, decode_image(file, feature)), os.cpu_count())
            for rows, pixels in images.ignore_errors().batch(1024).as_numpy_iterator():
                decoded[rows], is_done[rows] = pixels, True
    if not is_done.all():
        bad = listing(map(place, np.flatnonzero(~is_done).tolist()), 3)
        raise DataError(
            f"Not a whole JPEG or PNG image of at most {MOST_PIXELS:,} pixels: {bad}. "
            "Replace or remove each."
        )
    return decoded


def _header(content: bytes | None) -> Image.Image | None:
    try:
        with warnings.catch_warnings(action="ignore"):  # Of sizes that we refuse ourselves.
            return Image.open(io.BytesIO(content or b""), formats=["PNG", "JPEG"])
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
        return None
