"""Charts as plain values. Places are percentages, so that a chart fits any width."""

import dataclasses
import datetime
import math
from collections.abc import Iterable, Sequence
from typing import Any, Self

from estimator_base.display import Series

_TICKS = 4
_DAY = 86_400


@dataclasses.dataclass(frozen=True)
class Axis:
    low: float
    high: float
    ticks: list[tuple[float, str]]

    @classmethod
    def of_numbers(cls, values: Sequence[float]) -> Self:
        low, high = min(values), max(values)
        if high - low <= 1e-9 * abs(high) + 1e-30:
            margin = abs(high) / 20 or 1
            low, high = low - margin, high + margin
        rough = (high - low) / _TICKS
        power = 10 ** math.floor(math.log10(rough))
        step = next(each * power for each in (1, 2, 5, 10) if each * power >= 0.8 * rough)
        first, last = math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9)
        ticks = [(index * step, _tick(index * step, step)) for index in range(first, last + 1)]
        return cls(first * step, last * step, ticks)

    @classmethod
    def of_times(cls, seconds: Sequence[float]) -> Self:
        margin = max((max(seconds) - min(seconds)) / 50, 1)
        low, high = min(seconds) - margin, max(seconds) + margin
        span = high - low
        form = "%Y-%m-%d" if span > 4 * _DAY else "%b %d %H:%M" if span > 600 else "%H:%M:%S"
        times = (low + span * share for share in (0.12, 0.5, 0.88))
        ticks = [(t, f"{datetime.datetime.fromtimestamp(t, datetime.UTC):{form}}") for t in times]
        return cls(low, high, ticks)

    def place(self, value: float) -> float:
        return round(100 * (value - self.low) / (self.high - self.low), 2)


@dataclasses.dataclass(frozen=True)
class Chart:
    title: str
    x_label: str
    series: list[Series]
    x: Axis
    y: Axis

    def place(self, point: Sequence[Any]) -> tuple[float, float]:
        return self.x.place(point[0]), round(100 - self.y.place(point[1]), 2)

    def path(self, series: Series) -> str:
        return " ".join("{:g},{:g}".format(*self.place(point)) for point in series.points)


def chart(title: str, x_label: str, given: Iterable[Series], x: Axis | None = None) -> list[Chart]:
    """Returns one chart, or none if there is nothing to draw."""
    series = []
    for each in given:
        if points := [p for p in each.points if is_finite(p[0]) and is_finite(p[1])]:
            style = "dots" if len(points) == 1 else each.style
            series.append(dataclasses.replace(each, points=points, style=style))
    if not series:
        return []
    xs, ys = ([point[side] for each in series for point in each.points] for side in (0, 1))
    return [Chart(title, x_label, series, x or Axis.of_numbers(xs), Axis.of_numbers(ys))]


def is_finite(value: Any) -> bool:
    return isinstance(value, int | float) and math.isfinite(value)


def _tick(value: float, step: float) -> str:
    if value == 0 or not 1e-5 <= abs(value) < 1e12:
        return f"{value:.3g}"
    for size, unit in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if abs(value) >= size and step >= size / 10:
            return f"{value / size:g}{unit}"
    return f"{value:.{max(0, -math.floor(math.log10(step) + 1e-9))}f}"
