"""The part of a call that needs TensorFlow: compare, train, judge, and perhaps publish."""

import numpy as np

from estimator_base.errors import ConfigError, DataError, ExportError, listing
from input_fns import Spec
from trainer.experiment import Experiment
from trainer.exports import publish_over
from trainer.metrics.evaluation_graph import EvaluationGraph
from trainer.metrics.rows import Mask, Rows
from trainer.retraining import changes
from trainer.retraining.data_files import check_untouched
from trainer.retraining.gate.contest import Contest
from trainer.retraining.gate.keepsakes import MOST_BYTES, MOST_ROWS, Keepsakes
from trainer.retraining.gate.rules import CORRUPT_FILES
from trainer.retraining.gate.served import Served
from trainer.retraining.job import Job
from trainer.retraining.outcome import REFUSED, Verdict
from trainer.retraining.planning import new_files
from trainer.retraining.settings import NONE, RetrainConfig
from trainer.retraining.state import Attempt, Promotion
from trainer.runs.record import read_record
from trainer.stages.calls import train_and_score
from trainer.stages.publishing import Staged, staged

_NOT_JUDGED = Verdict(None, 0, {}, [], 0.0)


class Candidate:
    """Making one makes every check that can be made before training, and writes nothing."""

    def __init__(
        self,
        config: RetrainConfig,
        job: Job,
        attempt: Attempt,
        experiment: Experiment,
        served: Served | None,
    ) -> None:
        self._config, self._job, self._attempt = config, job, attempt
        self._experiment, self._served = experiment, served
        self._check_changes()
        feed, spec = experiment.data.eval, experiment.data.spec
        self._rows = Rows.of_feed(feed, spec, config.eval_steps) if feed else None
        self._contest = None
        self._kept = self._kept_rows()
        if self._rows:
            fresh = self._fresh_rows(self._rows)
            self._report_drift(self._rows, fresh)
            if config.gate != NONE:
                self._contest = Contest(config, experiment, self._rows, fresh)
        elif config.gate != NONE:
            raise ConfigError(
                "The gate needs evaluation data, and this input gives none. Name one with "
                "--eval_input, or publish every model with --gate=none."
            )

    def train_and_decide(self) -> None:
        job, experiment, rows = self._job, self._experiment, self._rows
        self._begin()
        record = train_and_score(experiment)
        if not (experiment.data.train and experiment.data.train.chunks):
            check_untouched(self._attempt.files)  # This input has been reading all along.
        with staged(experiment, record, job.export_dir) as candidate:
            job.notes += experiment.notes
            graph = None
            if rows:
                graph = EvaluationGraph.of(experiment.estimator, rows.spec, rows.first.labels)
            while not self._decide(candidate, graph):
                self._served = Served.by(job)  # Another job published first.
                self._check_changes()
                self._kept = self._kept_rows()

    def _begin(self) -> None:
        job, state, run = self._job, self._job.state, self._attempt.run
        is_resumed = self._attempt is state.pending
        if not is_resumed:
            if state.pending:
                job.remove_run(state.pending.run)
            state.pending, state.runs_made = self._attempt, run
            state.runs.append(run)
        chunks = self._experiment.data.eval and self._experiment.data.eval.chunks
        state.split_by = state.split_by or list(chunks.split_by if chunks else ())
        job.save(run=run, resumed=is_resumed, rows=self._experiment.data.spec.rows)
        job.run_folder(run).mkdir(parents=True, exist_ok=True)

    def _decide(self, candidate: Staged, graph: EvaluationGraph | None) -> bool:
        """Returns False if the version that it was judged against is no longer served."""
        job, served, manifest = self._job, self._served, candidate.manifest
        verdict = _NOT_JUDGED
        if self._contest and graph:
            verdict = self._contest.judge(candidate, graph, served, self._kept)
        job.state.entry = (job.state.entry or {}) | {
            "global_step": manifest.global_step,
            "metrics": manifest.metrics,
            "served": served.number if served else None,
            "gate_metric": verdict.metric,
            "gate_rows": verdict.rows,
            "scores": verdict.scores,
            "reasons": verdict.reasons,
        }
        if CORRUPT_FILES in verdict.reasons:
            files = self._attempt.files or {}
            job.state.suspects += [files[each][1] for each in new_files(job, self._attempt)]
        if verdict.reasons:
            job.decide(REFUSED)
            return True
        promotion = self._promotion(candidate, verdict)
        job.state.promotions.append(promotion)
        job.save()
        if self._rows and graph:
            Keepsakes(job.keepsakes_folder(promotion.run)).write(self._rows, graph)
        judged_against = served.version if served else None
        if version := publish_over(judged_against, candidate.folder, job.export_dir):
            job.confirm(promotion, version)
        else:
            job.state.promotions.remove(promotion)
        return bool(version)

    def _promotion(self, candidate: Staged, verdict: Verdict) -> Promotion:
        served, ingredients = self._served, self._attempt.ingredients
        earlier = set(served.promotion.ingredients if served and served.promotion else ())
        return Promotion(
            run=self._attempt.run,
            fingerprints=candidate.manifest.fingerprints,
            after=served.number if served else None,
            metric=verdict.metric,
            debt=verdict.debt,
            had_eval_data=bool(self._config.eval_data),
            ingredients=sorted(ingredients),
            causes=sorted(ingredients.difference(earlier)),
            new_files={
                f: each for f, each in (self._attempt.files or {}).items() if each[1] not in earlier
            },
        )

    def _check_changes(self) -> None:
        served, spec = self._served, self._experiment.data.spec
        if not served:
            return
        columns = list(changes.column_changes(served.spec, spec)) if served.spec else []
        if served.has_seen_held_out_rows(self._config):
            columns.append("without --eval_data, it has trained on the rows that are now held out")
        found = columns or list(
            changes.signature_changes(served.signatures, self._experiment.signatures)
        )
        if found and not self._config.allow_changes:
            raise (DataError if columns else ExportError)(
                f"Compared with the served version {served.number}, {listing(found, 5)}. "
                "Nothing was published. Mend that or, once clients are ready for it, run once "
                "with --allow_changes."
            )
        if found:
            self._job.notes.append(f"Allowed: {listing(found, 5)}.")

    def _kept_rows(self) -> Rows | None:
        if self._config.gate == NONE or not (self._served and self._rows):
            return None
        return self._served.kept_rows(self._rows.first.labels)

    def _fresh_rows(self, rows: Rows) -> Mask | None:
        feed = self._experiment.data.eval
        if not (feed and feed.chunks and feed.chunks.sources):
            return None
        new = set(new_files(self._job, self._attempt))
        files, counts = zip(*feed.chunks.sources, strict=True)
        return np.repeat([file in new for file in files], counts)

    def _report_drift(self, rows: Rows, fresh: Mask | None) -> None:
        job, served = self._job, self._served
        record = job.state.last and read_record(job.run_folder(job.state.last.run))
        if last := Spec.from_json(record.spec) if record else served and served.spec:
            job.notes += changes.new_categories(last, rows.spec)
        if self._kept:
            among = fresh if fresh is not None and fresh.any() else None
            job.notes += changes.drift(self._kept, rows.sample(MOST_ROWS, MOST_BYTES, among))
