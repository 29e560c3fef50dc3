"""One call of `Estimator.evaluate` over the whole evaluation set."""

import math
from typing import Any

import numpy as np
import tensorflow as tf

from estimator_base.bridge.internals import session_callable
from estimator_base.errors import DataError
from estimator_base.failpoints import failpoint
from trainer.feeding.feed import Feed
from trainer.feeding.graph_feed import MOST_BATCHES_IN_A_PASS
from trainer.model import Model

# Preparing a callable takes about as long as this many of Estimator's own steps.
_BATCHES_BEFORE_SPEEDING_UP = 30


def check_evaluable(feed: Feed, eval_steps: int | None) -> None:
    feed.check_not_empty()
    if feed.known_steps() == math.inf and not eval_steps:
        raise DataError(_endless(feed, "never ends"))


def evaluate(
    model: Model,
    estimator: tf.estimator.Estimator,
    feed: Feed,
    checkpoint: str,
    eval_steps: int | None,
    name: str | None = None,
) -> dict[str, Any]:
    input_fn, hooks = feed.one_pass()
    most = eval_steps or (math.inf if feed.known_steps() else MOST_BATCHES_IN_A_PASS + 1)
    counter = _EvaluationHook(model, most)
    with model.explaining_failures():
        results = estimator.evaluate(
            input_fn, hooks=[*hooks, counter], checkpoint_path=checkpoint, name=name
        )
    if not counter.batches:
        raise DataError(f"The input {feed.name!r} gave no batches to evaluate. Check its data.")
    if counter.batches >= most and not eval_steps:
        raise DataError(_endless(feed, f"has not ended after {MOST_BATCHES_IN_A_PASS:,} batches"))
    return as_metrics(results, feed)


def as_metrics(results: dict[str, Any], feed: Feed) -> dict[str, Any]:
    """Returns JSON values: numbers, lists of them, and None for NaN."""
    if "accuracy" in results and feed.missed_share:
        results["accuracy"] *= 1 - feed.missed_share
    arrays = {key: np.asarray(value) for key, value in results.items() if key != "global_step"}
    return {
        key: np.ma.masked_invalid(array).tolist()
        for key, array in sorted(arrays.items())
        if array.dtype.kind in "biuf"  # The others are serialized summaries.
    }


def _endless(feed: Feed, what: str) -> str:
    return (
        f"The evaluation input {feed.name!r} {what}. Do not repeat it outside training, "
        "or give --eval_steps=N."
    )


class _EvaluationHook(tf.estimator.SessionRunHook):
    """Counts the batches, and runs most of a long pass without Estimator's Python."""

    def __init__(self, model: Model, most_batches: float) -> None:
        self._model, self._most = model, most_batches
        self.batches = 0

    def after_run(self, run_context: Any, run_values: object) -> None:
        failpoint("evaluation.batch")
        self.batches += 1
        has_hooks = self._model.built[tf.estimator.ModeKeys.EVAL].spec.evaluation_hooks
        if self.batches >= _BATCHES_BEFORE_SPEEDING_UP and not has_hooks:
            updates = tf.nest.flatten(run_context.original_args.fetches)
            targets = [getattr(update, "op", update).name for update in updates]
            run_batch = session_callable(run_context.session, [], targets=targets)
            while self.batches < self._most:  # Or until the input ends, as Estimator expects.
                run_batch()
                self.batches += 1
        if self.batches >= self._most:
            run_context.request_stop()
