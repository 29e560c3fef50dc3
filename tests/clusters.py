"""Clusters of real processes, in a network namespace that has only the loopback interface."""

import contextlib
import ctypes
import json
import os
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest

from tests.processes import Trainer

SERVERS = ("chief-0", "worker-0", "ps-0")
PEERS = ("worker-0", "worker-1")
IN_STEP = "--strategy=multi_worker"
ENDLESS = ("--model=tests.support:line", "--input=tests.support:points", "--model_dir=run")
_LOOPBACK_UP = """
import fcntl, socket, struct
SIOCSIFFLAGS = 0x8914
fcntl.ioctl(socket.socket(), SIOCSIFFLAGS, struct.pack("16sH14x", b"lo", 1))
print(flush=True)
input()
"""


@contextlib.contextmanager
def private_network():
    """Gives the id of a process that holds it."""
    if not shutil.which("unshare"):
        pytest.skip("there is no unshare to make a network namespace with")
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(
        ["unshare", "-rn", sys.executable, "-c", _LOOPBACK_UP], **pipes
    ) as holder:
        if not holder.stdout.readline():
            pytest.skip(f"no network namespace can be made: {holder.stderr.read()}")
        yield holder.pid


def enter(holder, tf_config):
    for kind in ("user", "net"):
        with open(f"/proc/{holder}/ns/{kind}") as namespace:
            assert ctypes.CDLL(None).setns(namespace.fileno(), 0) == 0
    os.environ["TF_CONFIG"] = json.dumps(tf_config)


class Cluster:
    def __init__(self, holder, *names):
        """Each name is such as worker-0."""
        self._holder, self.names, self.tasks = holder, names, {}
        self._jobs = {}
        for port, name in enumerate(names, start=2222):
            self._jobs.setdefault(name.partition("-")[0], []).append(f"localhost:{port}")

    def preparing(self, name):
        kind, _, index = name.partition("-")
        task = {"type": kind, "index": int(index)}
        return partial(enter, self._holder, {"cluster": self._jobs, "task": task})

    def start(self, *flags, only=None):
        for name in only or self.names:
            self.tasks[name] = Trainer(*flags, prepare=self.preparing(name))

    def codes(self, seconds=120):
        return {name: task.wait(seconds) for name, task in self.tasks.items()}

    @property
    def output(self):
        return "\n".join(f"== {name}\n{task.output}" for name, task in self.tasks.items())


def record():
    return json.loads(Path("run/run.json").read_text())


def succeeds(group, *flags):
    group.start(*flags)
    assert set(group.codes().values()) == {0}, group.output
    assert "Traceback" not in group.output, group.output
