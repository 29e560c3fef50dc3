"""The settings of `report`, and the file that it writes."""

import dataclasses
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from estimator_base.cli.settings import FlagGroup, setting_like, texts
from estimator_base.errors import ConfigError
from estimator_base.plugins.registry import PluginRef
from estimator_base.storage.folder import PathLike, Storage
from trainer.config import DataSource, EvaluateConfig, Paths, PluginConfig

# Every report begins so, followed by the version of its layout.
_OPENING = "<!doctype html>\n<!-- estimator-trainer report, format version "
_FORMAT_VERSION = 1
_report = FlagGroup("Report")


def _folders(value: Any) -> tuple[str, ...]:
    """One path is taken whole, even with a comma in it."""
    if not (found := texts([value] if isinstance(value, str | os.PathLike) else value)):
        raise ValueError("one folder or more")
    return found


@dataclasses.dataclass(frozen=True)
class ReportConfig(PluginConfig):
    folders: Paths = _report.parsed(
        _folders,
        "DIR [DIR ...]",
        "The folders of runs, searches or retraining jobs. Several are compared.",
        default=dataclasses.MISSING,
    )
    _: dataclasses.KW_ONLY
    output: PathLike = _report.string("FILE", "The page to write.", default="report.html")
    overwrite: bool = _report.switch("Replace a file that is not a report.")
    slice_by: str | Sequence[str] = _report.strings(
        "Give the metrics for each category or range of these columns."
    )
    export_dir: PathLike | None = _report.string(
        "DIR", "Where a job publishes. Default: <its folder>/export."
    )
    eval_data: DataSource = setting_like(
        EvaluateConfig, "eval_data", "Rows to score. Default: each run's evaluation rows."
    )
    model: PluginRef | None = setting_like(
        EvaluateConfig, "model", "For a run whose model was a script's function."
    )
    input: PluginRef | None = setting_like(
        EvaluateConfig, "input", "For a run whose input was a function."
    )
    eval_input: PluginRef | None = setting_like(
        EvaluateConfig, "eval_input", "The same, for evaluation."
    )
    params: str | Mapping[str, Any] | None = setting_like(
        EvaluateConfig, "params", "For a run with params that were Python objects."
    )


def checked_output(config: ReportConfig) -> Path:
    """Returns the page's path, unless writing there would replace something else."""
    path = Path(os.path.realpath(os.path.expanduser(config.output)))
    try:
        if "://" in str(config.output) or (path.exists() and not path.is_file()):
            raise ConfigError(f"--output={config.output} is not a file.", "Name one: report.html.")
        if path.exists() and not config.overwrite:
            with path.open("rb") as file:
                if file.read(len(_OPENING)) != _OPENING.encode():
                    problem = f"{path} exists, and is not a report."
                    raise ConfigError(problem, "Give another --output, or add --overwrite.")
    except OSError as error:
        raise _cannot_write(path, error) from None
    return path


def write_page(page: str, config: ReportConfig) -> Path:
    path = checked_output(config)
    folder = Storage(path.parent)
    try:
        folder.create()
        with folder.write_lock():
            folder.write(path.name, f"{_OPENING}{_FORMAT_VERSION} -->\n{page}".encode())
    except OSError as error:
        raise _cannot_write(path, error) from None
    return path


def _cannot_write(path: Path, error: OSError) -> ConfigError:
    return ConfigError(f"Cannot write {path}: {error.strerror}.", "Give another --output.")
