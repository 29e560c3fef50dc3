"""What a task other than the chief does. It writes nothing but its presence, and events."""

import dataclasses
import os
from typing import Any

import tensorflow as tf

from estimator_base.bridge.internals import session_callable
from estimator_base.display import format_metrics
from estimator_base.errors import ConfigError, DataError, EstimatorTrainerError, listing
from estimator_base.folders import writable_folder
from estimator_base.progress import notify
from input_fns import Spec
from trainer.cluster.placement import start_server
from trainer.cluster.presence import DONE, READY, TRAINING, Peer, Presence
from trainer.cluster.spreading import train_here
from trainer.cluster.tasks import CHIEF, EVALUATOR, FOLDER, PS, Task, wish_of
from trainer.config import Config
from trainer.experiment import Experiment
from trainer.loop.summaries import event_files
from trainer.loop.training_hook import first_step_alone, step_after
from trainer.plugins import Plugins
from trainer.result import Result
from trainer.runs.inherited import step_of
from trainer.runs.record import Record, read_record
from trainer.runs.resuming import changes
from trainer.stages.scoring import score

_SECONDS_OF_GRACE = 2


class Member:
    def __init__(self, task: Task, config: Config, plugins: Plugins) -> None:
        self._task, self._config, self._plugins = task, config, plugins
        self._folder = writable_folder(str(config.model_dir), "model_dir")
        self._presence = Presence(self._folder / FOLDER, task.name, _SECONDS_OF_GRACE)
        self._chief = Peer(self._folder / FOLDER, f"{CHIEF}-0")
        self._chiefs_token: str | None = None
        self._metrics: dict[str, Any] = {}
        self.step = 0

    def serve(self) -> Result:
        with self._presence.watching(self._look):
            if self._task.kind == EVALUATOR:
                self._evaluate_each_checkpoint()
            elif self._presence.wait_until(lambda: self._chiefs_token):
                self._server = start_server(self._task, self._config)
                if self._task.kind == PS:
                    self._hold_weights()
                else:
                    self._train()
        return Result(
            model=self._plugins.model.name,
            model_dir=str(self._folder),
            global_step=self.step,
            metrics=self._metrics,
            notes=(f"This is the cluster's {self._task.kind}. The chief publishes the model.",),
        )

    @property
    def _chief_is_done(self) -> bool:
        """Word left by an earlier call counts only for the same flags, and if no chief comes."""
        chief = self._chief
        is_current = chief.has_spoken or chief.seconds_silent > self._config.stall_seconds - 1
        if not (is_current and chief.state == DONE):
            return False
        return chief.said.get("wish") == wish_of(self._config)

    def _look(self) -> None:
        chief = self._chief
        chief.listen()
        if chief.said.get("members", {}).get(self._task.name) == self._presence.token:
            self._chiefs_token = chief.said["token"]
        if self._chief_is_done:
            if self._task.kind != EVALUATOR:
                self._presence.end(None)
        elif trouble := chief.trouble(self._chiefs_token, self._config.stall_seconds):
            self._presence.end(trouble)

    def _hold_weights(self) -> None:
        self._presence.say(state=READY)
        self._presence.wait_until(lambda: False)

    def _train(self) -> None:
        self.step = self._chief.said["step"]
        experiment, record = self._open(to_train=True)
        differences = changes(record, experiment.new_record())
        # Settings that change on a resume reach the record only with the next checkpoint.
        if self._chief.said["wish"] != wish_of(self._config) or (differences and not self.step):
            raise ConfigError(
                f"This task differs from the chief: {listing(differences) or 'its flags'}. "
                "Give every task the same command, code and data."
            )
        self._presence.say(state=READY)
        last = experiment.train_steps
        trainers = 1 if self._config.strategy else self._task.trainers
        if not self._presence.wait_until(lambda: self._chief.state == TRAINING):
            return
        while self.step < last and not self._presence.is_over.is_set():
            start = self.step
            hook = _Following(self, experiment, self._presence, trainers)
            train_here(experiment, self._task, start, [hook])
            if not hook.ran_out:
                break
            if self.step == start:
                raise DataError("This worker's input gave no training batches. Check its data.")
        if self._config.strategy:  # The chief may still need this task's server.
            self._presence.wait_until(lambda: False)

    def _evaluate_each_checkpoint(self) -> None:
        experiment = None

        def has_news() -> bool:
            record = read_record(self._folder)
            return bool(record and record.global_step > self.step)

        while self._presence.wait_until(lambda: self._chief_is_done or has_news()) and has_news():
            experiment = experiment or self._open(to_train=False)[0]
            checkpoint = experiment.checkpoints.latest()
            if not (experiment.data.eval and checkpoint):
                raise ConfigError("The evaluator has nothing to evaluate. Name an --eval_input.")
            try:
                with event_files(self._folder):
                    self._metrics = score(experiment, checkpoint, EVALUATOR)
            except EstimatorTrainerError:
                if os.path.exists(f"{checkpoint}.index"):  # Or else the chief has pruned it.
                    raise
            else:
                self.step = step_of(checkpoint)
                notify(f"eval: step {self.step:,}, {format_metrics(self._metrics)}")

    def _open(self, *, to_train: bool) -> tuple[Experiment, Record]:
        record = read_record(self._folder)
        assert record is not None
        config = self._config
        if not to_train:
            config = dataclasses.replace(
                config, train_steps=record.settings["train_steps"], epochs=None
            )
        spec = Spec.from_json(record.spec)
        return Experiment(config, self._plugins, self._folder, to_train=to_train, spec=spec), record


class _Following(tf.estimator.SessionRunHook):
    """A worker's loop. Among parameter servers it leaves the last few steps to the chief."""

    def __init__(
        self, member: Member, experiment: Experiment, presence: Presence, trainers: int
    ) -> None:
        self._member, self._experiment, self._presence = member, experiment, presence
        self._trainers = trainers
        self.ran_out = False

    def begin(self) -> None:
        self._spec = self._experiment.model.built[tf.estimator.ModeKeys.TRAIN].spec
        self._step_after = step_after(self._spec)
        self._may_burst = not (self._spec.training_hooks or tf.distribute.has_strategy())
        self._last = first_step_alone(self._experiment.train_steps, self._trainers)

    def after_create_session(self, session: tf.compat.v1.Session, coord: Any) -> None:
        self._presence.say(state=TRAINING)
        self._member.step = int(session.run(tf.compat.v1.train.get_global_step(session.graph)))
        if not self._goes_on:
            coord.request_stop()

    def before_run(self, run_context: object) -> tf.estimator.SessionRunArgs:
        self.ran_out = True
        return tf.estimator.SessionRunArgs(self._step_after)

    def after_run(self, run_context: Any, run_values: Any) -> None:
        self._member.step = int(run_values.results)
        if self._may_burst:
            run_step = session_callable(run_context.session, [self._step_after.name])
            while self._goes_on:
                self._member.step = int(*run_step())
        self.ran_out = False
        if not self._goes_on:
            run_context.request_stop()

    @property
    def _goes_on(self) -> bool:
        return self._member.step < self._last and not self._presence.is_over.is_set()
