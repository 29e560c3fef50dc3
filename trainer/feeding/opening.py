"""Calls an input_fn once, to learn what it gives."""

import dataclasses
import inspect
from collections.abc import Iterator
from typing import Any

import tensorflow as tf

from estimator_base.errors import DataError
from estimator_base.fingerprints import texts_in
from estimator_base.user_code import wrap_user_errors
from input_fns import Arrays, Chunks
from input_fns.registry import InputPlugin
from input_fns.schema.loader import TableLoader
from trainer.feeding.feed import Feed
from trainer.feeding.graph_feed import GraphFeed
from trainer.feeding.row_feed import RowFeed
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


class Opened:
    """An input's result in one mode. The params that it reads are added to `params_read`."""

    def __init__(
        self,
        plugin: InputPlugin,
        mode: str,
        params: dict[str, Any],
        config: tf.estimator.RunConfig,
        params_read: set[str],
        loader: TableLoader,
    ) -> None:
        self._loader = loader
        self._plugin, self._mode, self._config = plugin, mode, config
        self._params, self._params_read = params, params_read
        params_read |= texts_in(plugin.function)  # For one that it reads later, as in a generator.
        self._graph = tf.Graph()
        with self._graph.as_default():
            self.result = self._call()

    @property
    def rows(self) -> int | None:
        """How many rows there are, if the input leaves the batching to us."""
        return len(self.result) if isinstance(self.result, Arrays | Chunks) else None

    def feed(self) -> Feed:
        with self._graph.as_default():
            if self.rows is not None:
                return RowFeed(self._plugin, self._mode, self.result, self._params)
            return GraphFeed(self._plugin, self._mode, self._call, self.result, self._params)

    def _call(self, reseed: int = 0) -> Any:
        graph, seed = tf.compat.v1.get_default_graph(), self._params["seed"]
        graph.seed = (seed + reseed) % 2**31
        params = _NotingParams(self._params, self._params_read)
        with wrap_user_errors(DataError, f"The input {self._plugin.name!r}"), seeded(graph.seed):
            result = self._plugin.call(
                mode=self._mode, params=params, config=self._config, table_loader=self._loader
            )
            if inspect.isfunction(result):  # It makes an input_fn, as numpy_input_fn does.
                made = dataclasses.replace(self._plugin, function=result)
                result = made.call(mode=self._mode, params=params, config=self._config)
        graph.seed = seed
        return result
