"""The registry of models."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

from estimator_base.plugins.registry import Function, Plugin, PluginRef, Registry

# A number of steps, or a function from the steps in one pass over the data to that number.
Steps: TypeAlias = int | Callable[[int], int]


@dataclasses.dataclass(frozen=True, kw_only=True)
class ModelPlugin(Plugin):
    is_factory: bool = False
    input: PluginRef | None = None
    train_steps: Steps | None = None


MODELS = Registry("model", ModelPlugin, built_ins="model_fns.built_in")


def register_model(
    name: str,
    *,
    input: PluginRef | None = None,
    params: Mapping[str, Any] | None = None,
    train_steps: Steps | None = None,
) -> Callable[[Function], Function]:
    """Registers a model_fn, which takes `features` and any of `labels`, `mode`, `params`, `config`.

    Args:
        name: What `--model` calls it.
        input: The input to use when `--input` names none.
        params: The names and defaults of its params, which also give their types. Without them
            it accepts any. A `batch_size` here is the default of `--batch_size`.
        train_steps: How long to train without `--train_steps` or `--epochs`: a number, or a
            function of the steps in one epoch.
    """
    return MODELS.decorator(name, input=input, params=params, train_steps=train_steps)


def register_estimator(
    name: str,
    *,
    input: PluginRef | None = None,
    params: Mapping[str, Any] | None = None,
    train_steps: Steps | None = None,
) -> Callable[[Function], Function]:
    """Registers a factory `(config, params) -> Estimator`, such as one for a canned Estimator.

    The arguments are those of `register_model`.
    """
    return MODELS.decorator(
        name, input=input, params=params, train_steps=train_steps, is_factory=True
    )
