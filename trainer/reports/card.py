"""A result as a notebook shows it. It needs no TensorFlow."""

from estimator_base.errors import ConfigError
from trainer.reports.curves import curves_of_one, scalar_metrics
from trainer.reports.html import Table, render
from trainer.reports.tables import signature_table
from trainer.result import Result
from trainer.tuning.outcome import Tuned

_MOST_TRIALS = 5
_MOST_TENSORS = 12


def result_card(result: Result) -> str:
    try:
        history = result.history
    except (ConfigError, OSError):  # The result itself is still worth showing.
        history = []
    trials = None
    if isinstance(result, Tuned) and result.trials:
        rows = [list(each.values()) for each in result.trials]
        trials = Table(list(result.trials[0]), rows, _MOST_TRIALS)
    return render(
        "card.html",
        result=result,
        metrics=scalar_metrics(result.metrics),
        curves=curves_of_one(history, most=2),
        signature=result.signature and signature_table(result.signature, _MOST_TENSORS),
        trials=trials,
    )
