"""The chief's side of a cluster. It gathers the tasks, paces them, and sends them home."""

import contextlib
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import tensorflow as tf

from estimator_base.errors import ConfigError, TryAgainLater
from estimator_base.progress import notify
from trainer.cluster.placement import start_server
from trainer.cluster.presence import DONE, READY, TRAINING, WAITING, Peer, Presence
from trainer.cluster.tasks import FOLDER, WORKER, Task, wish_of
from trainer.config import Config
from trainer.loop.training_hook import TrainingHook

# To save a checkpoint, where the session still works.
_SECONDS_OF_GRACE = 10


class Chief:
    def __init__(self, task: Task, config: Config, folder: Path) -> None:
        self.task, self._config = task, config
        self._presence = Presence(folder / FOLDER, task.name, _SECONDS_OF_GRACE)
        self._peers = [Peer(folder / FOLDER, name) for name in task.members]
        self._workers = [peer for peer in self._peers if peer.name.startswith(WORKER)]
        # The processes that it has admitted. Any other under their name is a restart.
        self._tokens: dict[str, str] = {}
        self._is_needing_them = False
        self._hook: TrainingHook | None = None
        self._step, self._stepped_at = -1, time.monotonic()

    @contextlib.contextmanager
    def present(self) -> Iterator[None]:
        with self._presence.watching(self._look):
            yield

    def gather(self, step: int) -> None:
        """Returns once every task has its server and its data. The record must be written."""
        if not self._peers:
            return
        notify(f"Waiting for {len(self._peers)} more of the cluster's tasks.")
        self._is_needing_them = True
        self._wait_until(lambda: all(p.has_spoken and p.state == WAITING for p in self._peers))
        self._tokens = {peer.name: peer.said["token"] for peer in self._peers}
        self._presence.say(members=self._tokens, step=step, wish=wish_of(self._config))
        self._server = start_server(self.task, self._config)
        self._wait_until(lambda: all(peer.state != WAITING for peer in self._peers))

    def pacer(self, hook: TrainingHook) -> tf.estimator.SessionRunHook:
        """Returns a hook to run after `hook`."""
        if self._hook and self._config.strategy and self._peers:
            raise ConfigError("With --strategy the input must not end. Return a Dataset from it.")
        self._hook, self._stepped_at = hook, time.monotonic()
        if self._config.strategy:
            self._presence.say(state=TRAINING)
        return _Pacer(self, hook)

    def dismiss(self) -> None:
        self._is_needing_them = False
        self._presence.say(state=DONE, wish=wish_of(self._config))

    def let_workers_in(self) -> None:
        """A worker that asked for the weights before they were there would sleep for 30 s."""
        self._presence.say(state=TRAINING)
        self._wait_until(lambda: all(worker.state != READY for worker in self._workers))

    def wait_for_workers(self) -> None:
        self._wait_until(lambda: all(worker.state == DONE for worker in self._workers))

    def _wait_until(self, condition: Any) -> None:
        if not self._presence.wait_until(condition):
            raise self._presence.error or TryAgainLater("The cluster has stopped.")

    def _look(self) -> None:
        seconds = self._config.stall_seconds
        for peer in self._peers:
            peer.listen()
            token = self._tokens.get(peer.name)
            if self._is_needing_them and (trouble := peer.trouble(token, seconds)):
                self._presence.end(trouble)
        if not (self._hook and self._is_needing_them):
            return
        if self._hook.step != self._step or self._hook.is_evaluating:
            self._step, self._stepped_at = self._hook.step, time.monotonic()
        elif time.monotonic() - self._stepped_at > seconds:
            stalled = f"Training has stood at step {self._step:,} for {seconds:,} seconds."
            self._presence.end(
                TryAgainLater(f"{stalled} Restart every task with the same command.")
            )
        if self._presence.is_over.is_set():
            self._hook.stop.is_set = True


class _Pacer(tf.estimator.SessionRunHook):
    def __init__(self, chief: Chief, hook: TrainingHook) -> None:
        self._chief, self._hook = chief, hook

    def after_create_session(self, session: object, coord: object) -> None:
        self._chief.let_workers_in()

    def after_run(self, run_context: Any, run_values: object) -> None:
        if self._hook.step >= self._hook.alone_from and not run_context.stop_requested:
            self._chief.wait_for_workers()
