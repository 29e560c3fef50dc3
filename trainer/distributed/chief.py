"""The chief's side of a cluster. It admits the tasks, keeps in step with them, and ends them."""

import contextlib
import time
from collections.abc import Callable, Iterator
from typing import Any

import tensorflow as tf

from estimator_base.errors import ConfigError, TryAgainLater
from estimator_base.progress import notify
from estimator_base.storage.folder import open_storage
from trainer.config import Config
from trainer.distributed.heartbeat import DONE, READY, TRAINING, WAITING, Heartbeat, Peer
from trainer.distributed.strategies import DistributedRuntime, start_server
from trainer.distributed.tf_config import WORKER, ClusterTask, config_hash
from trainer.inputs.pipeline import InputPipeline
from trainer.model.wrapper import Model
from trainer.training.loop import TrainingHook

# To save a checkpoint, where the session still works.
_GRACE_SECONDS = 10


class Chief(DistributedRuntime):
    """The task that runs the pipeline."""

    task: ClusterTask

    def __init__(self, task: ClusterTask, config: Config) -> None:
        super().__init__(task, config)
        folder = open_storage(str(config.model_dir), "model_dir")
        self._heartbeat = Heartbeat(folder, task.name, _GRACE_SECONDS)
        self._peers = [Peer(folder, name) for name in task.members]
        self._workers = [peer for peer in self._peers if peer.name.startswith(WORKER)]
        # The processes that it has admitted. Any other under their name is a restart.
        self._tokens: dict[str, str] = {}
        self._needs_peers = False
        self._hook: TrainingHook | None = None
        self._step, self._stepped_at = -1, time.monotonic()

    @contextlib.contextmanager
    def monitoring(self) -> Iterator[None]:
        with self._heartbeat.watching(self._poll):
            yield

    def before_training(self, step: int) -> None:
        """Returns once every task has its server and its data."""
        if not self._peers:
            return
        notify(f"Waiting for {len(self._peers)} more of the cluster's tasks.")
        self._needs_peers = True
        self._wait_until(lambda: all(p.has_changed and p.state == WAITING for p in self._peers))
        self._tokens = {peer.name: peer.status["token"] for peer in self._peers}
        flags = config_hash(self.config)
        self._heartbeat.publish(members=self._tokens, step=step, config_hash=flags)
        self._server = start_server(self.task, self.config)
        self._wait_until(lambda: all(peer.state != WAITING for peer in self._peers))

    def train(self, model: Model, pipeline: InputPipeline, start: int, *hooks: Any) -> None:
        (hook,) = hooks
        if self._hook and self.config.strategy and self._peers:
            problem = "With --strategy the input must not end."
            raise ConfigError(problem, "Return a Dataset from it.")
        self._hook, self._stepped_at = hook, time.monotonic()
        if self.config.strategy:
            self._heartbeat.publish(state=TRAINING)
        super().train(model, pipeline, start, hook, _ChiefSyncHook(self, hook))

    def after_training(self) -> None:
        self._needs_peers = False
        self._heartbeat.publish(state=DONE, config_hash=config_hash(self.config))

    def let_workers_in(self) -> None:
        """A worker that asked for the weights before they were there would sleep for 30 s."""
        self._heartbeat.publish(state=TRAINING)
        self._wait_until(lambda: all(worker.state != READY for worker in self._workers))

    def wait_for_workers(self) -> None:
        self._wait_until(lambda: all(worker.state == DONE for worker in self._workers))

    def _wait_until(self, condition: Callable[[], object]) -> None:
        if not self._heartbeat.wait_until(condition):
            raise self._heartbeat.error or TryAgainLater("The cluster has stopped.")

    def _poll(self) -> None:
        seconds = self.config.stall_seconds
        for peer in self._peers:
            peer.poll()
            token = self._tokens.get(peer.name)
            if self._needs_peers and (failure := peer.failure(token, seconds)):
                self._heartbeat.end(failure)
        if not (self._hook and self._needs_peers):
            return
        if self._hook.step != self._step or self._hook.is_evaluating:
            self._step, self._stepped_at = self._hook.step, time.monotonic()
        elif time.monotonic() - self._stepped_at > seconds:
            stalled = f"Training has stood at step {self._step:,} for {seconds:,} seconds."
            self._heartbeat.end(TryAgainLater(stalled, "Restart every task with the same command."))
        if self._heartbeat.is_over.is_set():
            self._hook.stop.is_set = True


class _ChiefSyncHook(tf.estimator.SessionRunHook):
    def __init__(self, chief: Chief, hook: TrainingHook) -> None:
        self._chief, self._hook = chief, hook

    def after_create_session(self, session: object, coord: object) -> None:
        self._chief.let_workers_in()

    def after_run(self, run_context: Any, run_values: object) -> None:
        if self._hook.step >= self._hook.alone_from and not run_context.stop_requested:
            self._chief.wait_for_workers()
