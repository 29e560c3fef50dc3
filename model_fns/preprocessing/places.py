"""Names each id and column that `preprocess` gives, in a way that holds from spec to spec."""

import dataclasses
import itertools
import math
from collections.abc import Hashable, Iterator

import numpy as np

from input_fns import Feature, Spec
from model_fns.preprocessing.id_space import CALENDAR, IdSpace, id_count

Places = tuple[Hashable, ...]


@dataclasses.dataclass(frozen=True)
class Bucket:
    feature: str
    low: float
    high: float


@dataclasses.dataclass(frozen=True)
class Number:
    """A standardised column. It stays the same column when its mean and deviation change."""

    feature: str
    element: int | str
    mean: float = dataclasses.field(compare=False)
    deviation: float = dataclasses.field(compare=False)

    @property
    def missing_flag(self) -> Hashable:
        return (self.feature, "is missing", self.element)


def id_places(spec: Spec) -> Places:
    places: list[Hashable] = ["padding"]
    for name, part in IdSpace(spec).starts:
        feature = spec.features[name]
        if part:
            places += [(name, part, index) for index in range(CALENDAR[part] + 1)]
        elif feature.used_as == "number":
            edges = [-math.inf, *sorted(feature.boundaries or ()), math.inf]
            places += [Bucket(name, *pair) for pair in itertools.pairwise(edges)]
            places.append((name, "missing", bool(feature.has_missing)))
        else:
            places += _token_places(name, feature)
    return tuple(places)


def target_places(label: Feature) -> Places:
    return ("padding", *_token_places("", label))


def number_places(spec: Spec) -> Places:
    features = spec.of_kind("number", "date").items()
    return tuple(place for name, feature in features for place in _number_places(name, feature))


def category_places(spec: Spec) -> Places:
    return tuple(
        (name, part)
        for name, part in IdSpace(spec).starts
        if part or (spec.features[name].used_as == "category" and not spec.features[name].shape)
    )


def bucket_places(spec: Spec) -> Places:
    numbers = spec.of_kind("number")
    return tuple((name, "bucket") for name, feature in numbers.items() if feature.boundaries)


def _token_places(name: str, feature: Feature) -> list[Hashable]:
    if feature.vocabulary:
        return [(name, "unknown"), *((name, "token", token) for token in feature.vocabulary)]
    count = id_count(feature)
    return [(name, "hash", count, feature.is_code, index) for index in range(count)]


def _number_places(name: str, feature: Feature) -> Iterator[Hashable]:
    mean, deviation = np.array(feature.mean or 0), np.array(feature.deviation or 1)
    if None in feature.shape:
        yield Number(name, "mean of list", float(mean.mean()), float(deviation.mean()))
        yield (name, "length of list")
        return
    size = math.prod(each or 1 for each in feature.shape)
    pairs = zip(np.broadcast_to(mean, size), np.broadcast_to(deviation, size), strict=True)
    numbers = [Number(name, index, float(m), float(d)) for index, (m, d) in enumerate(pairs)]
    yield from numbers
    if feature.has_missing:
        yield from (number.missing_flag for number in numbers)
