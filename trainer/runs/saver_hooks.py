"""Keeps a model's own saving from harming the checkpoints in the run's folder."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import tensorflow as tf

from estimator_base.bridge.internals import saver_hook_folder, saver_hook_with
from trainer.loop.weights import Weights
from trainer.runs.checkpoints import Checkpoints, saver_of


def with_safe_saving(
    spec: tf.estimator.EstimatorSpec, checkpoints: Checkpoints, *, is_chief: bool
) -> Any:
    if not (spec.training_hooks or spec.training_chief_hooks):
        return spec
    hooks, chief_hooks = (
        [_redirected(hook, checkpoints, spec) for hook in each if is_chief or not _saves(hook)]
        for each in (spec.training_hooks, spec.training_chief_hooks)
    )
    # The chief's hooks run first.
    return spec._replace(
        training_hooks=hooks, training_chief_hooks=[_Forgetting(spec.scaffold), *chief_hooks]
    )


class _Forgetting(tf.estimator.SessionRunHook):
    """A Saver that has restored takes the listed checkpoints for its own, to delete as it saves."""

    def __init__(self, scaffold: tf.compat.v1.train.Scaffold) -> None:
        self._scaffold = scaffold

    def after_create_session(self, session: tf.compat.v1.Session, coord: object) -> None:
        saver_of(self._scaffold, session.graph).set_last_checkpoints_with_time([])


def _saves(hook: Any) -> bool:
    return isinstance(hook, tf.estimator.CheckpointSaverHook)


def _redirected(hook: Any, checkpoints: Checkpoints, spec: tf.estimator.EstimatorSpec) -> Any:
    folder = checkpoints.folder
    if not _saves(hook) or Path(saver_hook_folder(hook)).resolve() != folder.resolve():
        return hook
    return saver_hook_with(
        hook,
        lambda find_saver: _SaverOfTheRun(find_saver, checkpoints, Weights(spec)),
        may_write_graph=not (folder / "graph.pbtxt").exists(),
    )


class _SaverOfTheRun:
    """Saves when the hook asks, but under the run's names and its rule for what to keep."""

    def __init__(
        self, find_saver: Callable[[], Any], checkpoints: Checkpoints, weights: Weights
    ) -> None:
        self._find_saver, self._checkpoints, self._weights = find_saver, checkpoints, weights

    @property
    def saver_def(self) -> Any:
        return self._find_saver().saver_def

    def save(self, session: tf.compat.v1.Session, path: str, global_step: int, **_: Any) -> None:
        # The training loop ends the run over unsound weights, and says why.
        if global_step > self._checkpoints.step() and session.run(self._weights.are_sound):
            self._checkpoints.save_unrecorded(session, self._find_saver(), int(global_step))
