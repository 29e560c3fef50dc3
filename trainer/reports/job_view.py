"""What a report says of a retraining job's calls."""

import collections
import dataclasses
import datetime
import itertools
from collections.abc import Collection
from typing import NamedTuple, Self

from estimator_base.display import Plot, Series
from estimator_base.errors import ConfigError
from export.store import Version
from trainer.objective import main_metric
from trainer.rendering.charts import Axis, Chart, charts_of, is_finite
from trainer.rendering.html import HtmlTable, redacted, shown
from trainer.result import FAILED, HELD, INTERRUPTED, PROMOTED, REFUSED, UNCHANGED
from trainer.retraining.job_store import JobStore
from trainer.retraining.state import HistoryEntry
from trainer.run_dir.run_dir import RunDir

_DECISIONS = (PROMOTED, REFUSED, HELD, FAILED, INTERRUPTED, UNCHANGED)
# Time is cut into so many stretches, and only a few calls of each are drawn.
_STRETCHES = 120
_MAX_METRICS = 3
_MAX_LISTED = 30


class _Call(NamedTuple):
    number: int
    time: float
    decision: str
    metric: str | None
    candidate: float | None
    served: float | None
    why: str

    @classmethod
    def of(cls, entry: HistoryEntry, columns: Collection[str | None]) -> Self:
        metric, scores = entry.get("gate_metric"), entry.get("scores") or {}
        if not metric and (metrics := entry.get("metrics")):
            metric = main_metric(metrics)
            scores = {"candidate": metrics.get(metric)}
        error = redacted(entry.get("error") or "", columns)
        time = datetime.datetime.fromisoformat(entry["time"]).timestamp()
        why = error or "; ".join(entry.get("reasons") or ())
        candidate, served = scores.get("candidate"), scores.get("served")
        return cls(entry["call"], time, entry["decision"], metric, candidate, served, why)

    @property
    def when(self) -> str:
        return f"{datetime.datetime.fromtimestamp(self.time, datetime.UTC):%Y-%m-%d %H:%M}"

    @property
    def score_afterwards(self) -> float | None:
        return self.candidate if self.decision == PROMOTED else self.served


@dataclasses.dataclass(frozen=True)
class JobView:
    counts: dict[str, int]
    charts: list[Chart]
    # For each decision, the places in time at which it was made.
    lanes: dict[str, list[float]]
    axis: Axis
    calls: HtmlTable


def job_view(job: JobStore, columns: Collection[str | None]) -> JobView:
    calls = [_Call.of(entry, columns) for entry in job.history()]
    counts = collections.Counter(call.decision for call in calls)
    axis = Axis.of_times([call.time for call in calls] or [0])
    lanes = {
        name: sorted({round(2 * axis.place(c.time)) / 2 for c in calls if c.decision == name})
        for name in _DECISIONS
        if counts[name]
    }
    metrics = list(dict.fromkeys(call.metric for call in reversed(calls) if call.metric))
    charts = charts_of([_over_time(name, calls, axis) for name in metrics[:_MAX_METRICS]], axis)
    return JobView({name: counts[name] for name in lanes}, charts, lanes, axis, _listed(calls))


def served_run(job: JobStore, has_export_dir: bool) -> tuple[RunDir | None, Version | None, str]:
    """Returns the run, its version if that is at hand, and a sentence on how sure this is."""
    if version := job.exports.latest():
        if promotion := job.promotion_of(version):
            return job.open_run(promotion.run), version, f"Version {version.number} is served."
        return None, None, f"The served version, {version.number}, was not made by this job."
    if has_export_dir:
        problem = f"{job.exports} holds no version."
        raise ConfigError(problem, "Check --export_dir, or leave it out.")
    if not (published := [promotion for promotion in job.state.promotions if promotion.version]):
        return None, None, "It has published nothing yet."
    note = (
        f"Version {published[-1].version} was promoted last. "
        "Give --export_dir to see what is served, which differs after a rollback."
    )
    return job.open_run(published[-1].run), None, note


def _over_time(metric: str, calls: list[_Call], axis: Axis) -> Plot:
    def stretches(chosen: list[_Call]) -> list[list[_Call]]:
        groups = collections.defaultdict(list)
        for call in chosen:
            groups[int(axis.place(call.time) * _STRETCHES / 100)].append(call)
        return [groups[index] for index in sorted(groups)]

    scored = [call for call in calls if call.metric == metric]
    served = stretches([call for call in scored if is_finite(call.score_afterwards)])
    line = [(group[-1].time, group[-1].score_afterwards) for group in served]
    series = [Series("served", line, "quiet")]
    for name in (REFUSED, PROMOTED):
        points = []
        decided = [call for call in scored if call.decision == name and is_finite(call.candidate)]
        for group in stretches(decided):
            ranked = sorted(group, key=lambda call: call.candidate or 0)
            points += [
                (call.time, call.candidate, f"{call.when}: {shown(call.candidate)}")
                for call in dict.fromkeys([ranked[0], ranked[-1]])
            ]
        series.append(Series(name, points, name, "dots"))
    return Plot(metric, "time (UTC)", series)


def _listed(calls: list[_Call]) -> HtmlTable:
    """Newest first. Calls in a row that trained nothing, for one reason, share a line."""
    listed = [call for call in reversed(calls) if call.decision != UNCHANGED]
    rows = []
    for _, group in itertools.groupby(listed, lambda c: (c.decision, c.why, c.metric and c.number)):
        last, *earlier = group
        decision = f"{last.decision} ×{len(earlier) + 1:,}" if earlier else last.decision
        rows.append([last.when, decision, last.metric, last.candidate, last.served, last.why])
    head = ["time (UTC)", "decision", "metric", "candidate", "served", "why"]
    return HtmlTable(head, rows, _MAX_LISTED)
