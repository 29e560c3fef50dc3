"""The comparison of outputs by which exports and conversions are verified."""

from collections.abc import Collection
from typing import Any

import numpy as np
from numpy.typing import NDArray

from export.graphs.signatures import NamedArrays

# Of an output's largest value. Far above rounding, and far below any real difference.
_TOLERANCE = 1e-4


def difference(got: NDArray[Any], expected: NDArray[Any]) -> str | None:
    """Describes the first real difference, if there is one."""
    got, expected = np.asarray(got), np.asarray(expected)
    if got.shape != expected.shape:
        return f"has the shape {list(got.shape)} instead of {list(expected.shape)}"
    if expected.dtype.kind == "f":
        scale = np.abs(expected[np.isfinite(expected)]).max(initial=0)
        tolerance = max(_TOLERANCE, 4 * float(np.finfo(expected.dtype).eps))
        same = np.isclose(got, expected, rtol=0, atol=tolerance * scale, equal_nan=True)
    else:
        same = np.asarray(got == expected)
    if same.all():
        return None
    return f"gives {got[~same].flat[0]!s} instead of {expected[~same].flat[0]!s}"


def differences(got: NamedArrays, expected: NamedArrays, ignore: Collection[str]) -> dict[str, str]:
    """Describes, by its key, each expected output that `got` does not match."""
    found = {key: difference(got[key], expected[key]) for key in expected if key not in ignore}
    return {key: gap for key, gap in found.items() if gap}
