"""One call of `Estimator.train`, with this process's share of the batches and devices."""

import concurrent.futures
from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from estimator_base.bridge.internals import warm_start_settings
from estimator_base.errors import TryAgainLater
from estimator_base.user_code import op_error_text
from trainer.cluster.placement import batches_a_step, local_devices, seen_as
from trainer.cluster.tasks import PS, Task
from trainer.experiment import Experiment
from trainer.feeding.feed import Batches

_USUAL_SETTINGS = (
    "model_dir",
    "tf_random_seed",
    "save_checkpoints_secs",
    "save_summary_steps",
    "log_step_count_steps",
)
_LOST_CONTACT = (
    *(tf.errors.AbortedError, tf.errors.CancelledError),
    *(tf.errors.DeadlineExceededError, tf.errors.UnavailableError),
)


def train_here(experiment: Experiment, task: Task | None, start: int, hooks: Sequence[Any]) -> None:
    feed = experiment.data.train
    assert feed is not None
    task = task if task and task.members else None
    if experiment.config.strategy:
        replicas = batches_a_step(experiment.config.strategy)
        local = replicas // (task.trainers if task else 1)
        first = start * replicas + (task.rank * local if task else 0)
        shares = [feed.endless(first + index, replicas) for index in range(local)]
        estimator, batches = _replicated(experiment, task, shares)
    elif task:
        first = start - start % task.trainers + task.rank
        estimator, batches = _with_servers(experiment, task, feed.endless(first, task.trainers))
    else:
        estimator, batches = experiment.estimator, feed.endless(start)
    with experiment.model.explaining_failures(), seen_as(task):
        try:
            estimator.train(batches.input_fn, hooks=[*batches.hooks, *hooks])
        except _LOST_CONTACT as error:
            if not task:
                raise
            raise TryAgainLater(
                f"Lost contact with another task: {op_error_text(error)[:200]} Restart every task."
            ) from error


def _with_servers(
    experiment: Experiment, task: Task, share: Batches
) -> tuple[tf.estimator.Estimator, Batches]:
    def input_fn() -> Any:
        # Or else the variables that hold the data would go to a parameter server.
        with tf.device(None), tf.device(f"{task.device}/device:CPU:0"):
            return share.input_fn()

    session = tf.compat.v1.ConfigProto(
        allow_soft_placement=True, device_filters=[f"/job:{PS}", task.device]
    )
    config = _for_training(experiment, task, session_config=session)
    return experiment.model.estimator(config), Batches(input_fn, share.hooks)


def _replicated(
    experiment: Experiment, task: Task | None, shares: list[Batches]
) -> tuple[tf.estimator.Estimator, Batches]:
    """A strategy takes only a Dataset, so it gets an idle one, and each replica its own feed."""
    plain = experiment.estimator
    batches: list[Any] = []

    def input_fn() -> tf.data.Dataset:
        graph = tf.compat.v1.get_default_graph()

        def build(share: Batches) -> Any:
            with graph.as_default(), tf.device(f"{task.device if task else ''}/device:CPU:0"):
                return share.input_fn()

        # The strategy's scope, which would mirror the feed's variables, holds for this thread only.
        with concurrent.futures.ThreadPoolExecutor(1) as outside:
            batches[:] = outside.map(build, shares)
        return tf.data.Dataset.from_tensors(0).repeat()

    def model_fn(features: Any, mode: str, config: Any) -> tf.estimator.EstimatorSpec:
        replica = tf.get_static_value(tf.distribute.get_replica_context().replica_id_in_sync_group)
        return plain.model_fn(*batches[replica % len(batches)], mode, config)

    cpus = len(tf.config.list_logical_devices("CPU"))
    # Without the count a session has one CPU device, and waits for the others for ever.
    session = tf.compat.v1.ConfigProto(
        allow_soft_placement=True, device_count={"CPU": 1 if task else cpus}
    )
    session.intra_op_parallelism_threads = experiment.config.threads or 0
    with seen_as(None):  # The coordinator tells it of the cluster.
        strategy = (
            tf.distribute.experimental.MultiWorkerMirroredStrategy()
            if task
            else tf.distribute.MirroredStrategy(local_devices())
        )
    config = _for_training(experiment, task, train_distribute=strategy, session_config=session)
    estimator = tf.estimator.Estimator(
        model_fn, config=config, warm_start_from=warm_start_settings(plain)
    )
    return estimator, Batches(input_fn, [hook for share in shares for hook in share.hooks])


def _for_training(experiment: Experiment, task: Task | None, **more: Any) -> tf.estimator.RunConfig:
    """Not by `replace`, since only RunConfig's constructor reads the cluster."""
    usual = {name: getattr(experiment.estimator.config, name) for name in _USUAL_SETTINGS}
    with seen_as(task):
        return tf.estimator.RunConfig(**usual, **more)
