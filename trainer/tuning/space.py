"""`--search`: the params to vary, and the values that each may take."""

import dataclasses
import json
import math
from collections.abc import Mapping, Sequence
from typing import Any

from estimator_base.plugins.params import split_items

MOST_TRIALS = 10_000
_FORMS = "name=LOW:HIGH, name=log:LOW:HIGH or name=A|B|C, with commas between them"


@dataclasses.dataclass(frozen=True)
class Range:
    low: float
    high: float
    is_log: bool
    # Whether both ends were written without a point.
    looks_whole: bool


# Choices are kept as text, which takes its type from the param's default as in --params.
Space = dict[str, Range | tuple[str, ...]]


def parse_space(value: Any) -> Space:
    """In Python it also takes a dict of such texts, or of lists of choices."""
    if isinstance(value, str):
        pairs = [item.partition("=")[::2] for item in split_items(value)]
        if len(value := {name.strip(): values for name, values in pairs}) < len(pairs):
            raise ValueError(f"{_FORMS}, and each name once")
    if not (isinstance(value, Mapping) and value):
        raise ValueError(_FORMS)
    return {name.strip(): _dimension(name, values) for name, values in value.items()}


def _dimension(name: str, values: Any) -> Range | tuple[str, ...]:
    if isinstance(values, Range):
        return values
    if isinstance(values, str) and "|" in values:
        values = [each.strip() for each in values.split("|")]
    if not isinstance(values, str):
        if not (isinstance(values, Sequence) and values):
            raise ValueError(f"{_FORMS} (see {name})")
        return tuple(
            dict.fromkeys(v if isinstance(v, str) else json.dumps(v, default=float) for v in values)
        )
    ends = values.removeprefix("log:").split(":")
    try:
        low, high = map(float, ends)
    except ValueError:
        raise ValueError(f"{_FORMS} (see {name})") from None
    is_log = values.startswith("log:")
    if not (0 if is_log else -math.inf) < low < high < math.inf:
        raise ValueError(f"ranges from low to high, above 0 where they are log (see {name})")
    return Range(low, high, is_log, all(end.strip().lstrip("-").isdigit() for end in ends))
