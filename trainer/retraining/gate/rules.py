"""What a candidate's scores must be for it to be published."""

import dataclasses
import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from estimator_base.display import format_number
from trainer.metrics.goal import Goal
from trainer.metrics.rows import Mask, Rows, thinned
from trainer.retraining.gate.marks import Contestant, Marks
from trainer.retraining.outcome import Verdict

# A difference of this many standard errors is taken as real. Chance gives it once in 100.
_CLEAR = 2.5
_GROUPS = 20
_ROWS_TO_ESTIMATE_AN_ERROR = 5000
_FEWEST_FRESH_ROWS = 50
# A model has collapsed when it keeps less than this share of a lead over a constant prediction.
_KEPT_LEAD, _FRESH_LEAD = 0.25, 0.5
# Rounding is no drop.
_SAME = 1e-6

CORRUPT_FILES = "it collapses on the rows of the new files, which later calls will leave out"
COLLAPSED = (
    "it collapses on the rows kept from the served version's promotion (if the new data is right, "
    "run once with --gate=none)"
)


class Estimate(NamedTuple):
    value: float
    error: float

    def is_clearly_above(self, bound: float) -> bool:
        return self.value - _CLEAR * self.error > bound


@dataclasses.dataclass(frozen=True, kw_only=True)
class Gate:
    goal: Goal
    tolerance: float
    threshold: float | None
    candidate: Contestant
    served: Contestant | None
    rows: Rows
    # Those of the rows that come from files which the last call did not see.
    fresh: Mask | None
    # From the served version's promotion: its rows, and how far it already was below the best.
    kept: Rows | None
    debt: float

    def judge(self) -> Verdict:
        every = self.rows.everything
        candidate, served = self.candidate(self.rows), self.served and self.served(self.rows)
        scores = {"candidate": candidate.value(every), "constant": candidate.constant(every)}
        if served:
            scores["served"] = served.value(every)
        gain = self.goal.gain(scores["candidate"], scores.get("served"))
        # A served version that cannot be scored, as its outputs are NaN, loses to any.
        served = None if math.isnan(gain) else served
        debt = max(0.0, self.debt - gain) if served else 0.0
        reasons = [*self._on_its_own(candidate, scores), *self._against_served(gain, debt, scores)]
        reasons += self._on_fresh_rows(candidate, served, scores)
        if served and self.served and self.kept:
            has_learnt = self._gain(candidate.value, served.value, every).is_clearly_above(0)
            marks = self.candidate(self.kept), self.served(self.kept)
            reasons += self._on_kept_rows(*marks, self.kept.everything, has_learnt, scores)
        known = {name: value if math.isfinite(value) else None for name, value in scores.items()}
        return Verdict(self.goal.metric, len(self.rows), known, reasons, debt)

    def _on_its_own(self, candidate: Marks, scores: dict[str, float]) -> Iterator[str]:
        value = scores["candidate"]
        if not math.isfinite(value):
            yield "its score cannot be computed, as when the evaluation rows have only one class"
        elif not self._lead(candidate, self.rows.everything).is_clearly_above(0):
            yield "it is not clearly better than a constant prediction"
        if self.goal.gain(value, self.threshold) < 0:
            yield f"it misses --gate_threshold={self.threshold:g}"

    def _against_served(self, gain: float, debt: float, scores: dict[str, float]) -> Iterator[str]:
        allowed = self.tolerance + _SAME * abs(scores["candidate"])
        if -gain > allowed:
            yield f"it is worse than the served version by {format_number(-gain)}"
        elif gain < 0 and debt > allowed:
            below = format_number(debt)
            yield f"with earlier drops it would be {below} below the best served so far"

    def _on_fresh_rows(
        self, candidate: Marks, served: Marks | None, scores: dict[str, float]
    ) -> Iterator[str]:
        """Among many good files, one of bad labels hardly moves the score on all of the rows."""
        fresh = self.fresh
        if fresh is None or min(fresh.sum(), (~fresh).sum()) < _FEWEST_FRESH_ROWS:
            return
        scores["candidate_on_new_files"] = candidate.value(fresh)
        lead, usual = self._lead(candidate, fresh), self._lead(candidate, ~fresh)
        fall = Estimate(usual.value - lead.value, math.hypot(usual.error, lead.error))
        has_collapsed = lead.value < _FRESH_LEAD * usual.value and fall.is_clearly_above(0)
        # Drift is excused, but not a model that merely bends towards labels which are all 0.
        is_learning = (
            lead.is_clearly_above(0)
            and served
            and self._gain(candidate.value, served.value, fresh).is_clearly_above(0)
        )
        if has_collapsed and not is_learning:
            yield CORRUPT_FILES

    def _on_kept_rows(
        self,
        candidate: Marks,
        served: Marks,
        every: Mask,
        has_learnt: bool,
        scores: dict[str, float],
    ) -> Iterator[str]:
        """Drift may cost something on the old rows, but then it shows as a gain on the new."""
        now, before, constant = candidate.value(every), served.value(every), served.constant(every)
        scores |= {"candidate_on_kept_rows": now, "served_on_kept_rows": before}
        at_best = candidate.levelled(every) if has_learnt and candidate.levelled else now
        if not self.goal.gain(at_best, constant) >= _KEPT_LEAD * self.goal.gain(before, constant):
            yield COLLAPSED
        elif not has_learnt:
            drop = self._gain(served.value, candidate.value, every)
            if drop.is_clearly_above(self.tolerance):
                yield "it is clearly worse on the kept rows, and not clearly better on the new ones"

    def _lead(self, marks: Marks, among: Mask) -> Estimate:
        return self._gain(marks.value, marks.constant, among)

    def _gain(
        self, one: Callable[[Mask], float], other: Callable[[Mask], float], among: Mask
    ) -> Estimate:
        """The error is by the jackknife, which needs to know nothing about the metric."""

        def gain(rows: Mask) -> float:
            return self.goal.gain(one(rows), other(rows))

        some = thinned(among, _ROWS_TO_ESTIMATE_AN_ERROR)
        count = min(_GROUPS, int(some.sum()))
        groups = np.random.default_rng(0).permutation(int(some.sum())) % count
        without = []
        for group in range(count if count > 1 else 0):
            rows = some.copy()
            rows[some] = groups != group
            without.append(gain(rows))
        known = [each for each in without if math.isfinite(each)]
        variance = (count - 1) * np.var(known) * some.sum() / among.sum() if known else math.inf
        return Estimate(gain(among), math.sqrt(variance))
