"""Gives every category, bucket and token of a spec its own id, so that one table can embed all."""

from collections.abc import Iterator

from input_fns import Feature, Spec

DEFAULT_HASH_BUCKETS = 2**12
# Each part of a date has one more id, for a missing date.
CALENDAR = {"month": 12, "day": 31, "weekday": 7, "hour": 24}


class IdSpace:
    """Id 0 is padding. Each feature, or part of a date, then has a range of its own."""

    def __init__(self, spec: Spec) -> None:
        self.starts: dict[tuple[str, str], int] = {}
        self.size = 1
        for name, feature in spec.features.items():
            for part, size in _ranges(feature):
                self.starts[name, part] = self.size
                self.size += size


def id_count(feature: Feature) -> int:
    """For a category or text. With a vocabulary, the first id is for whatever is not in it."""
    if feature.vocabulary:
        return 1 + len(feature.vocabulary)
    return feature.hash_buckets or DEFAULT_HASH_BUCKETS


def _ranges(feature: Feature) -> Iterator[tuple[str, int]]:
    if feature.used_as in ("category", "text"):
        yield "", id_count(feature)
    elif feature.used_as == "date":
        yield from ((part, size + 1) for part, size in CALENDAR.items())
    elif feature.used_as == "number" and feature.boundaries:
        yield "", len(feature.boundaries) + 2  # The last is for a missing number.
