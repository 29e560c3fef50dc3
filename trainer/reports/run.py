"""What a report says of one run."""

import contextlib
import dataclasses
from pathlib import Path
from typing import Any

import tensorflow as tf

from estimator_base.errors import ConfigError, DataError, EstimatorTrainerError
from export.graphs.meta_graph import read_saved_model, tagged_graph
from export.graphs.signatures import signatures_of
from export.predictor import load_predictor
from input_fns import Spec
from trainer.metrics.rows import Rows, class_names
from trainer.metrics.scorer import BINARY, CLASSES, METRICS, NUMBER, Scored, score, task_of
from trainer.reports import predictions
from trainer.reports.charts import Chart
from trainer.reports.curves import curves_of_one, scalar_metrics
from trainer.reports.html import Table, without_values
from trainer.reports.reopened import Reopened
from trainer.reports.settings import ReportConfig
from trainer.reports.slices import slice_table, sliceable
from trainer.reports.tables import columns_table, settings_table, signature_table
from trainer.runs.record import Record
from trainer.stages.reopening import result_of

_MOST_CURVES = 6
_UNREADABLE = (EstimatorTrainerError, OSError, tf.errors.OpError)


@dataclasses.dataclass
class RunView:
    """The record gives most of it. `look_at_predictions` adds what needs the data."""

    folder: Path
    record: Record
    # A job's version, which its run does not know of.
    version: Path | None = None
    notes: list[str] = dataclasses.field(default_factory=list)
    left_out: list[str] = dataclasses.field(default_factory=list)
    signatures: dict[str, Table] = dataclasses.field(default_factory=dict)
    rows_scored: int = 0
    rows_fingerprint: str | None = None
    scores: Table | None = None
    confusion: predictions.Confusion | None = None
    roc: list[tuple[float, float]] = dataclasses.field(default_factory=list)
    charts: list[Chart] = dataclasses.field(default_factory=list)
    slices: list[Table] = dataclasses.field(default_factory=list)

    def __post_init__(self) -> None:
        record = self.record
        self.spec = Spec.from_json(record.spec)
        self.step = record.best_step or record.global_step
        metrics: dict[str, Any] = record.metrics_at(self.step)
        with contextlib.suppress(*_UNREADABLE):  # Its checkpoints may have been deleted.
            result = result_of(self.folder, {})
            self.step, metrics = result.global_step, result.metrics
            if result.saved_model and not self.version:
                self.version = Path(result.saved_model)
        self.metrics = scalar_metrics(metrics)
        self.curves = curves_of_one(record.rows_by_step(), _MOST_CURVES)
        self.settings, self.columns = settings_table(record.settings), columns_table(self.spec)
        if not record.loss_curve:
            self.notes.append("Its record has no curve of the training loss.")
        if record.stopped_at:
            self.notes.append(f"Training stopped at step {record.stopped_at:,}.")
        elif record.global_step < (last := record.settings["train_steps"]):
            self.notes.append(f"It is unfinished, at step {record.global_step:,} of {last:,}.")
        if record.earlier_settings:
            until = record.earlier_settings[-1]["until_step"]
            self.notes.append(f"Up to step {until:,} it had other settings, data or code.")

    @property
    def column_names(self) -> list[str | None]:
        return [*self.spec.features, self.spec.label_name]

    def look_at_predictions(self, config: ReportConfig) -> None:
        try:
            if self.version:
                self._read_signatures(self.version)
            reopened = Reopened(self.folder, self.record, config)
            rows = reopened.rows()
            with contextlib.ExitStack() as stack:
                version = self.version or stack.enter_context(reopened.temporary_export())
                self._read_signatures(version)
                predictor = stack.enter_context(load_predictor(version, self._tags))
                if not (task := task_of(predictor.signature(), rows)):
                    raise ConfigError(
                        "It has no output `probabilities`, `predictions` or `text` that fits its "
                        "labels."
                    )
                scored = score(predictor, self.spec, rows, task)
        except _UNREADABLE as error:
            cause = str(error)
            if not isinstance(error, ConfigError | OSError):
                cause = without_values(cause, self.column_names)
            is_about_data = isinstance(error, DataError) or " data " in cause
            if is_about_data and not config.eval_data:
                cause += " --eval_data names other rows to score."
            self.left_out.append(f"The predictions and slices are left out. {cause}")
            return
        self.notes += reopened.notes
        self.rows_scored, self.rows_fingerprint = len(rows), reopened.feed.fingerprint()
        self._describe(scored, rows, config)

    @property
    def _tags(self) -> list[str]:
        return self.record.settings.get("tags") or []

    def _read_signatures(self, version: Path) -> None:
        found = signatures_of(tagged_graph(read_saved_model(version)))
        self.signatures = {name: signature_table(each) for name, each in found.items()}

    def _describe(self, scored: Scored, rows: Rows, config: ReportConfig) -> None:
        names = METRICS[scored.task]
        self.scores = Table(
            ["", *names],
            [
                ["this model", *scored.metrics().values()],
                ["a constant answer", *map(scored.constant, names)],
            ],
        )
        if scored.task in (BINARY, CLASSES):
            self.confusion = predictions.confusion(scored, class_names(self.spec))
        if scored.task == BINARY:
            self.roc = predictions.roc_points(scored)
            self.charts = predictions.roc_chart({"": ("c0", self.roc)})
        if scored.task == NUMBER:
            self.charts = predictions.residual_charts(scored)
        for column in config.slice_by:
            if column in sliceable(self.spec):
                self.slices.append(slice_table(column, rows, scored))
            else:
                self.left_out.append(f"It has no column {column} to slice by.")
