"""Learning curves, of one run or of several."""

import math
from collections.abc import Mapping
from typing import Any, TypeAlias

from estimator_base.display import Series
from trainer.metrics.goal import main_metric
from trainer.reports.charts import Chart, chart, is_finite

History: TypeAlias = list[dict[str, Any]]

_MOST_POINTS = 200
_MOST_DOTS = 30
_COLOURS = 8


def colour_of(index: int) -> str:
    return f"c{index % _COLOURS}"


def scalar_metrics(metrics: Mapping[str, Any]) -> dict[str, Any]:
    """The main one comes first."""
    scalars = {name: each for name, each in metrics.items() if each is None or is_finite(each)}
    main = main_metric(scalars)
    return dict(sorted(scalars.items(), key=lambda item: (item[0] != main, item[0])))


def curves_of_one(history: History, most: int) -> list[Chart]:
    losses = [
        _series("training", history, "train_loss", "c0"),
        _series("evaluation", history, "loss", "c1"),
    ]
    charts = chart("loss", "step", losses)
    for name in _metrics_in([history]):
        series = _series("", history, name, "c1")
        if name != "loss" and len(series.points) > 1:
            charts += chart(name, "step", [series])
    return charts[:most]


def curves_of_several(histories: Mapping[str, History], most: int) -> list[Chart]:
    charts = []
    for name in ["train_loss", *_metrics_in(list(histories.values()))]:
        series = [
            _series(run, history, name, colour_of(index))
            for index, (run, history) in enumerate(histories.items())
        ]
        if any(len(each.points) > 1 for each in series):
            charts += chart("training loss" if name == "train_loss" else name, "step", series)
    return charts[:most]


def _metrics_in(histories: list[History]) -> list[str]:
    merged = {name: value for rows in histories for row in rows for name, value in row.items()}
    return [name for name in scalar_metrics(merged) if name not in ("step", "train_loss")]


def _series(name: str, history: History, metric: str, colour: str) -> Series:
    points = [(row["step"], row[metric]) for row in history if is_finite(row.get(metric))]
    if len(points) > _MOST_POINTS:
        points = [*points[: -1 : math.ceil(len(points) / _MOST_POINTS)], points[-1]]
    has_dots = metric != "train_loss" and len(points) <= _MOST_DOTS
    return Series(name, points, colour, "marked" if has_dots else "line")
