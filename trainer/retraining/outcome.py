"""What `retrain` and `rollback` give back."""

import dataclasses
from typing import Any, NamedTuple

from estimator_base.cli.settings import CommandResult
from estimator_base.display import format_metrics, format_number, format_table, short_path

PROMOTED, REFUSED, HELD, UNCHANGED = "promoted", "refused", "held", "unchanged"
# These two are only ever in the history.
FAILED, INTERRUPTED = "failed", "interrupted"
KEPT_THE_OLD_MODEL = 6

_HEADLINES = {
    PROMOTED: "Published a new version.",
    REFUSED: "Refused the candidate; serving is untouched.",
    HELD: "Trained nothing; serving is untouched.",
    UNCHANGED: "Nothing to do: the data, settings and code are as last time.",
}


class Verdict(NamedTuple):
    metric: str | None
    rows: int
    scores: dict[str, float | None]
    # Why the candidate is refused. Empty if it is not.
    reasons: list[str]
    # How far it is below the best model served so far.
    debt: float


@dataclasses.dataclass(frozen=True, kw_only=True)
class Retrained(CommandResult):
    """The outcome of one call of a retraining job.

    Attributes:
        decision: "promoted", "refused", "held" or "unchanged".
        model_dir: The job's folder.
        saved_model: The version that is served now, if there is one.
        run_dir: The folder of the run that this call trained, with its `global_step` and `metrics`.
        gate_metric: What the gate measured.
        scores: Of the `candidate`, the `served` version and a `constant` prediction, and on
            other rows where there were any.
        reasons: Why the candidate was refused, or the job held.
        notes: Drift, new categories, files left out, and the run's own notes.
    """

    decision: str
    model_dir: str
    saved_model: str | None = None
    run_dir: str | None = None
    global_step: int | None = None
    metrics: dict[str, Any] = dataclasses.field(default_factory=dict)
    gate_metric: str | None = None
    scores: dict[str, float | None] = dataclasses.field(default_factory=dict)
    reasons: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()

    @property
    def exit_code(self) -> int:
        return KEPT_THE_OLD_MODEL if self.decision in (REFUSED, HELD) else 0

    def __str__(self) -> str:
        scores = (
            f"{name.replace('_', ' ')} {format_number(value)}"
            for name, value in self.scores.items()
        )
        rows = [
            *(("because", reason) for reason in self.reasons),
            (self.gate_metric, ", ".join(scores)),
            ("metrics", format_metrics(self.metrics)),
            ("run", self.run_dir and short_path(self.run_dir)),
            ("serving", short_path(self.saved_model) if self.saved_model else "nothing"),
        ]
        lines = [
            _HEADLINES[self.decision],
            format_table((row for row in rows if row[1]), indent="  "),
        ]
        return "\n".join([*lines, *(f"Note: {note}" for note in self.notes)])


@dataclasses.dataclass(frozen=True, kw_only=True)
class RolledBack(CommandResult):
    """The new version, the one that it is a copy of, and the later ones that no longer count."""

    saved_model: str
    restored: int
    withdrawn: list[int]

    def __str__(self) -> str:
        done = f"Published version {self.restored} again, as {short_path(self.saved_model)}."
        if not self.withdrawn:
            return done
        return (
            f"{done}\nretrain will train nothing while it is given the files, settings or code "
            "that were new in the withdrawn model, until it is run once with --after_rollback."
        )
