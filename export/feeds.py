"""Turns what a caller sends into the exact array that a tensor takes."""

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from estimator_base.errors import ExportError
from export.graphs.signatures import Tensor
from input_fns.features import describe_tensor


def feed_converter(key: str, tensor: Tensor) -> Callable[[Any], NDArray[Any]]:
    """Returns a function that converts a value, and refuses one that would lose its meaning."""
    dtype = np.dtype(tf.as_dtype(tensor.dtype).as_numpy_dtype)
    shape = tf.TensorShape(tensor.shape)
    last_good_shape = None

    def convert(value: Any) -> NDArray[Any]:
        nonlocal last_good_shape
        try:
            array = _texts(value) if dtype.hasobject else _numbers(value, dtype)
        except (ValueError, TypeError) as error:
            raise ExportError(f"The input {key} takes {tensor}, but {error}.") from None
        if array.shape != last_good_shape:
            if not shape.is_compatible_with(array.shape):
                is_one_row = shape.rank and shape[1:].is_compatible_with(array.shape)
                hint = " Put one row in a list of its own." if is_one_row else ""
                got = describe_tensor(tensor.dtype, array.shape)
                raise ExportError(f"The input {key} takes {tensor}, but got {got}.{hint}")
            last_good_shape = array.shape
        return array

    return convert


def _texts(value: Any) -> NDArray[Any]:
    array = np.asarray(value, dtype=object)  # NumPy's own bytes type drops trailing zeros.
    for item in array.flat:
        if not isinstance(item, str | bytes):
            raise ValueError(f"got {item!r:.60}, which is not text")
    return array


def _numbers(value: Any, dtype: np.dtype[Any]) -> NDArray[Any]:
    array = np.asarray(value)
    if array.dtype == dtype:
        return array
    if array.dtype.kind in "SUT":
        raise ValueError("got text")
    with np.errstate(invalid="ignore"):
        converted = array.astype(dtype)
    if dtype.kind in "biu" and not np.array_equal(converted, array):
        raise ValueError(f"got {array[converted != array].flat[0]}, which that type cannot hold")
    return converted
