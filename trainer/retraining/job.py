"""A job's folder while one call holds it. A kill at any line is mended by the next call."""

import contextlib
import dataclasses
import datetime
import shutil
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from estimator_base.errors import ConfigError, TryAgainLater
from estimator_base.failpoints import failpoint
from estimator_base.folders import locked, writable_folder
from estimator_base.signals import stoppable
from estimator_base.storage.folder import gathering_temporary_files
from trainer.exports import (
    mark_of,
    origin_of,
    read_manifest,
    remove_abandoned_staging,
    remove_version,
    served_version,
    version_with,
    versions_in,
)
from trainer.retraining import history, state
from trainer.retraining.outcome import FAILED, INTERRUPTED, PROMOTED
from trainer.retraining.settings import RetrainConfig
from trainer.retraining.state import Promotion, State
from trainer.runs.kinds import JOB, check_is_for
from trainer.runs.record import read_record

_OWN_FOLDERS = ("runs", "promotions")
_MOST_UNTRACKED = 100


@dataclasses.dataclass
class Job:
    folder: Path
    export_dir: Path
    state: State
    notes: list[str] = dataclasses.field(default_factory=list)

    def run_folder(self, run: int) -> Path:
        return self.folder / "runs" / f"{run:06}"

    def has_checkpoint(self, run: int) -> bool:
        record = read_record(self.run_folder(run))
        return bool(record and record.global_step)

    def keepsakes_folder(self, run: int) -> Path:
        return self.folder / "promotions" / f"{run:06}"

    @property
    def served_number(self) -> int | None:
        version = served_version(self.export_dir)
        return int(version.name) if version else None

    def promotion_of(self, version: Path) -> Promotion | None:
        """Returns None unless this job published the version, or the one that it restores."""
        origin = origin_of(version)
        for promotion in self.state.promotions:
            if promotion.version == origin and (manifest := read_manifest(version)):
                return promotion if manifest.fingerprints == promotion.fingerprints else None
        return None

    def withdrawn(self) -> list[Promotion]:
        """Returns the promotions that the served version has rolled back."""
        version = served_version(self.export_dir)
        numbers = mark.withdraws if (mark := version and mark_of(version)) else []
        return [each for each in self.state.promotions if each.version in numbers]

    def save(self, **entry: Any) -> None:
        """Stores the state, with more fields in this call's history entry."""
        self.state.entry = {**(self.state.entry or {}), **entry}
        self.state.write(self.folder)

    def decide(self, decision: str, version: int | None = None) -> None:
        """Ends the attempt that is under way."""
        failpoint("job.decide")
        state = self.state
        assert state.pending is not None
        state.last, state.pending = dataclasses.replace(state.pending, decision=decision), None
        state.entry = {**(state.entry or {}), "decision": decision, "version": version}
        if state.last.is_tracked:
            state.untracked = [*state.untracked, state.entry][-_MOST_UNTRACKED:]
        self.save()

    def confirm(self, promotion: Promotion, version: Path) -> None:
        promotion.version = origin_of(version)
        self.decide(PROMOTED, promotion.version)

    def tidy(self, keep_runs: int, keep_versions: int) -> None:
        """Removes old versions and runs, and only those that the state says this job made."""
        failpoint("job.clean_up")
        made = {each.version for each in self.state.promotions}
        versions = versions_in(self.export_dir)
        for version in [each for each in versions if origin_of(each) in made][:-keep_versions]:
            if self.promotion_of(version):
                remove_version(version)
        if versions:
            remove_abandoned_staging(self.export_dir)
        origins = [origin_of(version) for version in versions_in(self.export_dir)]
        withdrawn = self.withdrawn()
        # The latest are kept even if their versions are not there, as on a volume that is away.
        for promotion in self.state.promotions[:-keep_versions]:
            if promotion.version not in origins and promotion not in withdrawn:
                self._forget(promotion)
        needed = [each.run for each in self.state.promotions if [each.version] == origins[-1:]]
        for run in [run for run in self.state.runs[:-keep_runs] if run not in needed]:
            self.remove_run(run)

    def remove_run(self, run: int) -> None:
        shutil.rmtree(self.run_folder(run), ignore_errors=True)
        if run in self.state.runs and not self.run_folder(run).exists():
            self.state.runs.remove(run)

    def _forget(self, promotion: Promotion) -> None:
        shutil.rmtree(self.keepsakes_folder(promotion.run), ignore_errors=True)
        self.state.promotions.remove(promotion)

    def mend(self) -> None:
        """Finishes what the last call began: noting its promotion, and logging its entry."""
        for promotion in [each for each in self.state.promotions if each.version is None]:
            version = version_with(promotion.fingerprints, self.export_dir)
            if version and origin_of(version) > (promotion.after or 0):
                self.confirm(promotion, version)
            else:
                self._forget(promotion)
        if self.state.entry:
            history.log_once(self.folder, self.state.entry)


@contextlib.contextmanager
def calling(config: RetrainConfig) -> Iterator[Job]:
    """Holds the job's lock, and logs the call however it ends."""
    folder = writable_folder(str(config.model_dir), "model_dir")
    export_dir = writable_folder(config.export_dir or folder / "export", "export_dir")
    if export_dir == folder or any(export_dir.is_relative_to(folder / n) for n in _OWN_FOLDERS):
        raise ConfigError(f"{export_dir} is the job's own. Give --export_dir another folder.")
    try:
        check_is_for(JOB, folder)
        folder.mkdir(parents=True, exist_ok=True)
        with locked(folder):
            is_new = not (folder / state.FILE_NAME).exists()
            job = Job(folder, export_dir, State() if is_new else State.read(folder))
            job.mend()
            with _logged(job), stoppable(), gathering_temporary_files():
                yield job
    except OSError as error:
        raise ConfigError(
            f"Cannot use {error.filename or folder}: {error.strerror}. Check its permissions and "
            "the free space, then run the same command."
        ) from error


@contextlib.contextmanager
def _logged(job: Job) -> Iterator[None]:
    started, now = time.monotonic(), datetime.datetime.now(datetime.UTC)
    job.state.calls += 1
    job.state.entry = {
        "call": job.state.calls,
        "time": now.isoformat(timespec="seconds"),
        "decision": INTERRUPTED,
        "served": job.served_number,
    }

    def log(**entry: Any) -> None:
        job.save(seconds=round(time.monotonic() - started, 1), notes=job.notes, **entry)
        history.log_once(job.folder, job.state.entry or {})

    try:
        yield
    except BaseException as error:
        is_fault = isinstance(error, Exception) and not isinstance(error, TryAgainLater)
        if is_fault and job.state.entry["decision"] == INTERRUPTED:
            job.state.entry["decision"] = FAILED
            if job.state.pending:
                job.state.pending.failures += 1
        with contextlib.suppress(OSError, ConfigError):  # The first error is the one to report.
            log(error=str(error), exit_code=getattr(error, "exit_code", None))
        raise
    log()
