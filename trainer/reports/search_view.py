"""What a report says of a search's trials."""

import dataclasses
import itertools

from estimator_base.display import Plot, Series
from trainer.rendering.charts import Chart, charts_of
from trainer.rendering.html import HtmlTable, redacted, setting_text
from trainer.tuning.study import COMPLETE, PRUNED, Study, Trial

_MAX_LISTED = 30
_MAX_DRAWN = 1000


@dataclasses.dataclass(frozen=True)
class SearchView:
    charts: list[Chart]
    trials: HtmlTable


def search_view(study: Study) -> SearchView:
    metric = study.metric
    best = 0.0 if study.best is None else study.trials[study.best].value or 0.0
    # No complete trial is beyond the best, so the nearest to it come next either way.
    ranked = sorted(
        study.trials,
        key=lambda t: (t.state != COMPLETE, t.value is None, abs((t.value or 0) - best)),
    )
    names = list(dict.fromkeys(itertools.chain(*(trial.params for trial in study.trials))))
    rows = [
        [
            trial.number,
            _state_of(trial),
            trial.value,
            *(v if isinstance(v, float) else setting_text(v) for v in map(trial.params.get, names)),
        ]
        for trial in ranked
    ]
    drawn = ranked[:_MAX_DRAWN]
    series = [
        Series(state, [(t.number, t.value) for t in drawn if t.state == state], colour, "dots")
        for state, colour in {PRUNED: "quiet", COMPLETE: "c0"}.items()
    ]
    if study.best is not None:
        series.append(Series("best", [(study.best, best)], "c1", "dots"))
    trials = HtmlTable(["trial", "state", metric, *names], rows, _MAX_LISTED)
    return SearchView(charts_of([Plot(metric, "trial", series)]), trials)


def _state_of(trial: Trial) -> str:
    cause = redacted(trial.short_error, ())
    return f"{trial.state}: {cause}" if cause else trial.state
