"""The settings of `report`."""

import dataclasses
import os
from collections.abc import Mapping, Sequence
from typing import Any

from estimator_base.cli.settings import setting, switch, text, texts
from estimator_base.plugins.registry import PluginRef
from estimator_base.storage.folder import PathLike
from trainer.config import Data, EvaluateConfig, Paths, PluginConfig


def _folders(value: Any) -> tuple[str, ...]:
    """One path is taken whole, even with a comma in it."""
    if not (found := texts([value] if isinstance(value, str | os.PathLike) else value)):
        raise ValueError("one folder or more")
    return found


def _of_a_run(name: str, help: str) -> Any:
    (field,) = (each for each in dataclasses.fields(EvaluateConfig) if each.name == name)
    return dataclasses.field(default=field.default, metadata={**field.metadata, "help": help})


@dataclasses.dataclass(frozen=True)
class ReportConfig(PluginConfig):
    folders: Paths = setting(
        dataclasses.MISSING,
        _folders,
        "Report",
        "The folders of runs, searches or retraining jobs. Several are compared.",
        "DIR [DIR ...]",
    )
    _: dataclasses.KW_ONLY
    output: PathLike = setting("report.html", text, "Report", "The page to write.", "FILE")
    overwrite: bool = setting(False, switch, "Report", "Replace a file that is not a report.")
    slice_by: str | Sequence[str] = setting(
        (), texts, "Report", "Give the metrics for each category or range of these columns.", "A,B"
    )
    export_dir: PathLike | None = setting(
        None, text, "Report", "Where a job publishes. Default: <its folder>/export.", "DIR"
    )
    eval_data: Data = _of_a_run("eval_data", "Rows to score. Default: each run's evaluation rows.")
    model: PluginRef | None = _of_a_run("model", "For a run whose model was a script's function.")
    input: PluginRef | None = _of_a_run("input", "For a run whose input was a function.")
    eval_input: PluginRef | None = _of_a_run("eval_input", "The same, for evaluation.")
    params: str | Mapping[str, Any] | None = _of_a_run(
        "params", "For a run with params that were Python objects."
    )
