"""Where a run's ops go: its RunConfig, and the devices of its strategy."""

import contextlib
import json
from collections.abc import Iterator
from typing import Any

import tensorflow as tf

from estimator_base.bridge.coordination import name_the_task
from estimator_base.errors import TryAgainLater
from estimator_base.process import environment_with
from trainer.cluster.tasks import Task
from trainer.config import Config


def seen_as(task: Task | None, **more: str) -> contextlib.AbstractContextManager[None]:
    return environment_with({"TF_CONFIG": json.dumps(task.tf_config() | more if task else {})})


def new_run_config(**settings: Any) -> tf.estimator.RunConfig:
    """It tells a plugin which task it is in. Its sessions are local, as all but training's are."""
    with local_sessions() as task:
        config = tf.estimator.RunConfig(**settings)
    if task:
        name_the_task(config, *task.given_as)
    return config


@contextlib.contextmanager
def local_sessions() -> Iterator[Task | None]:
    """For any RunConfig that is made within the block."""
    with seen_as(task := Task.from_environment(), session_master=""):
        yield task


def local_devices() -> list[str]:
    found = tf.config.list_logical_devices("GPU") or tf.config.list_logical_devices("CPU")
    return [device.name for device in found]


def batches_a_step(strategy: str | None) -> int:
    if strategy == "mirrored":
        return len(local_devices())
    task = Task.from_environment()
    gpus = len(tf.config.list_physical_devices("GPU"))
    return (task.trainers if task else 1) * max(1, gpus) if strategy else 1


def start_server(task: Task, config: Config) -> tf.distribute.Server | None:
    """It listens on every interface, with no authentication. A strategy starts its own."""
    if config.strategy:
        return None
    threads = tf.compat.v1.ConfigProto(intra_op_parallelism_threads=config.threads)
    try:
        return tf.distribute.Server(task.cluster, task.kind, task.index, config=threads)
    except tf.errors.OpError as error:
        address = task.cluster[task.kind][task.index]
        raise TryAgainLater(
            f"Cannot listen at {address}. Free that port, or use another."
        ) from error
