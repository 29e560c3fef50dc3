"""TensorBoard events."""

import contextlib
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from estimator_base.failpoints import failpoint
from trainer.runs.checkpoints import is_small
from trainer.runs.full_disk import explaining_a_full_disk

_summary = tf.compat.v1.summary


class Summaries:
    def __init__(self, folder: Path, graph: tf.Graph, step: int) -> None:
        failpoint("summaries.open")
        self._writer = _summary.FileWriterCache.get(str(folder))
        self._step, self._time = step, time.monotonic()
        # Tells TensorBoard to forget later steps, which a run that was killed may have logged.
        start = _summary.SessionLog(status=_summary.SessionLog.START)
        self._writer.add_session_log(start, step + 1)
        if step == 0 and is_small(graph):
            self._writer.add_graph(graph)

    def write(self, model_summary: Any, step: int) -> None:
        """Takes bytes as a session gives them, which may be in an array, or None."""
        now = time.monotonic()
        summary = _summary.Summary.FromString(np.asarray(model_summary or b"", object).item())
        speed = (step - self._step) / (now - self._time)
        summary.value.add(tag="global_step/sec", simple_value=speed)
        self._writer.add_summary(summary, step)
        self._step, self._time = step, now


@contextlib.contextmanager
def event_files(folder: Path) -> Iterator[None]:
    """Closes the writers that Estimator would cache for good, each with a thread and a file."""
    usual_hook = threading.excepthook

    def report(failure: threading.ExceptHookArgs) -> None:
        # A writer raises its thread's failure again, here, where it can be explained.
        if not (failure.thread and failure.thread.name == "EventLoggerThread"):
            usual_hook(failure)

    threading.excepthook = report
    try:
        with explaining_a_full_disk(folder), contextlib.ExitStack() as stack:
            for _ in range(3):  # Each try ends at a writer that fails, and there may be two.
                stack.callback(_summary.FileWriterCache.clear)
            yield
    finally:
        threading.excepthook = usual_hook
        # A file is named after the second it was made in, so a quick next call would replace it.
        name = f"events.out.tfevents.{int(time.time())}"
        for file in (*folder.glob(f"{name}.[!-]*"), *folder.glob(f"eval*/{name}.[!-]*")):
            file.rename(file.with_name(f"{name}.-{time.time_ns()}"))
