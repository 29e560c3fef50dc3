"""What a run gives back."""

import dataclasses
import math
import os
from typing import TYPE_CHECKING, Any

from estimator_base.progress import table

if TYPE_CHECKING:
    from export.graphs.signatures import Signature


@dataclasses.dataclass(frozen=True, kw_only=True)
class Result:
    """
    Attributes:
        model: The model's name.
        model_dir: The run's folder.
        global_step: The step of the weights that were evaluated and exported.
        metrics: Scores on the evaluation data. Empty if there is none.
        saved_model: The published version's folder, if this call exports.
        signature: Its `serving_default`.
        notes: What else a reader of these figures should know.
    """

    model: str
    model_dir: str
    global_step: int
    metrics: dict[str, Any]
    saved_model: str | None = None
    signature: "Signature | None" = None
    notes: tuple[str, ...] = ()

    def to_json(self) -> dict[str, Any]:
        return dataclasses.asdict(self)

    def __str__(self) -> str:
        rows = [("metrics", describe_metrics(self.metrics) or "none")]
        rows.append(("folder", short_path(self.model_dir)))
        if self.saved_model:
            rows.append(("export", short_path(self.saved_model)))
        lines = [f"{self.model} at step {self.global_step:,}", table(rows, indent="  ")]
        if self.signature:
            lines += [f"  {line}" for line in str(self.signature).splitlines()]
        return "\n".join([*lines, *(f"Note: {note}" for note in self.notes)])


def number(value: float | None) -> str:
    value = math.nan if value is None else value
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"


def describe_metrics(metrics: dict[str, Any]) -> str:
    scalars = {name: value for name, value in metrics.items() if not isinstance(value, list)}
    return ", ".join(f"{name} {number(value)}" for name, value in sorted(scalars.items()))


def short_path(path: str) -> str:
    return path.removeprefix(os.getcwd() + os.sep)
