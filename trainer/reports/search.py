"""What a report says of a search's trials."""

import dataclasses
import itertools

from estimator_base.display import Series
from trainer.reports.charts import Chart, chart
from trainer.reports.html import Table, setting_text, without_values
from trainer.tuning.log import COMPLETE, PRUNED, Log, Trial

_MOST_LISTED = 30
_MOST_DRAWN = 1000


@dataclasses.dataclass(frozen=True)
class SearchView:
    charts: list[Chart]
    trials: Table


def search_view(log: Log) -> SearchView:
    metric = log.metric
    best = 0.0 if log.best is None else log.trials[log.best].value or 0.0
    # No complete trial is beyond the best, so the nearest to it come next either way.
    ranked = sorted(
        log.trials, key=lambda t: (t.state != COMPLETE, t.value is None, abs((t.value or 0) - best))
    )
    names = list(dict.fromkeys(itertools.chain(*(trial.params for trial in log.trials))))
    rows = [
        [
            trial.number,
            _state_of(trial),
            trial.value,
            *(v if isinstance(v, float) else setting_text(v) for v in map(trial.params.get, names)),
        ]
        for trial in ranked
    ]
    drawn = ranked[:_MOST_DRAWN]
    series = [
        Series(state, [(t.number, t.value) for t in drawn if t.state == state], colour, "dots")
        for state, colour in {PRUNED: "quiet", COMPLETE: "c0"}.items()
    ]
    if log.best is not None:
        series.append(Series("best", [(log.best, best)], "c1", "dots"))
    trials = Table(["trial", "state", metric, *names], rows, _MOST_LISTED)
    return SearchView(chart(metric, "trial", series), trials)


def _state_of(trial: Trial) -> str:
    cause = without_values((trial.error or "").partition(". ")[0], ())
    return f"{trial.state}: {cause}" if cause else trial.state
