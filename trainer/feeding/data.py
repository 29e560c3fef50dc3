"""A run's training and evaluation data, and the one spec that they share."""

import dataclasses
from typing import Any

import tensorflow as tf

from estimator_base.errors import ConfigError
from input_fns import Spec
from trainer.feeding.conformance import check_features
from trainer.feeding.feed import Feed
from trainer.feeding.opening import open_feed
from trainer.plugins import Plugins

_MODES = tf.estimator.ModeKeys


@dataclasses.dataclass(frozen=True)
class Data:
    spec: Spec
    train: Feed | None
    eval: Feed | None

    @property
    def real_rows(self) -> Feed:
        """The feed to verify an export on."""
        feed = self.eval or self.train
        assert feed is not None
        return feed

    @property
    def notes(self) -> list[str]:
        notes = dict.fromkeys(feed.note for feed in (self.train, self.eval) if feed and feed.note)
        if not self.eval:
            notes[
                "Not evaluated: the input has no `mode` argument, so it gives only training data. "
                "Add one, or use --eval_input."
            ] = None
        return list(notes)


def open_data(
    plugins: Plugins,
    params: dict[str, Any],
    config: tf.estimator.RunConfig,
    *,
    spec: Spec | None,
    to_train: bool,
) -> Data:
    """`spec` is that of the weights to go on from. Without it, the training data gives one."""
    params_read: set[str] = set()
    train = eval = None
    if to_train or not plugins.eval_input:
        train = open_feed(plugins.input, _MODES.TRAIN, params, config, params_read)
    if plugins.eval_input:
        eval = open_feed(plugins.eval_input, _MODES.EVAL, params, config, params_read)
    elif params["eval_data"]:
        raise ConfigError(
            f"The input {plugins.input.name!r} has no `mode` argument, so it cannot read "
            "--eval_data. Add one, or use --eval_input."
        )
    if to_train:
        plugins.check_param_names(params_read)
    for flag in ("data", "eval_data") if to_train else ("eval_data",):
        if params[flag] and flag not in params_read:
            raise ConfigError(
                f"The input {plugins.input.name!r} would ignore --{flag}. Make it read "
                f'params["{flag}"], or leave the flag out.'
            )

    source = "the run's spec" if spec else "the training data"
    if spec is None:
        assert train is not None
        spec = Spec(plugins.input.features or train.features, train.label)
    for feed in filter(None, (train, eval)):
        check_features(feed.name, feed.features, spec.features, source)
    return Data(spec, train, eval)
