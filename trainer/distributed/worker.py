"""What a task other than the chief does. It writes nothing but its heartbeat, and events."""

import dataclasses
from typing import Any

import tensorflow as tf

from estimator_base.bridge.internals import session_callable
from estimator_base.display import format_metrics
from estimator_base.errors import ConfigError, DataError, EstimatorTrainerError, listing
from estimator_base.progress import notify
from estimator_base.storage.folder import open_storage
from trainer.config import Config
from trainer.distributed.heartbeat import DONE, READY, TRAINING, Heartbeat, Peer
from trainer.distributed.strategies import DistributedRuntime, start_server
from trainer.distributed.tf_config import CHIEF, EVALUATOR, PS, ClusterTask, config_hash
from trainer.evaluation.evaluator import Evaluator
from trainer.inputs.datasets import Datasets
from trainer.model.wrapper import Model
from trainer.plan import RunPlan, build_model, load_data, plan_run
from trainer.plugins import Plugins
from trainer.result import Result
from trainer.run_dir.checkpoints import step_of
from trainer.run_dir.events import event_files
from trainer.run_dir.resume import changes_between
from trainer.run_dir.run_dir import RunDir
from trainer.training.loop import first_step_alone, step_after

_GRACE_SECONDS = 2


class Worker(DistributedRuntime):
    """A worker, a parameter server or an evaluator."""

    task: ClusterTask

    def __init__(self, task: ClusterTask, config: Config) -> None:
        super().__init__(task, config)
        self._folder = open_storage(str(config.model_dir), "model_dir")
        self._heartbeat = Heartbeat(self._folder, task.name, _GRACE_SECONDS)
        self._chief = Peer(self._folder, f"{CHIEF}-0")
        self._chiefs_token: str | None = None
        self._metrics: dict[str, Any] = {}
        self.step = 0

    def serve(self, plugins: Plugins) -> Result:
        """Does this task's part until the chief is done."""
        with self._heartbeat.watching(self._poll):
            if self.task.kind == EVALUATOR:
                self._evaluate_each_checkpoint(plugins)
            elif self._heartbeat.wait_until(lambda: self._chiefs_token):
                self._server = start_server(self.task, self.config)
                if self.task.kind == PS:  # Its server holds the weights until the chief ends it.
                    self._heartbeat.publish(state=READY)
                    self._heartbeat.wait_until(lambda: False)
                else:
                    self._train(plugins)
        note = f"This is the cluster's {self.task.kind}. The chief publishes the model."
        names: dict[str, Any] = {"model": plugins.model.name, "model_dir": str(self._folder)}
        return Result(**names, global_step=self.step, metrics=self._metrics, notes=(note,))

    @property
    def _chief_is_done(self) -> bool:
        """Word left by an earlier call counts only for the same flags, and if no chief comes."""
        chief = self._chief
        is_current = chief.has_changed or chief.seconds_unchanged > self.config.stall_seconds - 1
        if not (is_current and chief.state == DONE):
            return False
        return chief.status.get("config_hash") == config_hash(self.config)

    def _poll(self) -> None:
        chief = self._chief
        chief.poll()
        if chief.status.get("members", {}).get(self.task.name) == self._heartbeat.token:
            self._chiefs_token = chief.status["token"]
        if self._chief_is_done:
            if self.task.kind != EVALUATOR:
                self._heartbeat.end(None)
        elif failure := chief.failure(self._chiefs_token, self.config.stall_seconds):
            self._heartbeat.end(failure)

    def _train(self, plugins: Plugins) -> None:
        self.step = self._chief.status["step"]
        plan, data, model = self._build(self.config, plugins, RunDir.open(self._folder))
        assert data.train is not None
        differences = changes_between(plan.run.trained, plan.planned_metadata(data))
        # Settings that change on a resume reach the metadata only with the next checkpoint.
        has_other_flags = self._chief.status["config_hash"] != config_hash(self.config)
        if has_other_flags or (differences and not self.step):
            problem = f"This task differs from the chief: {listing(differences) or 'its flags'}."
            raise ConfigError(problem, "Give every task the same command, code and data.")
        self._heartbeat.publish(state=READY)
        if not self._heartbeat.wait_until(lambda: self._chief.state == TRAINING):
            return
        while self.step < model.train_steps and not self._heartbeat.is_over.is_set():
            start = self.step
            hook = _WorkerHook(self, model, self._heartbeat)
            self.train(model, data.train, start, hook)
            if not hook.ran_out:
                break
            if self.step == start:
                raise DataError("This worker's input gave no training batches.", "Check its data.")
        if self.config.strategy:  # The chief may still need this task's server.
            self._heartbeat.wait_until(lambda: False)

    def _evaluate_each_checkpoint(self, plugins: Plugins) -> None:
        run, built = RunDir.open(self._folder), None

        def has_new_checkpoint() -> bool:
            run.reload()
            return bool(run.metadata and run.metadata.global_step > self.step)

        def is_due() -> bool:
            return self._chief_is_done or has_new_checkpoint()

        while self._heartbeat.wait_until(is_due) and has_new_checkpoint():
            steps = run.trained.settings.train_steps
            config = dataclasses.replace(self.config, train_steps=steps, epochs=None)
            _, data, model = built = built or self._build(config, plugins, run)
            if not (data.eval and (checkpoint := run.checkpoints.latest())):
                raise ConfigError("The evaluator has nothing to evaluate.", "Name an --eval_input.")
            try:
                with event_files(self._folder):
                    evaluator = Evaluator(model, data.eval, config.eval_steps)
                    self._metrics = evaluator.evaluate(checkpoint, EVALUATOR)
            except EstimatorTrainerError:
                if self._folder.exists(f"{checkpoint}.index"):  # Or else the chief has pruned it.
                    raise
            else:
                self.step = step_of(checkpoint)
                notify(f"eval: step {self.step:,}, {format_metrics(self._metrics)}")

    def _build(
        self, config: Config, plugins: Plugins, run: RunDir
    ) -> tuple[RunPlan, Datasets, Model]:
        """It takes the chief's spec, also before there are any weights."""
        plan = plan_run(config, plugins, run, self, for_training=self.task.kind != EVALUATOR)
        plan = dataclasses.replace(plan, spec=run.trained.spec)
        data = load_data(plan)
        return plan, data, build_model(plan, data)


