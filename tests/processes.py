"""Runs `python -m trainer` in real processes, forked from one that has done the slow imports."""

import atexit
import contextlib
import dataclasses
import gc
import itertools
import multiprocessing
import os
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from unittest import mock

from estimator_base.failpoints import enable_failpoint
from tests.support import process_environment
from trainer.__main__ import main

_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(["trainer.retraining.candidate", __name__])


@dataclasses.dataclass(frozen=True)
class Fault:
    """Has the process do `action` the nth time that it reaches a failpoint, and then go ahead."""

    action: Callable[[], object]
    point: str
    nth: int = 1

    def armed(self):
        arrivals = itertools.count(1)

        def arrive():
            if next(arrivals) == self.nth:
                self.action()

        return enable_failpoint(self.point, arrive)


def fill_disk(ballast):
    """Takes all the room on a small file system."""
    disk = os.statvfs(ballast.parent)
    ballast.write_bytes(bytes(disk.f_bavail * disk.f_frsize))


class Trainer:
    """A started process. Its TMPDIR is `tmp` in the current folder."""

    def __init__(self, *arguments, fault=None, prepare=None):
        Path("tmp").mkdir(exist_ok=True)
        descriptor, self._log = tempfile.mkstemp(suffix=".log", dir=".")
        os.close(descriptor)
        self.process = _FORKS.Process(
            target=_main, args=(arguments, self._log, fault, prepare), daemon=True
        )
        with mock.patch.dict(os.environ, PYTHONPATH=process_environment()["PYTHONPATH"]):
            self.process.start()

    @property
    def output(self):
        return Path(self._log).read_text()

    def wait(self, seconds=300):
        """Returns the exit code, after a SIGKILL if the process takes longer than this."""
        self.process.join(seconds)
        self.process.kill()
        self.process.join()
        return self.process.exitcode

    def ends_with(self, code):
        assert self.wait() == code, self.output
        assert "Traceback" not in self.output, self.output
        return self.output


def _main(arguments, log, fault, prepare):
    gc.freeze()
    if prepare:
        prepare()
    os.environ["TMPDIR"], tempfile.tempdir = os.path.abspath("tmp"), None
    with open(log, "w") as file:
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)
    with fault.armed() if fault else contextlib.nullcontext():
        code = main(arguments)
    atexit._run_exitfuncs()  # As any process would, though multiprocessing's may not.
    sys.exit(code)
