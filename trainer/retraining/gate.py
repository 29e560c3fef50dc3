"""What a candidate's scores must be for it to be published."""

import dataclasses
import enum
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from estimator_base.display import format_number
from model_fns.tasks.base import Mask
from trainer.evaluation.eval_set import EvalSet, thinned
from trainer.evaluation.scores import Scorer, Scores, evaluate
from trainer.objective import Objective

# A difference of this many standard errors is taken as real. Chance gives it once in 100.
_SIGNIFICANT = 2.5
_JACKKNIFE_GROUPS, _JACKKNIFE_ROWS = 20, 5000
_MIN_NEW_ROWS = 50
# A model has collapsed when it keeps less than this share of a lift over the trivial baseline.
_MIN_REFERENCE_LIFT, _MIN_NEW_LIFT = 0.25, 0.5
# Rounding is no drop.
_ROUNDING = 1e-6


class Reason(enum.Enum):
    """Why a candidate is refused. Each value is the template of what the user is told."""

    NO_SCORE = "its score cannot be computed, as when the evaluation rows have only one class"
    NO_LIFT = "it is not clearly better than a constant prediction"
    BELOW_THRESHOLD = "it misses --gate_threshold={}"
    WORSE = "it is worse than the served version by {}"
    CUMULATIVE_REGRESSION = "with earlier drops it would be {} below the best served so far"
    CORRUPT_FILES = "it collapses on the rows of the new files, which later calls will leave out"
    COLLAPSED = (
        "it collapses on the rows kept from the served version's promotion (if the new data is "
        "right, run once with --gate=none)"
    )
    WORSE_ON_REFERENCE = (
        "it is clearly worse on the kept rows, and not clearly better on the new ones"
    )


@dataclasses.dataclass
class Verdict:
    """What the gate measured, and why it refuses the candidate if it does."""

    metric: str | None
    rows: int
    # Their keys are part of a job's stored format.
    scores: dict[str, float | None] = dataclasses.field(default_factory=dict)
    reasons: dict[Reason, str] = dataclasses.field(default_factory=dict)
    # How far it is below the best model served so far.
    cumulative_regression: float = 0.0

    def note(self, **scores: float) -> None:
        self.scores |= {k: value if math.isfinite(value) else None for k, value in scores.items()}

    def refuse(self, reason: Reason, figure: str = "") -> None:
        self.reasons[reason] = reason.value.format(figure)


NOT_JUDGED = Verdict(None, 0)


class _Estimate(NamedTuple):
    value: float
    error: float

    def is_clearly_above(self, bound: float) -> bool:
        return self.value - _SIGNIFICANT * self.error > bound