class _WorkerHook(tf.estimator.SessionRunHook):
    """A worker's loop. Among parameter servers it leaves the last few steps to the chief."""

    def __init__(self, worker: Worker, model: Model, heartbeat: Heartbeat) -> None:
        self._worker, self._model, self._heartbeat = worker, model, heartbeat
        self.ran_out = False

    def begin(self) -> None:
        self._spec = self._model.wrapper.built[tf.estimator.ModeKeys.TRAIN].spec
        self._step_after = step_after(self._spec)
        self._has_inner_loop = not (self._spec.training_hooks or tf.distribute.has_strategy())
        self._last = first_step_alone(self._model.train_steps, self._worker.trainers)

    def after_create_session(self, session: tf.compat.v1.Session, coord: Any) -> None:
        self._heartbeat.publish(state=TRAINING)
        self._worker.step = int(session.run(tf.compat.v1.train.get_global_step(session.graph)))
        if not self._goes_on:
            coord.request_stop()

    def before_run(self, run_context: object) -> tf.estimator.SessionRunArgs:
        self.ran_out = True
        return tf.estimator.SessionRunArgs(self._step_after)

    def after_run(self, run_context: Any, run_values: Any) -> None:
        self._worker.step = int(run_values.results)
        if self._has_inner_loop:
            run_step = session_callable(run_context.session, [self._step_after.name])
            while self._goes_on:
                self._worker.step = int(*run_step())
        self.ran_out = False
        if not self._goes_on:
            run_context.request_stop()

    @property
    def _goes_on(self) -> bool:
        return self._worker.step < self._last and not self._heartbeat.is_over.is_set()
