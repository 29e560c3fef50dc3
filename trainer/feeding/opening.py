"""Calls an input_fn once, to learn what it gives."""

from collections.abc import Iterator
from typing import Any

import tensorflow as tf

from estimator_base.errors import DataError
from estimator_base.fingerprints import texts_in
from estimator_base.plugins.user_code import blame
from input_fns import Arrays
from input_fns.registry import InputPlugin
from trainer.feeding.array_feed import ArrayFeed
from trainer.feeding.feed import Feed
from trainer.feeding.graph_feed import GraphFeed
from trainer.seeding import seeded


class _NotingParams(dict[str, Any]):
    """Params that note which names are asked for."""

    def __init__(self, params: dict[str, Any], asked: set[str]) -> None:
        super().__init__(params)
        self._asked = asked

    def __getitem__(self, name: str) -> Any:
        self._asked.add(name)
        return super().__getitem__(name)

    def __iter__(self) -> Iterator[str]:
        # Overriding this makes `dict(params)` and `**params` go through __getitem__.
        return super().__iter__()

    def get(self, name: str, default: Any = None) -> Any:
        self._asked.add(name)
        return super().get(name, default)


def open_feed(
    plugin: InputPlugin,
    mode: str,
    params: dict[str, Any],
    config: tf.estimator.RunConfig,
    params_read: set[str],
) -> Feed:
    """Returns the input's feed for a mode, and adds the params it read to `params_read`."""

    def call(reseed: int = 0) -> Any:
        graph, seed = tf.compat.v1.get_default_graph(), (params["seed"] + reseed) % 2**31
        graph.seed = seed
        with blame(DataError, f"The input {plugin.name!r}"), seeded(seed):
            result = plugin.call(
                mode=mode, params=_NotingParams(params, params_read), config=config
            )
        graph.seed = params["seed"]
        return result

    params_read |= texts_in(plugin.function)  # For one that it reads later, as in a generator.
    with tf.Graph().as_default():
        result = call()
        if isinstance(result, Arrays):
            return ArrayFeed(plugin, mode, result, params)
        return GraphFeed(plugin, mode, call, result, params)
