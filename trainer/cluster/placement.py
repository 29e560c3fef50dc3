"""Where a run's ops go: its RunConfig, and the devices of its strategy."""

import contextlib
import os
from collections.abc import Iterator
from typing import Any

import tensorflow as tf

from trainer.cluster.tasks import Task


@contextlib.contextmanager
def seen_as(task: Task | None) -> Iterator[None]:
    """TensorFlow takes its cluster from the environment and nowhere else."""
    given = os.environ.pop("TF_CONFIG", None)
    os.environ["TF_CONFIG"] = task.to_json() if task else "{}"
    try:
        yield
    finally:
        del os.environ["TF_CONFIG"]
        os.environ.update({} if given is None else {"TF_CONFIG": given})


def new_run_config(**settings: Any) -> tf.estimator.RunConfig:
    with seen_as(Task.from_environment()):
        return tf.estimator.RunConfig(**settings)


def local_devices() -> list[str]:
    found = tf.config.list_logical_devices("GPU") or tf.config.list_logical_devices("CPU")
    return [device.name for device in found]


def batches_a_step(strategy: str | None) -> int:
    if strategy == "mirrored":
        return len(local_devices())
    task = Task.from_environment()
    gpus = len(tf.config.list_physical_devices("GPU"))
    return (task.trainers if task else 1) * max(1, gpus) if strategy else 1
