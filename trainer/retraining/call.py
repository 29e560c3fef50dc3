"""One call of a job, from start to end."""

import sys
from typing import Any

from estimator_base.errors import require_extra
from estimator_base.tf_logging import tensorflow_logging
from trainer.exports import served_version
from trainer.retraining import tracking
from trainer.retraining.data_files import digest, size_in
from trainer.retraining.job import Job, calling
from trainer.retraining.outcome import HELD, REFUSED, UNCHANGED, Retrained
from trainer.retraining.planning import data_seen, is_repeat, plan, source_files
from trainer.retraining.settings import RetrainConfig
from trainer.retraining.state import Attempt, Promotion


def call_job(config: RetrainConfig) -> Retrained:
    if config.mlflow:
        require_extra("mlflow", "--mlflow", "mlflow")
    with calling(config) as job:
        for promotion in job.withdrawn():
            promotion.is_forgiven |= config.after_rollback
        wanted = plan(config, job)
        job.save(data=data_seen(job, wanted))
        # Plugins that this process has made need not be in any file, so their code must be read.
        has_plugins = "model_fns" in sys.modules or any(
            map(callable, (config.model, config.input, config.eval_input))
        )
        if not has_plugins and is_repeat(job, wanted):
            _leave_unchanged(job, wanted)
        else:
            with tensorflow_logging(config.verbosity):
                _attempt(config, job, wanted)
        if config.mlflow:
            tracking.track(job)
        job.tidy(config.keep_runs, config.keep_versions)
        return _outcome(job)


def _attempt(config: RetrainConfig, job: Job, wanted: Attempt) -> None:
    from trainer.plugins import Plugins
    from trainer.retraining.candidate import Candidate
    from trainer.retraining.gate.served import Served
    from trainer.retraining.opening import Opener

    plugins = Plugins.named_by(config)
    wanted.code = plugins.code_fingerprint()
    wanted.sources = source_files([origin.file for origin in plugins.origins()])
    if is_repeat(job, wanted):
        _leave_unchanged(job, wanted)
    elif reason := _reason_to_hold(job, wanted):
        job.save(decision=HELD, reasons=[reason])
    else:
        served = Served.by(job)
        attempt, experiment = Opener(config, job, plugins, served).open(wanted)
        job.save(data=data_seen(job, attempt))
        if is_repeat(job, attempt):  # Other files may well hold the same rows.
            _leave_unchanged(job, attempt)
        else:
            Candidate(config, job, attempt, experiment, served).train_and_decide()


def _leave_unchanged(job: Job, now: Attempt) -> None:
    state = job.state
    assert state.last is not None
    # So that files which were only touched, or added no row, are not read again.
    state.last.files, state.last.eval_data = now.files, now.eval_data
    if state.pending:
        job.remove_run(state.pending.run)
        state.pending = None
    if state.last.decision == REFUSED:
        job.notes.append(f"The gate refused the model that run {state.last.run} made of them.")
    job.save(decision=UNCHANGED)


def _reason_to_hold(job: Job, now: Attempt) -> str | None:
    """The gate let the withdrawn model through, so it would let one like it through again."""
    for promotion in job.withdrawn():
        if not promotion.is_forgiven and _has_its_causes(now, promotion):
            return (
                f"version {promotion.version} was rolled back, and files, settings or code that "
                "were new in it are still in use; mend them, or run once with --after_rollback"
            )
    return None


def _has_its_causes(now: Attempt, promotion: Promotion) -> bool:
    if now.files is None or now.ingredients & set(promotion.causes):
        return True
    # A file that has only been added to still holds the same rows.
    still_there = promotion.new_files.keys() & now.files.keys()
    known = ((file, *promotion.new_files[file]) for file in still_there)
    return any(digest(file, size_in(stamp)) == content for file, stamp, content in known)


def _outcome(job: Job) -> Retrained:
    entry: dict[str, Any] = job.state.entry or {}
    version = served_version(job.export_dir)
    fields = ("decision", "global_step", "metrics", "gate_metric", "scores")
    return Retrained(
        model_dir=str(job.folder),
        saved_model=str(version) if version else None,
        run_dir=str(job.run_folder(entry["run"])) if "run" in entry else None,
        reasons=tuple(entry.get("reasons", ())),
        notes=tuple(job.notes),
        **{name: entry[name] for name in fields if name in entry},
    )
