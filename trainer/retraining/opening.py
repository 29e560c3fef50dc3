"""Opens the run that a call works on: the unfinished one, or a new one."""

import dataclasses

from input_fns.schema.options import PriorSchema
from input_fns.split import Split
from trainer.experiment import Experiment
from trainer.metrics.rows import class_names
from trainer.plugins import Plugins
from trainer.retraining.data_files import check_untouched
from trainer.retraining.gate.served import Served
from trainer.retraining.job import Job
from trainer.retraining.planning import to_resume
from trainer.retraining.settings import NONE, RetrainConfig
from trainer.retraining.state import Attempt
from trainer.warm_start import NothingToLoad


@dataclasses.dataclass(frozen=True)
class Opener:
    config: RetrainConfig
    job: Job
    plugins: Plugins
    served: Served | None

    def open(self, wanted: Attempt) -> tuple[Attempt, Experiment]:
        """Writes nothing. A new attempt is not yet the job's pending one."""
        if pending := to_resume(self.job, wanted):
            experiment = self._experiment(pending)
            if pending.files or experiment.data.fingerprint() == pending.rows:
                if pending.digests != wanted.digests:
                    self.job.notes.append(
                        "It finished an earlier call's run; newer files come next."
                    )
                return pending, experiment
        state = self.job.state
        is_free = state.pending and not self.job.has_checkpoint(state.pending.run)
        run = state.runs_made if is_free else state.runs_made + 1
        attempt = dataclasses.replace(wanted, run=run, warm_start=self._warm_start())
        starts_from_served = attempt.warm_start and not self.config.warm_start
        if starts_from_served and self.served and self.served.promotion:
            made_from = set(self.served.promotion.ingredients)
            attempt.is_refresher = {attempt.settings, attempt.code} <= made_from
        try:
            experiment = self._experiment(attempt)
        except NothingToLoad:
            if self.config.warm_start:
                raise
            self.job.notes.append("None of the served weights fit, so it started from new ones.")
            attempt.warm_start, attempt.is_refresher = None, False
            experiment = self._experiment(attempt)
        attempt.rows = experiment.data.fingerprint()
        return attempt, experiment

    def _warm_start(self) -> str | None:
        if self.config.warm_start:
            return None if self.config.warm_start == NONE else str(self.config.warm_start)
        if not self.served or self.served.has_seen_held_out_rows(self.config):
            return None
        return str(self.served.source_of_weights)

    def _experiment(self, attempt: Attempt) -> Experiment:
        folder = self.job.run_folder(attempt.run)
        config = self.config.of_run(
            model_dir=folder,
            export_dir=None,  # So that nothing could publish from this run past the gate.
            warm_start=attempt.warm_start,
            data=attempt.data or self.config.data,
            eval_data=attempt.eval_data or self.config.eval_data,
        )
        spec = self.served.spec if self.served else None
        lineage = PriorSchema(
            spec, Split(tuple(self.job.state.split_by)), class_names(spec) if spec else ()
        )
        experiment = Experiment(
            config,
            self.plugins,
            folder,
            to_train=True,
            lineage=lineage,
            is_refresher=attempt.is_refresher,
        )
        check_untouched(attempt.files)
        return experiment
