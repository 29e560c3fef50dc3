"""What a call is asked to train on, and whether that is news. None of it needs TensorFlow."""

import os
import sys
from collections.abc import Collection
from typing import Any

from estimator_base.errors import DataError, listing
from estimator_base.fingerprints import fingerprint
from estimator_base.user_code import is_users_file
from trainer.retraining.data_files import Chooser, Files, digest, size_in, without
from trainer.retraining.job import Job
from trainer.retraining.settings import NONE, RetrainConfig
from trainer.retraining.state import Attempt
from trainer.runs.record import settings_fingerprint

# These change neither the candidate nor the verdict on it, except through the files.
_OF_NO_EFFECT = (
    *("json", "verbosity", "model_dir", "export_dir", "data", "eval_data", "window"),
    *("settle_seconds", "allow_changes", "after_rollback", "keep_versions", "keep_runs", "mlflow"),
)
_FILES_NAMED_IN_HISTORY = 20


def plan(config: RetrainConfig, job: Job) -> Attempt:
    state = job.state
    known = {
        k: v for each in (state.last, state.pending) if each for k, v in (each.files or {}).items()
    }
    chooser = Chooser(known, config.settle_seconds, job.notes)
    given: list[Any] = [config.data, config.eval_data]
    paths = [[item for item in items if isinstance(item, str)] for items in given]
    files = None
    if all(len(found) == len(items) for found, items in zip(paths, given, strict=True)):
        try:
            paths = [chooser.choose(paths[0], config.window), chooser.choose(paths[1], None)]
            files = chooser.describe([*paths[0], *paths[1]]) or None
            paths[0] = _without_suspects(config, job, paths[0], files or {})
        except DataError:  # The input may take something other than paths, and will say if not.
            if config.window:
                raise
    export_dir = os.path.relpath(job.export_dir, job.folder)
    return Attempt(
        settings=settings_fingerprint(
            config, _OF_NO_EFFECT, export_dir=export_dir, has_eval_data=bool(given[1])
        ),
        data=paths[0],
        eval_data=paths[1],
        files=files,
        served=job.served_number,
        is_tracked=config.mlflow,
    )


def _without_suspects(config: RetrainConfig, job: Job, paths: list[str], files: Files) -> list[str]:
    """Trained on, they would hide among the good files from the next day on."""
    suspects = {f: content for f, (_, content) in files.items() if content in job.state.suspects}
    job.state.suspects = [] if config.gate == NONE else sorted(suspects.values())
    if not (job.state.suspects and (others := without(set(suspects), paths))):
        return paths
    job.notes.append(f"Left out, as the gate found its labels corrupt: {listing(suspects, 3)}.")
    return others


def is_made_the_same_way(earlier: Attempt, now: Attempt) -> bool:
    return (
        earlier.settings == now.settings
        and now.code in (None, earlier.code)
        and all(digest(file) == content for file, content in earlier.sources.items())
    )


def is_repeat(job: Job, now: Attempt) -> bool:
    """Until the data has been read, its files stand for it."""
    last = job.state.last
    if not (last and last.rows and is_made_the_same_way(last, now)):
        return False
    if now.served is None and (last.served or job.state.promotions):
        return False  # The export folder has been emptied.
    if now.rows:
        return now.rows == last.rows
    is_same_split = now.eval_data == last.eval_data
    return now.files is not None and is_same_split and _contents(now.files) == _contents(last.files)


def _contents(files: Files | None, leaving_out: Collection[str] = ()) -> dict[str, str]:
    """With their paths, since a folder's name may be a label."""
    return {f: content for f, (_, content) in (files or {}).items() if content not in leaving_out}


def to_resume(job: Job, now: Attempt) -> Attempt | None:
    """Returns the unfinished attempt, if what it began with is all still there."""
    pending = job.state.pending
    if not (pending and pending.served == now.served and is_made_the_same_way(pending, now)):
        return None
    if not job.has_checkpoint(pending.run):
        return None
    # What failed may fail again, and must not keep newer data waiting for ever.
    if pending.files is None:
        is_same = (pending.data, pending.eval_data) == (now.data, now.eval_data)
        return pending if is_same and pending.failures < 2 else None
    if pending.failures and pending.digests != now.digests:
        return None
    try:
        files = Chooser(pending.files, 0, []).describe([*pending.data, *pending.eval_data])
    except DataError:
        return None
    return pending if _contents(files) == _contents(pending.files, job.state.suspects) else None


def new_files(job: Job, now: Attempt) -> list[str]:
    seen = set((job.state.last and job.state.last.digests) or ())
    return [file for file, (_, content) in (now.files or {}).items() if content not in seen]


def data_seen(job: Job, now: Attempt) -> dict[str, Any]:
    """Describes the data for the history, in a size that does not grow with it."""
    if now.files is None:
        return {"files": None}
    stamps = (stamp for stamp, _ in now.files.values())
    return {
        "files": len(now.files),
        "bytes": sum(map(size_in, stamps)),
        "fingerprint": fingerprint(now.digests or ()),
        "range": [*now.data[:1], *now.data[1:][-1:]],
        "new": new_files(job, now)[-_FILES_NAMED_IN_HISTORY:],
    }


def source_files(plugin_files: list[str | None]) -> dict[str, str]:
    """Returns a hash for each file of the user's that has been imported, and each plugin's."""
    modules = [module for name, module in list(sys.modules.items()) if name != "__main__"]
    loaded = (getattr(module, "__dict__", {}).get("__file__") for module in modules)
    own = [file for file in loaded if isinstance(file, str) and "-packages" not in file]
    files = {os.path.realpath(file) for file in (*own, *plugin_files) if file}
    return {
        file: digest(file) for file in sorted(files) if os.path.isfile(file) and is_users_file(file)
    }