@dataclasses.dataclass(frozen=True)
class Gate:
    """The rules of docs/retraining.md. They know a model only by its scorer."""

    objective: Objective
    tolerance: float
    threshold: float | None
    candidate: Scorer
    champion: Scorer | None

    def judge(
        self,
        eval_set: EvalSet,
        new_rows: Mask | None = None,
        reference: EvalSet | None = None,
        earlier_regression: float = 0.0,
    ) -> Verdict:
        """Applies every rule to rows that neither model has trained on.

        `new_rows` marks those of new files, and `reference` is from the champion's promotion.
        `earlier_regression` is how far the champion already was below the best before it.
        """
        metric, all_rows = self.objective.metric, eval_set.all_rows
        verdict, candidate = Verdict(metric, len(eval_set)), evaluate(self.candidate, eval_set)
        value = candidate.value(metric)
        verdict.note(candidate=value, constant=candidate.baseline(metric))
        if not math.isfinite(value):
            verdict.refuse(Reason.NO_SCORE)
        elif not self._lift(candidate, all_rows).is_clearly_above(0):
            verdict.refuse(Reason.NO_LIFT)
        if self.objective.gain(value, self.threshold) < 0:
            verdict.refuse(Reason.BELOW_THRESHOLD, f"{self.threshold:g}")

        champion = evaluate(self.champion, eval_set) if self.champion else None
        if champion:
            verdict.note(served=(served := champion.value(metric)))
            if math.isnan(gain := self.objective.gain(value, served)):
                champion = None  # One that cannot be scored, as its outputs are NaN, loses to any.
            else:
                self._check_regression(verdict, value, gain, earlier_regression)
        if new_rows is not None and min(new_rows.sum(), (~new_rows).sum()) >= _MIN_NEW_ROWS:
            self._check_new_rows(verdict, candidate, champion, new_rows)
        if champion and reference:
            has_learnt = self._gain(candidate.value, champion.value, all_rows).is_clearly_above(0)
            self._check_reference(verdict, reference, has_learnt)
        return verdict

    def _check_regression(
        self, verdict: Verdict, value: float, gain: float, earlier: float
    ) -> None:
        allowed = self.tolerance + _ROUNDING * abs(value)
        verdict.cumulative_regression = total = max(0.0, earlier - gain)
        if -gain > allowed:
            verdict.refuse(Reason.WORSE, format_number(-gain))
        elif gain < 0 and total > allowed:
            verdict.refuse(Reason.CUMULATIVE_REGRESSION, format_number(total))

    def _check_new_rows(
        self, verdict: Verdict, candidate: Scores[Any], champion: Scores[Any] | None, rows: Mask
    ) -> None:
        """Among many good files, one of bad labels hardly moves the score on all of the rows."""
        verdict.note(candidate_on_new_files=candidate.value(self.objective.metric, rows))
        lift, usual = self._lift(candidate, rows), self._lift(candidate, ~rows)
        fall = _Estimate(usual.value - lift.value, math.hypot(usual.error, lift.error))
        has_collapsed = lift.value < _MIN_NEW_LIFT * usual.value and fall.is_clearly_above(0)
        # Drift is excused, but not a model that merely bends towards labels which are all 0.
        is_learning = (
            lift.is_clearly_above(0)
            and champion
            and self._gain(candidate.value, champion.value, rows).is_clearly_above(0)
        )
        if has_collapsed and not is_learning:
            verdict.refuse(Reason.CORRUPT_FILES)

    def _check_reference(self, verdict: Verdict, reference: EvalSet, has_learnt: bool) -> None:
        """Drift may cost something on the old rows, but then it shows as a gain on the new."""
        assert self.champion is not None
        metric, gain = self.objective.metric, self.objective.gain
        candidate = evaluate(self.candidate, reference)
        champion = evaluate(self.champion, reference)
        now, before = candidate.value(metric), champion.value(metric)
        baseline = champion.baseline(metric)
        verdict.note(candidate_on_kept_rows=now, served_on_kept_rows=before)
        at_best = candidate.debiased(metric) if has_learnt else now
        if not gain(at_best, baseline) >= _MIN_REFERENCE_LIFT * gain(before, baseline):
            verdict.refuse(Reason.COLLAPSED)
        elif not has_learnt:
            drop = self._gain(champion.value, candidate.value, reference.all_rows)
            if drop.is_clearly_above(self.tolerance):
                verdict.refuse(Reason.WORSE_ON_REFERENCE)

    def _lift(self, scores: Scores[Any], rows: Mask) -> _Estimate:
        return self._gain(scores.value, scores.baseline, rows)

    def _gain(
        self, one: Callable[[str, Mask], float], other: Callable[[str, Mask], float], rows: Mask
    ) -> _Estimate:
        """The error is by the jackknife, which needs to know nothing about the metric."""

        def gain(among: Mask) -> float:
            metric = self.objective.metric
            return self.objective.gain(one(metric, among), other(metric, among))

        sample = thinned(rows, _JACKKNIFE_ROWS)
        count = min(_JACKKNIFE_GROUPS, int(sample.sum()))
        groups = np.random.default_rng(0).permutation(int(sample.sum())) % count
        replicates = []
        for group in range(count if count > 1 else 0):
            others = sample.copy()
            others[sample] = groups != group
            replicates.append(gain(others))
        known = list(filter(math.isfinite, replicates))
        variance = (count - 1) * np.var(known) * sample.sum() / rows.sum() if known else math.inf
        return _Estimate(gain(rows), math.sqrt(variance))
