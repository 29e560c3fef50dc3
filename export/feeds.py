"""Turns what a caller sends into the exact array that a tensor takes."""

import datetime
import math
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from estimator_base.errors import ExportError
from export.graphs.signatures import Tensor
from input_fns.features import as_category, describe_tensor


def feed_converter(key: str, tensor: Tensor) -> Callable[[Any], NDArray[Any]]:
    """Returns a function that converts a value, and refuses one that would lose its meaning."""
    dtype = np.dtype(tf.as_dtype(tensor.dtype).as_numpy_dtype)
    shape, is_text = tf.TensorShape(tensor.shape), dtype.hasobject
    last_good_shape = None

    def convert(value: Any) -> NDArray[Any]:
        nonlocal last_good_shape
        array = value
        if is_text or type(value) is not np.ndarray or value.dtype != dtype:
            try:
                value = _from_pandas(value, is_text) if hasattr(value, "isna") else value
                array = _texts(value) if is_text else _numbers(value, dtype)
            except (ValueError, TypeError, OverflowError) as error:
                is_ragged = "inhomogeneous" in str(error) or "with a sequence" in str(error)
                cause = "got rows of different lengths; pad them" if is_ragged else error
                raise ExportError(f"The input {key} takes {tensor}, but {cause}.") from None
        if array.shape != last_good_shape:
            if array.ndim == 1 and tensor.shape == (None, 1):
                return array[:, None]
            if not shape.is_compatible_with(array.shape):
                is_one_row = shape.rank and shape[1:].is_compatible_with(array.shape)
                hint = " Put one row in a list of its own." if is_one_row else ""
                got = describe_tensor(tensor.dtype, array.shape)
                raise ExportError(f"The input {key} takes {tensor}, but got {got}.{hint}")
            last_good_shape = array.shape
        return array

    return convert


def as_array(output: Any) -> NDArray[Any]:
    """A session gives an output of rank 0 as a bare value."""
    return np.asarray(output, object if isinstance(output, bytes) else None)


def _from_pandas(column: Any, is_text: bool) -> Any:
    """Gives missing values, and whole numbers that stand for categories, as the readers do."""
    if column.dtype.kind in "biuf" and not is_text and not column.hasnans:
        return column.to_numpy()
    if column.dtype.kind == "M":
        values = [None if gap else value for value, gap in zip(column, column.isna(), strict=True)]
    else:
        values = column.to_numpy(object, na_value=None).tolist()
    return (
        [as_category(v) if isinstance(v, int | float) else v for v in values] if is_text else values
    )


def _texts(value: Any) -> NDArray[Any]:
    array = np.asarray(value, dtype=object)  # NumPy's own bytes type drops trailing zeros.
    if set(map(type, array.flat)) <= {str, bytes}:
        return array
    return np.array([_text(item) for item in array.flat], object).reshape(array.shape)


def _text(item: Any) -> str | bytes:
    if isinstance(item, str | bytes):
        return item
    if item is None or (isinstance(item, float) and math.isnan(item)):
        return ""
    if isinstance(item, datetime.date):
        return item.isoformat()
    raise ValueError("inhomogeneous" if np.ndim(item) else f"got {item!r:.60}, which is not text")


def _numbers(value: Any, dtype: np.dtype[Any]) -> NDArray[Any]:
    array = np.asarray(value)
    if array.dtype.kind in "SUTMm":
        raise ValueError("got text" if array.dtype.kind in "SUT" else "got dates")
    with np.errstate(invalid="ignore"):
        converted = array.astype(dtype, copy=False)
    if dtype.kind in "biu" and not np.array_equal(converted, array):
        raise ValueError(f"got {array[converted != array].flat[0]}, which that type cannot hold")
    return converted
