"""How long a run trains when `--train_steps` does not say."""

import math

from trainer.cluster.placement import batches_a_step
from trainer.config import DEFAULT_TRAIN_STEPS, Config
from trainer.feeding.data import Data
from trainer.plugins import Plugins

# With all of its usual steps each time, a model that is retrained from itself comes to overfit.
_SHARE_OF_A_REFRESHER = 0.4


def steps_to_train(config: Config, plugins: Plugins, data: Data, is_refresher: bool) -> int:
    feed, rule = data.train, plugins.model.train_steps or DEFAULT_TRAIN_STEPS
    assert feed is not None
    if config.epochs:
        return math.ceil(config.epochs * feed.count_steps() / batches_a_step(config.strategy))
    known = feed.known_steps() or math.inf
    epoch = int(known) if known < math.inf else 0
    if not epoch:
        return DEFAULT_TRAIN_STEPS if callable(rule) else rule
    usual = rule(epoch) if callable(rule) else rule
    if not is_refresher:
        return usual
    return min(usual, max(epoch, round(_SHARE_OF_A_REFRESHER * usual)))
