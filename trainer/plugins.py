"""The model, inputs and params that a config names."""

import contextlib
import dataclasses
import random
from collections.abc import Collection, Iterator
from typing import Any

import numpy as np

from estimator_base.errors import ConfigError, suggest
from estimator_base.fingerprints import code_fingerprint
from estimator_base.plugins.loader import as_tf1_if, load_plugins
from estimator_base.plugins.params import resolve_params
from estimator_base.plugins.registry import Origin, Plugin
from estimator_base.user_code import is_users_file
from export.registry import RECEIVERS
from input_fns.readers.registry import AUTO
from input_fns.registry import INPUTS, InputPlugin
from model_fns.registry import MODELS, ModelPlugin, Rule
from trainer.config import DEFAULT_BATCH_SIZE, Config

# Params that the trainer always sets. It sets the other data settings only where no param of the
# plugins' own has that name.
SUPPLIED_PARAMS = ("batch_size", "seed", "train_steps", "data", "eval_data", "spec")


@dataclasses.dataclass(frozen=True)
class Plugins:
    """What a run calls."""

    model: ModelPlugin
    input: InputPlugin
    # None when nothing can give evaluation data.
    eval_input: InputPlugin | None
    # The declared defaults, under what the user gave.
    params: dict[str, Any]
    batch_size: Rule

    @classmethod
    def from_config(cls, config: Config) -> "Plugins":
        load_plugins(config.plugin_sources, config.tf1)
        if config.model is None:
            raise ConfigError("Name a model with --model.", suggest("", MODELS.all()))
        with as_tf1_if(config.tf1):
            model = MODELS.find(config.model).for_run(config.tf1)
            input = INPUTS.find(config.input or model.input or AUTO).for_run(config.tf1)
            eval_input = input if input.takes("mode") else None
            if config.eval_input:
                eval_input = INPUTS.find(config.eval_input).for_run(config.tf1)

        given = dict(config.params or {})  # type: ignore[arg-type]
        if supplied := sorted(given.keys() & set(SUPPLIED_PARAMS)):
            problem = f"The trainer supplies the param {supplied[0]}."
            raise ConfigError(problem, "Set it with its own flag.")
        defaults: dict[str, Any] = {}
        for plugin in filter(None, (eval_input, input, model)):
            defaults |= plugin.params or {}
        usual_size = defaults.get("batch_size", DEFAULT_BATCH_SIZE)
        batch_size = config.batch_size or model.batch_size or usual_size
        defaults = {name: value for name, value in defaults.items() if name not in SUPPLIED_PARAMS}
        return cls(model, input, eval_input, resolve_params(given, defaults), batch_size)

    def check_param_names(self, read_by_inputs: Collection[str]) -> None:
        """Refuses a param that nothing would use.

        An input that declares no params accepts those it reads. If it accepted all, pairing it
        with a model would let every mistyped param of that model through.
        """
        if self.model.params is None:
            return
        plugins = filter(None, (self.model, self.input, self.eval_input))
        known = {name for plugin in plugins for name in plugin.params or ()} | set(read_by_inputs)
        known -= set(SUPPLIED_PARAMS)
        if unknown := sorted(self.params.keys() - known):
            problem = f"{self.model.name} has no param {unknown[0]!r}."
            raise ConfigError(problem, suggest(unknown[0], known))

    @property
    def receivers(self) -> list[Plugin]:
        return list(RECEIVERS.all().values())

    def code_fingerprint(self) -> str:
        return code_fingerprint(self.model.function, self.input.function)

    def origins(self) -> list[Origin]:
        plugins = filter(None, (self.model, self.input, self.eval_input, *self.receivers))
        return [plugin.origin for plugin in plugins]

    def sources(self) -> list[str]:
        """Returns the user's files that another process must load to have these plugins."""
        origins = [origin for origin in self.origins() if origin.module != "__main__"]
        # A module within a package is imported by name, for the sake of its relative imports.
        sources = [
            origin.module if "." in origin.module else origin.file
            for origin in origins
            if origin.file and is_users_file(origin.file)
        ]
        return list(dict.fromkeys(sources))


@contextlib.contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seeds Python's and NumPy's global generators, and gives the caller's state back after.

    `tf_random_seed` is not enough: Keras's and `v1.layers`' initialisers draw from Python's.
    """
    python_state, numpy_state = random.getstate(), np.random.get_state()
    random.seed(seed)
    np.random.seed(seed)
    try:
        yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)
