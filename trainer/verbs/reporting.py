"""The verb `report`."""

import dataclasses
from typing import Any

from estimator_base.cli.settings import takes_keywords_of
from estimator_base.quiet import tensorflow_logging
from trainer.reports.output import checked_output, write_page
from trainer.reports.settings import ReportConfig
from trainer.result import short_path


@dataclasses.dataclass(frozen=True)
class Reported:
    """The page's path, and what it leaves out and why."""

    path: str
    notes: tuple[str, ...]

    def to_json(self) -> dict[str, Any]:
        return dataclasses.asdict(self)

    def __str__(self) -> str:
        return "\n".join([f"Wrote {short_path(self.path)}.", *(f"Note: {n}" for n in self.notes)])


@takes_keywords_of(ReportConfig)
def report(config: ReportConfig) -> Reported:
    """Write one HTML page about runs, searches or retraining jobs."""
    checked_output(config)
    with tensorflow_logging(config.verbosity):
        from trainer.reports.page import make_page

        page, left_out = make_page(config)
    return Reported(str(write_page(page, config)), tuple(left_out))
