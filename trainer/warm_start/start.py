"""Decides what a new run takes from its source, reports it, and loads it."""

import copy
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from estimator_base.errors import EstimatorTrainerError, listing
from export.loaders.checkpoints import averaged_variables
from input_fns import Spec
from trainer.model import Model
from trainer.warm_start.carrying import Carried, Misfit, carry
from trainer.warm_start.layout import Layout
from trainer.warm_start.lookups import Lookups
from trainer.warm_start.operands import saved_name
from trainer.warm_start.rescaling import (
    label_is_restandardised,
    rescale_inputs,
    rescale_label,
    restandardised,
)
from trainer.warm_start.source import NothingToLoad, Source
from trainer.warm_start.tracing import Traced, trace

_MOST_NAMES = 20


class WarmStart:
    """Making one reads all that it needs from the source.

    The model is built once for the source's spec and once for the run's, and the two graphs tell
    what each weight stood for and now stands for.
    """

    def __init__(
        self,
        source: Source,
        spec: Spec,
        model_for: Callable[[Spec], Model],
        config: tf.estimator.RunConfig,
    ) -> None:
        self._source = source
        self._carried: dict[str, Carried] = {}
        self._left_out: dict[str, list[str]] = defaultdict(list)
        new = trace(model_for(spec), spec, config)
        try:
            old = trace(model_for(source.spec), source.spec, config).layouts if source.spec else {}
        except EstimatorTrainerError:  # The model needs something that the source's data lacked.
            old = {}
        self._carry_all(new, old)
        if not self._carried:
            raise NothingToLoad(
                f"--warm_start: no weights of {source.path} fit this model. {self._omissions()} "
                "Use the model and params that they were trained with, or leave the flag out."
            )
        self._rescaled: list[str] = []
        self._not_rescaled: list[str] = []
        if source.spec:
            for_inputs = rescale_inputs(self._carried, old, new.layouts)
            for_label = rescale_label(self._carried, new.layouts, source.spec, spec)
            self._rescaled = list(dict.fromkeys(for_inputs + for_label))
            kinds = ("image",) if for_inputs else ("image", "number", "date")
            self._not_rescaled = restandardised(source.spec, spec, *kinds)
            if label_is_restandardised(source.spec, spec) and not for_label:
                self._not_rescaled.append("the label")

    def report(self) -> str:
        moved = {name: each.moves for name, each in self._carried.items() if each.moves}
        whole = [name for name in self._carried if name not in moved]
        lists = {
            "Loaded whole": whole,
            "Followed their tokens": [f"{name} ({'; '.join(m)})" for name, m in moved.items()],
            "Rescaled to the new means and deviations": self._rescaled,
            "No weights were rescaled for the new mean and deviation of": self._not_rescaled,
        }
        sentences = [f"Warm start from {self._source.path}."]
        if not self._source.spec:
            sentences.append(
                "It has no spec, so variables are matched by name and shape, and its columns and "
                "classes are taken to be in this run's order."
            )
        sentences += [f"{k}: {listing(names, _MOST_NAMES)}." for k, names in lists.items() if names]
        return " ".join([*sentences, self._omissions()]).strip()

    def load(self, session: tf.compat.v1.Session) -> None:
        """Overwrites the first values of a training graph, which may already be final."""
        variables = session.graph.get_collection(tf.compat.v1.GraphKeys.GLOBAL_VARIABLES)
        # Under a strategy a variable has a copy on each device.
        copies = {saved_name(each): getattr(each, "values", [each]) for each in variables}
        by_name = {name: first for name, (first, *_) in copies.items()}
        averages = averaged_variables(by_name)
        for name, carried in self._carried.items():
            if name not in by_name:
                continue
            values = carried.values
            if carried.is_new.any():
                values = np.where(carried.is_new, session.run(by_name[name]), values)
            # A moving average would otherwise start from the random values.
            own = (a for a, owner in averages.items() if owner == name and a not in self._carried)
            for each in (name, *own):
                for initializer in (local.initializer for local in copies[each]):
                    session.run(initializer, {initializer.inputs[1]: values})

    def _carry_all(self, new: Traced, old: dict[str, Layout]) -> None:
        saved = self._source.read(list(new.layouts))
        lookups = Lookups(new.graph.as_graph_def())
        indexed = [name for name in saved if lookups.is_indexing(name)]
        old_lookups = Lookups.of_source(self._source) if indexed else lookups
        for name, layout in new.layouts.items():
            try:
                if name not in saved:
                    raise Misfit("not in the source")
                values = np.asarray(saved[name])
                dtype = new.variables[name].dtype.base_dtype
                if tf.as_dtype(values.dtype) != dtype:
                    raise Misfit(f"it is {values.dtype} there and {dtype.name} here")
                before = old.get(name) or self._assumed_layout(values, layout)
                if name in indexed:
                    if 0 not in before.axes:  # Only the source knows its own table's length.
                        before.shape = values.shape[:1] + before.shape[1:]
                    if not (old_lookups.describe(name, before) and lookups.describe(name, layout)):
                        raise Misfit("the tokens of its lookup table cannot be read")
                self._carried[name] = carry(values, before, layout)
            except Misfit as reason:
                self._left_out[str(reason)].append(name)

    def _assumed_layout(self, values: Any, now: Layout) -> Layout:
        if not self._source.spec:
            return copy.deepcopy(now)
        if now.axes or now.fixed:
            raise Misfit("this model cannot be built on the source's columns to compare them")
        return Layout(values.shape)

    def _omissions(self) -> str:
        parts = [f"{listing(names, _MOST_NAMES)} ({why})" for why, names in self._left_out.items()]
        return f"Not loaded: {'; '.join(parts)}." if parts else ""
