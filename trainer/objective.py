"""The metric to optimise, with the direction in which it gets better."""

import dataclasses
import math
import re
from collections.abc import Collection
from typing import Any, Self

from estimator_base.cli.settings import text

_LOWER = r"loss|err(or)?|r?ms(l)?e|mae|s?mape|perplexity|(cross)?entropy|logloss|nll|wer|distance"
_HIGHER = r"acc(uracy)?|au(c|roc)|precision|recall|f1|match|r2|iou|bleu|ndcg|mrr|correlation"


@dataclasses.dataclass(frozen=True)
class Objective:
    """What `--best`, `--metric` and `--gate` name."""

    metric: str
    is_higher_better: bool

    @classmethod
    def parse(cls, given: str) -> Self:
        """Takes `max:NAME`, `min:NAME`, or a name that leaves no doubt."""
        direction, _, name = given.partition(":")
        if direction in ("max", "min") and name:
            return cls(name, direction == "max")
        words = re.findall(r"[a-z]+\d?", given.lower())
        lower, higher = (any(re.fullmatch(p, word) for word in words) for p in (_LOWER, _HIGHER))
        if lower == higher:
            raise ValueError(f"max:{given} or min:{given}, to say which way it is better")
        return cls(given, higher)

    def gain(self, value: float | None, over: float | None) -> float:
        """How much better `value` is. NaN if either is not known."""
        if value is None or over is None:
            return math.nan
        return value - over if self.is_higher_better else over - value


def main_metric(names: Collection[str]) -> str:
    """Returns the one to go by when the user names none."""
    usual = ("auc", "accuracy", "exact_match", "rmse", "mae")
    return next((name for name in usual if name in names), "loss")


def objective_text(value: Any) -> str:
    """The converter of a setting that names an objective."""
    Objective.parse(text(value))
    return str(value)
