"""Sets a candidate and the served version before the gate, to be scored in one and the same way."""

import contextlib
import functools
import math

import tensorflow as tf

from estimator_base.errors import ConfigError, DataError, ExportError, suggest
from estimator_base.user_code import op_error_text
from export.graphs.signatures import DEFAULT_SIGNATURE
from export.predictor import load_predictor
from trainer.experiment import Experiment
from trainer.metrics.evaluation_graph import EvaluationGraph
from trainer.metrics.goal import Goal, main_metric
from trainer.metrics.rows import Mask, Rows
from trainer.metrics.scorer import METRICS, task_of
from trainer.model import Model
from trainer.retraining.gate.marks import Contestant, by_export, by_own_metric
from trainer.retraining.gate.rules import Gate
from trainer.retraining.gate.served import Served
from trainer.retraining.outcome import Verdict
from trainer.retraining.settings import RetrainConfig
from trainer.runs.record import read_record
from trainer.stages.publishing import Staged

# Estimator's own auc is an approximation, and up to 5% of the rows may have an unknown class.
_AGREEMENT = 0.06


class Contest:
    """Making one checks `--gate`, so that a mistake in it shows before training starts."""

    def __init__(
        self, config: RetrainConfig, experiment: Experiment, rows: Rows, fresh: Mask | None
    ) -> None:
        self._config, self._experiment, self._rows, self._fresh = config, experiment, rows, fresh
        self._task = task_of(experiment.signatures[DEFAULT_SIGNATURE], rows)
        self._of_export = METRICS.get(self._task or "", ())
        own = {"loss", *experiment.model.built[tf.estimator.ModeKeys.EVAL].spec.eval_metric_ops}
        if (label := rows.spec.label) and label.deviation:
            own.remove("loss")  # It is in units that differ from one run to the next.
        self._goal = Goal.parse(config.gate or main_metric(self._of_export or own))
        if self._goal.metric not in (known := {*own, *self._of_export}):
            raise ConfigError(
                f"The gate cannot use the metric {self._goal.metric!r} for this model. "
                f"{suggest(self._goal.metric, known)}"
            )

    def judge(
        self, candidate: Staged, graph: EvaluationGraph, served: Served | None, kept: Rows | None
    ) -> Verdict:
        spec, goal = self._rows.spec, self._goal
        with contextlib.ExitStack() as stack:
            if ours := self._by_export(candidate, stack):
                theirs = self._served_by_export(served, stack) if served else None
            else:
                measure = stack.enter_context(graph.measuring(goal.metric, candidate.checkpoint))
                ours = by_own_metric(measure, spec, goal)
                theirs = self._served_by_own_metric(served, stack) if served else None
            promotion = served and served.promotion
            gate = Gate(
                goal=goal,
                tolerance=self._config.gate_tolerance,
                threshold=self._config.gate_threshold,
                candidate=ours,
                served=theirs,
                rows=self._rows,
                fresh=self._fresh,
                kept=kept,
                debt=promotion.debt if promotion and promotion.metric == goal.metric else 0.0,
            )
            try:
                return gate.judge()
            except (tf.errors.OpError, DataError, ExportError) as error:
                raise _not_comparable(op_error_text(error)) from error

    def _by_export(self, candidate: Staged, stack: contextlib.ExitStack) -> Contestant | None:
        """Returns None for a metric that only the model knows, or that it defines differently."""
        if not self._task or self._goal.metric not in self._of_export:
            return None
        predictor = stack.enter_context(load_predictor(candidate.folder))
        marks = functools.cache(
            by_export(predictor, self._rows.spec, self._task, self._goal.metric)
        )
        evaluated = candidate.manifest.metrics.get(self._goal.metric)
        if evaluated is None:
            return marks
        scored = marks(self._rows).value(self._rows.everything)
        return marks if math.isclose(scored, evaluated, rel_tol=_AGREEMENT) else None

    def _served_by_export(self, served: Served, stack: contextlib.ExitStack) -> Contestant:
        predictor = stack.enter_context(load_predictor(served.version))
        if not (task := task_of(predictor.signature(), self._rows)):
            raise _not_comparable(f"The outputs of {served.version} are for another task.")
        return by_export(predictor, served.spec or self._rows.spec, task, self._goal.metric)

    def _served_by_own_metric(self, served: Served, stack: contextlib.ExitStack) -> Contestant:
        graph, metric = served.keepsakes and served.keepsakes.graph(), self._goal.metric
        if not (graph and graph.has(metric)):
            graph = self._rebuilt(served)
        if not (served.weights and served.spec):
            raise _not_comparable(f"{served.version} has no checkpoint to measure {metric} on.")
        try:
            measure = stack.enter_context(graph.measuring(metric, served.weights))
        except tf.errors.OpError as error:
            raise _not_comparable(op_error_text(error)[:300]) from error
        return by_own_metric(measure, served.spec, self._goal)

    def _rebuilt(self, served: Served) -> EvaluationGraph:
        """Today's code stands for the served model's only if it is the same."""
        experiment = self._experiment
        code = served.manifest and served.manifest.fingerprints["code"]
        if not served.spec or code != experiment.plugins.code_fingerprint():
            raise _not_comparable(
                f"{served.version} was made by other code, which {self._goal.metric} would need."
            )
        record = served.run_folder and read_record(served.run_folder)
        params = experiment.estimator.params | (record.settings["params"] if record else {})
        config = experiment.estimator.config
        model = Model(experiment.plugins.model, params | {"spec": served.spec}, config)
        return EvaluationGraph.of(model.estimator(config), served.spec, self._rows.first.labels)


def _not_comparable(cause: str) -> ConfigError:
    return ConfigError(
        f"The gate cannot compare the candidate with the served version. {cause} Nothing was "
        "published. Choose another metric, or check the model yourself and run once with "
        "--gate=none."
    )
