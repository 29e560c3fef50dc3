"""The version that is really served, and what this job knows of it."""

import dataclasses
import functools
from pathlib import Path
from typing import Any, Self

from estimator_base.errors import ExportError
from export.graphs.meta_graph import read_saved_model, tagged_graph
from export.graphs.signatures import Signature, signatures_of
from export.store import Manifest
from input_fns import Spec
from trainer.exports import is_saved_model, read_manifest, served_version
from trainer.metrics.rows import Rows
from trainer.retraining.gate.keepsakes import Keepsakes
from trainer.retraining.job import Job
from trainer.retraining.settings import RetrainConfig
from trainer.retraining.state import Promotion
from trainer.runs.checkpoints import Checkpoints
from trainer.runs.record import read_record


@dataclasses.dataclass(frozen=True)
class Served:
    job: Job
    version: Path
    # None for a version that another tool made, or for one that another job did.
    manifest: Manifest | None
    promotion: Promotion | None

    @classmethod
    def by(cls, job: Job) -> Self | None:
        version = served_version(job.export_dir)
        if not version:
            return None
        if not is_saved_model(version):
            raise ExportError(
                f"The highest version, {version}, holds no model. Remove that folder."
            )
        return cls(job, version, read_manifest(version), job.promotion_of(version))

    @property
    def number(self) -> int:
        return int(self.version.name)

    @functools.cached_property
    def spec(self) -> Spec | None:
        return Spec.from_json(self.manifest.spec) if self.manifest else None

    @property
    def signatures(self) -> dict[str, Signature]:
        return signatures_of(tagged_graph(read_saved_model(self.version)))

    @property
    def keepsakes(self) -> Keepsakes | None:
        folder = self.promotion and self.job.keepsakes_folder(self.promotion.run)
        return Keepsakes(folder) if folder and folder.exists() else None

    @property
    def run_folder(self) -> Path | None:
        folder = self.promotion and self.job.run_folder(self.promotion.run)
        return folder if folder and read_record(folder) else None

    @property
    def weights(self) -> str | None:
        """The checkpoint of what is served. A frozen export has none of its own."""
        folder = self.run_folder
        record = folder and read_record(folder)
        if folder and record and self.manifest and not record.settings["use_moving_averages"]:
            return Checkpoints(folder, keep=1).at(self.manifest.global_step)
        return self._variables

    @property
    def source_of_weights(self) -> Path:
        """For a warm start the export is best, as it has its own copy of any vocabulary file."""
        return self.version if self._variables else self.run_folder or self.version

    @property
    def _variables(self) -> str | None:
        prefix = self.version / "variables" / "variables"
        return str(prefix) if prefix.with_suffix(".index").exists() else None

    def has_seen_held_out_rows(self, config: RetrainConfig) -> bool:
        """With --eval_data it trained on all of --data, of which a fifth is now held out."""
        return bool(self.promotion and self.promotion.had_eval_data and not config.eval_data)

    def kept_rows(self, labels_like: Any) -> Rows | None:
        return self.keepsakes.rows(self.spec, labels_like) if self.keepsakes and self.spec else None
