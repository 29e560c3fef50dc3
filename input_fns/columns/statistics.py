"""The means, deviations, buckets and token lists of the training rows, in bounded memory."""

import dataclasses
import math
from collections import Counter
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from estimator_base.errors import DataError
from input_fns.features import Feature

_VALUES_AT_ONCE = 2**22
_SAMPLE_SIZE = 20_000
_MOST_BUCKETS = 64
_ROWS_A_BUCKET = 100
# Larger vectors, like images, are taken to be of one scale throughout.
_MOST_ELEMENTS_SCALED_APART = 256
_LARGEST_TOKEN_VOCABULARY = 8000
_LONGEST_SEQUENCE = 256


class Numbers:
    """For a number, an image, or the years of a date."""

    def __init__(self, feature: Feature) -> None:
        self._feature = feature
        size = math.prod(size or 1 for size in feature.shape)
        is_apart = feature.kind == "number" and size <= _MOST_ELEMENTS_SCALED_APART
        self._width = size if is_apart else 1
        self._count, self._mean, self._squares = np.zeros((3, self._width))
        self._has_missing = False
        self._sample, self._stride = np.zeros(0), 1

    def add(self, array: NDArray[Any]) -> None:
        # Pixels take eight times the room as float64, and each step below makes another copy.
        for part in np.array_split(array, min(len(array), 1 + array.size // _VALUES_AT_ONCE)):
            self._add(part)

    def _add(self, array: NDArray[Any]) -> None:
        if self._feature.kind == "date":
            years = pc.extract_regex(pa.array(array, pa.string()), r"(?P<year>\d{4})")
            array = (
                pc.struct_field(years, 0).cast(pa.float64()).to_numpy(zero_copy_only=False) + 0.5
            )
        values = array.reshape(-1, self._width).astype(np.float64)
        present = ~np.isnan(values)
        self._has_missing |= not present.all()
        count = present.sum(axis=0)
        mean = values.sum(axis=0, where=present) / np.maximum(count, 1)
        # Chan's rule for merging variances, which keeps the digits of large, close values.
        share, shift = count / np.maximum(self._count + count, 1), mean - self._mean
        self._squares += np.square(values - mean).sum(axis=0, where=present)
        self._squares += np.square(shift) * self._count * share
        self._mean += shift * share
        self._count += count
        self._sample = np.concatenate([self._sample, values[present][:: self._stride]])
        while len(self._sample) > 2 * _SAMPLE_SIZE:
            self._sample, self._stride = self._sample[::2], 2 * self._stride

    def finished(self) -> Feature:
        feature = self._feature
        deviation = np.sqrt(self._squares / np.maximum(self._count, 1))
        deviation[deviation <= 1e-7 * np.abs(self._mean)] = 1
        if feature.kind == "date":
            deviation = np.maximum(deviation, 0.3)  # That of the days in one year.
        fields: dict[str, Any] = {"mean": _short(self._mean), "deviation": _short(deviation)}
        if feature.kind == "image":
            fields["pixel_range"] = feature.pixel_range if self._has_eight_bits() else None
        elif None not in feature.shape:
            fields["has_missing"] = self._has_missing or None
        if feature.kind == "number" and not feature.shape:
            fields["boundaries"] = self._boundaries()
        return dataclasses.replace(feature, **fields)

    def _boundaries(self) -> list[float] | None:
        """Half follow the rows and half the distinct values, for columns that are mostly 0."""
        buckets = min(_MOST_BUCKETS, int(self._count[0]) // _ROWS_A_BUCKET) // 2
        distinct = np.unique(self._sample)
        if buckets < 2 or len(distinct) < 2:
            return None
        shares = np.arange(1, buckets) / buckets
        cuts = [np.quantile(self._sample, shares, method="higher")]
        cuts.append(np.quantile(distinct, shares - 0.5 / buckets, method="higher"))
        return [
            float(str(cut)) for cut in np.unique(np.array(cuts, np.float32)) if cut > distinct[0]
        ] or None

    def _has_eight_bits(self) -> bool:
        """Only then does a JPEG or PNG hold such an image."""
        black, white = self._feature.pixel_range or (0, math.nan)
        levels = (self._sample - black) * 255 / (white - black)
        return bool(np.allclose(levels, np.round(levels), rtol=0, atol=1e-3))


class Tokens:
    """For text that a model reads or writes token by token."""

    def __init__(self, name: str, feature: Feature) -> None:
        self._name, self._feature = name, feature
        self._counts: dict[str, Counter[str]] = {"words": Counter(), "characters": Counter()}
        self._longest = dict.fromkeys(self._counts, 1)
        self._rows = 0

    def add(self, array: NDArray[Any]) -> None:
        self._rows += len(array)
        words = pc.ascii_split_whitespace(pa.array(array, pa.string())).to_pylist()
        for unit, texts in {"words": words, "characters": array.tolist()}.items():
            counts = self._counts[unit]
            counts.update(token for text in texts for token in text if token)
            self._longest[unit] = max(self._longest[unit], *map(len, texts))
            if len(counts) > 20 * _LARGEST_TOKEN_VOCABULARY:
                self._counts[unit] = Counter(
                    dict(counts.most_common(10 * _LARGEST_TOKEN_VOCABULARY))
                )

    def finished(self) -> Feature:
        """Reads words if there are several a row and they recur, and otherwise characters."""
        words = self._counts["words"]
        are_words = words.total() > 1.5 * self._rows and len(words) < words.total() / 5
        unit = self._feature.unit or ("words" if are_words else "characters")
        if self._longest[unit] > _LONGEST_SEQUENCE and not self._feature.length:
            raise DataError(
                f"The column {self._name!r} has up to {self._longest[unit]:,} {unit}, past the "
                f'limit of {_LONGEST_SEQUENCE}. Shorten it, or set its "length" in --feature_spec.'
            )
        ranked = sorted(self._counts[unit].items(), key=lambda item: (-item[1], item[0]))
        vocabulary = sorted(token for token, _ in ranked[:_LARGEST_TOKEN_VOCABULARY])
        # With room for a longer text than training had.
        length = math.ceil(1.5 * self._longest[unit]) + 2
        return Feature("string", kind="text", unit=unit, vocabulary=vocabulary, length=length)


def _short(values: NDArray[np.float64]) -> float | list[float]:
    """Keeps the digits that the model's float32 can use."""
    numbers = [float(str(value)) for value in values.astype(np.float32)]
    return numbers if len(numbers) > 1 else numbers[0]
