"""Pictures of a model's answers. Each sums over rows, and its size does not grow with them."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from estimator_base.display import Series
from trainer.metrics.scorer import Scored
from trainer.reports.charts import Chart, chart

_MOST_CLASSES = 15
_ROC_POINTS = 200
_BARS = 30
_BANDS = 12
_LEAST_ROWS_A_BAND = 10


@dataclasses.dataclass(frozen=True)
class Confusion:
    names: list[str]
    # Rows of data, by true and then by predicted class.
    counts: list[list[int]]


def confusion(scored: Scored, names: Sequence[str]) -> Confusion:
    """The commonest classes are shown, and the rest share a row and a column."""
    ids, sizes = np.unique(scored.truth, return_counts=True)
    commonest = ids[np.argsort(-sizes, kind="stable")]
    only_guessed = np.setdiff1d(scored.guess[scored.guess >= 0], ids)
    kept = np.sort(np.concatenate([commonest, only_guessed])[:_MOST_CLASSES])
    truth, guess = (
        np.where(np.isin(each, kept), np.searchsorted(kept, each), len(kept))
        for each in (scored.truth, scored.guess)
    )
    size = max(len(kept), truth.max() + 1, guess.max() + 1)
    counts = np.bincount(truth * size + guess, minlength=size * size).reshape(size, size)
    labels = [names[each] if 0 <= each < len(names) else str(each) for each in kept]
    return Confusion([*labels, "(others)"][:size], counts.tolist())


def roc_points(scored: Scored) -> list[tuple[float, float]]:
    """They are evenly spaced along the curve."""
    false, true = scored.roc()
    places = np.searchsorted(false + true, np.linspace(0, 2, _ROC_POINTS))
    kept = np.unique(np.clip(np.concatenate([places - 1, places]), 0, len(false) - 1))
    return list(zip(false[kept].tolist(), true[kept].tolist(), strict=True))


def roc_chart(curves: Mapping[str, tuple[str, list[tuple[float, float]]]]) -> list[Chart]:
    """Takes a colour and the points for each name."""
    series = [Series(name, points, colour) for name, (colour, points) in curves.items()]
    if not chart("", "", series):  # The rows are all of one class.
        return []
    chance = Series("", [(0, 0), (1, 1)], "quiet", "dashed")
    return chart("ROC curve: true positive rate", "false positive rate", [chance, *series])


def residual_charts(scored: Scored) -> list[Chart]:
    is_finite = np.isfinite(scored.truth - scored.guess)
    guess, residuals = scored.guess[is_finite], (scored.truth - scored.guess)[is_finite]
    if not len(residuals):
        return []
    # So that one wild row does not squeeze the others into a single bar.
    low, high = np.quantile(residuals, [0.005, 0.995])
    counts, edges = np.histogram(residuals.clip(low, high), _BARS)
    heights = [0, *np.repeat(counts, 2).tolist(), 0]
    outline = list(zip(np.repeat(edges, 2).tolist(), heights, strict=True))
    bands = np.array_split(np.argsort(guess), max(1, min(_BANDS, len(guess) // _LEAST_ROWS_A_BAND)))

    def line(name: str, share: float, colour: str, style: Any) -> Series:
        points = [(float(guess[b].mean()), float(np.quantile(residuals[b], share))) for b in bands]
        return Series(name, points, colour, style)

    spread = [
        line("median", 0.5, "c0", "marked"),
        line("10% and 90%", 0.1, "c1", "dashed"),
        line("", 0.9, "c1", "dashed"),
    ]
    return [
        *chart("Rows by residual", "true − predicted", [Series("", outline, "c0", "area")]),
        *chart("Residual by prediction", "predicted", spread),
    ]
