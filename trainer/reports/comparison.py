"""Several runs side by side."""

import dataclasses
from collections.abc import Mapping

from trainer.reports.charts import Chart
from trainer.reports.curves import colour_of, curves_of_several
from trainer.reports.html import Table
from trainer.reports.predictions import roc_chart
from trainer.reports.run import RunView
from trainer.reports.tables import differing_settings

_MOST_CURVES = 5


@dataclasses.dataclass(frozen=True)
class Comparison:
    # As each run recorded them, and as this report scored them.
    metrics: Table
    scores: Table
    settings: Table
    charts: list[Chart]
    notes: list[str]


def compare(runs: Mapping[str, RunView]) -> Comparison:
    def side_by_side(columns: list[dict[str, float]]) -> Table:
        names = dict.fromkeys(name for column in columns for name in column)
        return Table(["", *runs], [[name, *(each.get(name) for each in columns)] for name in names])

    views = runs.values()
    scores = [
        dict(zip(run.scores.head[1:], run.scores.rows[0][1:], strict=True)) if run.scores else {}
        for run in views
    ]
    histories = {name: run.record.rows_by_step() for name, run in runs.items()}
    rocs = {name: (colour_of(index), run.roc) for index, (name, run) in enumerate(runs.items())}
    notes = [
        f"Their {kind} differs."
        for kind in ("data", "code")
        if len({run.record.fingerprints[kind] for run in views}) > 1
    ]
    if len(rows := {run.rows_fingerprint for run in views}) > 1 or None in rows:
        notes.append("They are not known to be scored on the same rows, so compare with care.")
    return Comparison(
        side_by_side([{"step": run.step, **run.metrics} for run in views]),
        side_by_side(scores),
        differing_settings({name: run.record.settings for name, run in runs.items()}),
        [*curves_of_several(histories, _MOST_CURVES), *roc_chart(rocs)],
        notes,
    )
