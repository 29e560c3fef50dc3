"""Tasks tell each other that they live, and what they are doing, through files in `model_dir`.

Only changes are timed, each by the reader's own clock, so the machines' clocks need not agree.
"""

import contextlib
import os
import secrets
import sys
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NoReturn

from estimator_base.errors import ConfigError, EstimatorTrainerError, TryAgainLater
from estimator_base.files import read_versioned_json, write_versioned_json
from estimator_base.progress import notify

FORMAT_VERSION = 1
WAITING, READY, TRAINING, DONE, FAILED = "waiting", "ready", "training", "done", "failed"
_SECONDS_BETWEEN_LOOKS = 0.1
_LOOKS_A_BEAT = 5


class Peer:
    """Another task, as its file shows it."""

    def __init__(self, folder: Path, name: str) -> None:
        self.name, self._path = name, folder / f"{name}.json"
        self.said: dict[str, Any] = self._read()
        # Until its file changes, that may be left from an earlier call.
        self.has_spoken = False
        self._heard_at = time.monotonic()

    def listen(self) -> None:
        if (said := self._read()) and said != self.said:
            self.said, self.has_spoken, self._heard_at = said, True, time.monotonic()

    @property
    def state(self) -> str | None:
        return self.said.get("state")

    @property
    def seconds_silent(self) -> float:
        return time.monotonic() - self._heard_at

    def trouble(self, token: str | None, seconds: float) -> EstimatorTrainerError | None:
        """`token` is that of the process which is expected there, if one is."""
        if token and self.said["token"] != token:
            return TryAgainLater(f"The task {self.name} was restarted. Restart this one too.")
        if self.has_spoken and self.state == FAILED:
            error = EstimatorTrainerError(f"The task {self.name} ended: {self.said['error']}")
            error.exit_code = self.said["exit_code"]
            if error.exit_code != TryAgainLater.exit_code:
                return error
            if token:
                return TryAgainLater(str(error))
        if self.seconds_silent > seconds and not (token and self.state == DONE):
            return TryAgainLater(
                f"There has been no sign of the task {self.name} for {seconds:,} seconds. Restart "
                "every task with the same command, and a --model_dir that they all share."
            )
        return None

    def _read(self) -> dict[str, Any]:
        try:
            return read_versioned_json(self._path, FORMAT_VERSION, ConfigError, dict)
        except (OSError, ConfigError):
            return {}


class Presence:
    """This task's own file, and a thread that keeps it fresh and watches the others."""

    def __init__(self, folder: Path, name: str, seconds_of_grace: float) -> None:
        self.token = secrets.token_hex(8)
        # Set when this task should end, with the reason unless all is well.
        self.is_over = threading.Event()
        self.error: EstimatorTrainerError | None = None
        self._path, self._grace = folder / f"{name}.json", seconds_of_grace
        self._said: dict[str, Any] = {"token": self.token, "beat": 0, "state": WAITING}
        self._lock, self._closed = threading.Lock(), threading.Event()

    def say(self, **news: Any) -> None:
        with self._lock, contextlib.suppress(OSError):  # The others will notice the silence.
            self._said |= {**news, "beat": self._said["beat"] + 1}
            self._path.parent.mkdir(parents=True, exist_ok=True)
            write_versioned_json(self._path, self._said, FORMAT_VERSION)

    def end(self, error: EstimatorTrainerError | None) -> None:
        if not self.is_over.is_set():
            self.error, self._ended_at = error, time.monotonic()
            self.is_over.set()

    def wait_until(self, condition: Callable[[], object]) -> bool:
        """Returns False if this task should end instead."""
        while not condition():
            if self.is_over.wait(_SECONDS_BETWEEN_LOOKS / 2):
                return False
        return True

    @contextlib.contextmanager
    def watching(self, look: Callable[[], None]) -> Iterator[None]:
        self.say()
        thread = threading.Thread(target=self._watch, args=[look], daemon=True)
        thread.start()
        try:
            yield
        except BaseException as error:
            self.end(error if isinstance(error, EstimatorTrainerError) else _stopped_by(error))
            if isinstance(error, Exception) and not isinstance(error, EstimatorTrainerError):
                raise
        finally:
            self._closed.set()
            thread.join()
            self._say_farewell()
        if self.error:
            raise self.error

    def _watch(self, look: Callable[[], None]) -> None:
        looks = 0
        while not self._closed.wait(_SECONDS_BETWEEN_LOOKS):
            if (looks := looks + 1) % _LOOKS_A_BEAT == 0:
                self.say()
            look()
            if self.is_over.is_set() and time.monotonic() - self._ended_at > self._grace:
                self._leave_now()

    def _say_farewell(self) -> None:
        if self.error and self._said["state"] != DONE:
            self.say(state=FAILED, error=str(self.error), exit_code=self.error.exit_code)
            time.sleep(3 * _SECONDS_BETWEEN_LOOKS)  # The folder of a failed run may now be removed.
        else:
            self.say(state=DONE)

    def _leave_now(self) -> NoReturn:
        """Nothing can interrupt a session that waits for a dead task. A kill loses no file."""
        self._say_farewell()
        notify(f"error: {self.error}" if self.error else "The chief has ended the training.")
        sys.stderr.flush()
        os._exit(self.error.exit_code if self.error else 0)


def _stopped_by(error: BaseException) -> EstimatorTrainerError:
    if isinstance(error, Exception):
        return EstimatorTrainerError(repr(error))
    return TryAgainLater("Stopped on request. To go on, run the same again.")
