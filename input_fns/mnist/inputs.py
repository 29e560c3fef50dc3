"""The inputs `mnist` and `mnist_full`, and the IDX files that they read."""

import contextlib
import math
import re
import struct
import sys
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from estimator_base.errors import DataError, listing
from estimator_base.storage.data_files import list_files
from input_fns.arrays import Arrays
from input_fns.features import Feature
from input_fns.readers.base import open_input
from input_fns.registry import register_input

_UNSIGNED_BYTES = 0x08
_MAX_BYTES = 2**32
_FEATURES = {"input_image": Feature("float32", shape=[784])}
_LABEL = Feature("int64", classes=10)
_SAMPLE = [str(Path(__file__).with_name("sample"))]
_SAMPLE_NOTE = "The data is a sample of 5,000 MNIST digits. For all of them use --input=mnist_full."


@register_input("mnist", features=_FEATURES, label=_LABEL, params={})
def mnist(mode: str, params: dict[str, Any]) -> Arrays:
    """A sample of 5,000 real digits, or the IDX files in --data=DIR."""
    data, eval_data = params["data"] or _SAMPLE, params["eval_data"]
    has_test_set = bool(eval_data or _find(data, "t10k", "images"))
    if mode != "train" and has_test_set:
        return _read(eval_data or data, "t10k")
    digits = _read(data, "train")
    digits.note = "" if params["data"] else _SAMPLE_NOTE
    if has_test_set:
        return digits
    held_out = np.arange(len(digits)) % 10 == 9
    return digits[~held_out if mode == "train" else held_out]


@register_input("mnist_full", features=_FEATURES, label=_LABEL, params={})
def mnist_full(mode: str, params: dict[str, Any]) -> Arrays:
    """All 70,000 MNIST digits, downloaded once by Keras."""
    import tf_keras

    if params["data"] or params["eval_data"]:
        problem = "The input mnist_full reads no --data or --eval_data."
        raise DataError(problem, "Use --input=mnist.")
    try:
        with contextlib.redirect_stdout(sys.stderr):
            train, test = tf_keras.datasets.mnist.load_data()
    except Exception as error:  # Keras raises a bare Exception for a failed download.
        raise DataError(
            f"Keras could not get MNIST ({error}).",
            "Without a network, put the IDX files in a folder and use --input=mnist --data=FOLDER.",
        ) from None
    return _digits(*(train if mode == "train" else test))


def _find(paths: Sequence[str], part: str, kind: str) -> Path | None:
    name = re.compile(rf"{part}-{kind}[-.]idx\d-ubyte(\.gz)?")
    found = [file for file in list_files(paths) if name.fullmatch(file.name)]
    if len(folders := sorted({file.parent for file in found})) > 1:
        raise DataError(f"There are IDX files in {listing(folders)}.", "Name one of these folders.")
    return found[0] if found else None


def _read(paths: Sequence[str], part: str) -> Arrays:
    images_file, labels_file = _find(paths, part, "images"), _find(paths, part, "labels")
    if not (images_file and labels_file):
        raise DataError(
            f"{listing(paths)} must hold {part}-images-idx3-ubyte and {part}-labels-idx1-ubyte, "
            "gzipped or not."
        )
    images, labels = read_idx(images_file, rank=3), read_idx(labels_file, rank=1)
    if images.shape != (len(labels), 28, 28):
        raise DataError(
            f"{images_file} has the shape {list(images.shape)}; expected [{len(labels)}, 28, 28], "
            f"an image for each label in {labels_file.name}."
        )
    return _digits(images, labels)


def _digits(images: NDArray[np.uint8], labels: NDArray[np.uint8]) -> Arrays:
    pixels = {"input_image": images.reshape(-1, 784)}
    return Arrays(pixels, labels.astype(np.int64), transform=_scale)


def _scale(features: dict[str, Any]) -> dict[str, Any]:
    import tensorflow as tf

    return {"input_image": tf.cast(features["input_image"], tf.float32) / 255}


def read_idx(path: Path, rank: int) -> NDArray[np.uint8]:
    """Reads an array of unsigned bytes, gzipped or not."""
    try:
        with open_input(path) as stream:
            if stream.read(4) != bytes([0, 0, _UNSIGNED_BYTES, rank]):
                raise ValueError(f"it does not start like an IDX file of {rank}-D bytes")
            shape = struct.unpack(f">{rank}I", stream.read(4 * rank))
            size = math.prod(shape)
            if size > _MAX_BYTES:
                raise ValueError(f"its shape {list(shape)} is past the limit of 4 GiB")
            content = stream.read(size + 1)
            if len(content) != size:
                raise ValueError(f"its length does not match its shape {list(shape)}")
    except (OSError, EOFError, ValueError, struct.error, zlib.error) as error:
        raise DataError(f"Cannot read {path}: {error}.", "Download it again.") from None
    return np.frombuffer(content, np.uint8).reshape(shape)
