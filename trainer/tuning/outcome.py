"""What `tune` gives back."""

import dataclasses
from typing import Any

from estimator_base.display import format_number, format_table, short_path
from trainer.result import Result

_TRIALS_SHOWN = 5


@dataclasses.dataclass(frozen=True, kw_only=True)
class Tuned(Result):
    """The best trial's result, and the search that found it.

    Attributes:
        search_dir: The search's folder. `model_dir` is the best trial's, within it.
        metric: What it was chosen by.
        params: The best trial's values of what was searched.
        trials: A row for each trial, best first and ready for a DataFrame.
    """

    search_dir: str
    metric: str
    params: dict[str, Any]
    trials: list[dict[str, Any]]

    def __str__(self) -> str:
        rows = [
            [describe(value) for value in each.values()] for each in self.trials[:_TRIALS_SHOWN]
        ]
        title = f"The best of {len(self.trials)} trials in {short_path(self.search_dir)}:"
        return "\n".join(
            [title, format_table([list(self.trials[0]), *rows], "  "), super().__str__()]
        )


def describe(value: Any) -> str:
    return format_number(value) if isinstance(value, float) else "" if value is None else str(value)
