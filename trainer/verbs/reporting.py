"""The verb `report`."""

import dataclasses

from estimator_base.cli.settings import CommandResult, takes_keywords_of
from estimator_base.display import short_path
from estimator_base.tf_logging import tensorflow_logging
from trainer.reports.output import checked_output, write_page
from trainer.reports.settings import ReportConfig


@dataclasses.dataclass(frozen=True)
class Reported(CommandResult):
    """The page's path, and what it leaves out and why."""

    path: str
    notes: tuple[str, ...]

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
