"""One page from the folders of runs, searches and jobs."""

import dataclasses
import os
from pathlib import Path

from estimator_base.errors import ConfigError, listing, suggest
from estimator_base.plugins.loader import load_plugins
from estimator_base.storage.folder import absolute_path, gathering_temporary_files
from trainer.reports.comparison import compare
from trainer.reports.html import render
from trainer.reports.job import JobView, job_view, served_run
from trainer.reports.run import RunView
from trainer.reports.search import SearchView, search_view
from trainer.reports.settings import ReportConfig
from trainer.reports.slices import sliceable
from trainer.retraining import state
from trainer.runs.record import read_record
from trainer.tuning.log import Log, best_trial_in


@dataclasses.dataclass
class Section:
    """A folder. The run of a job is its served one, and that of a search its best."""

    run: RunView | None
    job: JobView | None = None
    search: SearchView | None = None
    note: str = ""


@gathering_temporary_files()
def make_page(config: ReportConfig) -> tuple[str, list[str]]:
    """Returns the page, and what it leaves out."""
    folders = _by_name([absolute_path(each) for each in config.folders])  # type: ignore[union-attr]
    sections = {name: _section(folder, config) for name, folder in folders.items()}
    runs = {name: each.run for name, each in sections.items() if each.run}
    _check_slices(config, list(runs.values()))
    load_plugins(config.plugin_sources, config.tf1)  # A mistake in a flag is an error.
    for run in runs.values():
        run.look_at_predictions(config)
    left_out = [f"{name}: {each}" for name, run in runs.items() for each in run.left_out]
    if config.eval_data and runs and not any(run.scores for run in runs.values()):
        raise ConfigError(f"No run could be scored on --eval_data. {left_out[0]}")
    comparison = compare(runs) if len(runs) > 1 else None
    return render("report.html", sections=sections, comparison=comparison), left_out


def _by_name(folders: list[Path]) -> dict[str, Path]:
    """Names each by as much of its path as tells it from the others."""
    shared = os.path.commonpath([folder.parent for folder in folders])
    return {str(folder.relative_to(shared)): folder for folder in folders}


def _section(folder: Path, config: ReportConfig) -> Section:
    if (folder / state.FILE_NAME).exists():
        export_dir = absolute_path(config.export_dir) if config.export_dir else None
        run_folder, version, note = served_run(folder, export_dir)
        run = _run_in(run_folder, version)
        note += " Its run is no longer kept." if run_folder and not run else ""
        return Section(run, job=job_view(folder, run.column_names if run else ()), note=note)
    if log := Log.read(folder):
        note = "No trial is complete." if log.best is None else f"Trial {log.best} is the best."
        return Section(_run_in(best_trial_in(folder)), search=search_view(log), note=note)
    if run := _run_in(folder):
        return Section(run)
    if not folder.is_dir():
        raise ConfigError(f"There is no folder {folder}. Check the path.")
    inside = sorted(each.parent for at in ("*", "*/*") for each in folder.glob(f"{at}/run.json"))
    hint = f"Name runs within it: {listing(inside, 3)}." if inside else "Give a --model_dir."
    raise ConfigError(f"{folder} is not the folder of a run, a search or a job. {hint}")


def _run_in(folder: Path | None, version: Path | None = None) -> RunView | None:
    record = read_record(folder) if folder else None
    return RunView(folder, record, version) if folder and record else None


def _check_slices(config: ReportConfig, runs: list[RunView]) -> None:
    known = {name for run in runs for name in sliceable(run.spec)}
    for column in config.slice_by:
        if runs and column not in known:
            raise ConfigError(
                f"--slice_by takes the label, or a category or number that the model is given; "
                f"{column!r} is none. {suggest(column, known)}"
            )
