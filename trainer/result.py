"""What a run gives back."""

import dataclasses
import functools
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from estimator_base.cli.settings import CommandResult
from estimator_base.display import format_metrics, format_table, short_path
from estimator_base.errors import ConfigError
from estimator_base.tf_logging import tensorflow_logging
from trainer.runs.record import read_record

if TYPE_CHECKING:
    import tensorflow as tf
    from matplotlib.figure import Figure
    from numpy.typing import NDArray

    from export.graphs.signatures import Signature
    from export.predictor import Predictor


@dataclasses.dataclass(frozen=True, kw_only=True)
class Result(CommandResult):
    """The outcome of a run, an evaluation or an export.

    Attributes:
        model: The model's name.
        model_dir: The run's folder.
        global_step: The step of the weights that were evaluated and exported.
        metrics: Scores on the evaluation data. Empty if there is none.
        saved_model: The published version's folder, if this call exports.
        signature: Its `serving_default`.
        notes: What else a reader of these figures should know.
    """

    model: str
    model_dir: str
    global_step: int
    metrics: dict[str, Any]
    saved_model: str | None = None
    signature: "Signature | None" = None
    notes: tuple[str, ...] = ()
    # What the record cannot hold: a model that is a function, and params that are objects.
    _given: Mapping[str, Any] = dataclasses.field(default_factory=dict, repr=False, compare=False)

    @property
    def history(self) -> list[dict[str, Any]]:
        """A row for each `step` with a `train_loss` or an evaluation, ready for a DataFrame."""
        record = read_record(Path(self.model_dir))
        return record.rows_by_step() if record else []

    def predict(self, inputs: Any, signature: str = "serving_default") -> "dict[str, NDArray[Any]]":
        """Calls the export on a DataFrame, or on arrays by name."""
        return self._predictor(inputs, signature)

    def plot(self) -> "Figure":
        """Draws the loss and each metric against the step. It needs matplotlib."""
        from trainer.plots import learning_curves

        return learning_curves(self.history, self.model)

    @functools.cached_property
    def estimator(self) -> "tf.estimator.Estimator":
        """The model as a plain Estimator on this folder."""
        with tensorflow_logging("error"):
            from trainer.stages.reopening import estimator_of

            return estimator_of(Path(self.model_dir), self._given)

    def to_json(self) -> dict[str, Any]:
        fields = dataclasses.asdict(dataclasses.replace(self, _given={}))
        return {name: value for name, value in fields.items() if name != "_given"}

    def __str__(self) -> str:
        rows = [("metrics", format_metrics(self.metrics) or "none")]
        rows.append(("folder", short_path(self.model_dir)))
        if self.saved_model:
            rows.append(("export", short_path(self.saved_model)))
        lines = [f"{self.model} at step {self.global_step:,}", format_table(rows, indent="  ")]
        if self.signature:
            lines += [f"  {line}" for line in str(self.signature).splitlines()]
        return "\n".join([*lines, *(f"Note: {note}" for note in self.notes)])

    def _repr_html_(self) -> str:
        from trainer.reports.card import result_card

        return result_card(self)

    def _repr_pretty_(self, printer: Any, is_cycle: bool) -> None:
        printer.text(str(self))

    def __getstate__(self) -> dict[str, Any]:
        """A session cannot be pickled, and a function may not be."""
        return {f.name: getattr(self, f.name) for f in dataclasses.fields(self)} | {"_given": {}}

    @functools.cached_property
    def _predictor(self) -> "Predictor":
        if not self.saved_model:
            raise ConfigError("This result has no export to predict with. Call export_run first.")
        with tensorflow_logging("error"):
            from export.predictor import load_predictor

            return load_predictor(self.saved_model)
