import dataclasses
import json
from typing import Any

from estimator_base.cli.settings import CommandResult, takes_keywords_of
from estimator_base.display import format_table
from estimator_base.plugins.loader import load_plugins
from estimator_base.plugins.registry import Plugin
from estimator_base.tf_logging import tensorflow_logging
from trainer.config import PluginConfig
from trainer.runs.record import recordable


@dataclasses.dataclass(frozen=True)
class Catalogue(CommandResult):
    """For each kind of plugin, each name with its summary, origin and params."""

    kinds: dict[str, dict[str, dict[str, Any]]]

    def to_json(self) -> dict[str, Any]:
        return self.kinds

    def __str__(self) -> str:
        sections = []
        for kind, plugins in self.kinds.items():
            rows = []
            for name, plugin in plugins.items():
                rows.append((name, plugin["summary"] or f"From {plugin['origin']}."))
                if plugin.get("input"):
                    rows.append(("", f"input: {plugin['input']}"))
                if plugin["params"]:
                    rows.append(("", f"params: {_as_flag(plugin['params'])}"))
            if rows:
                sections.append(f"{kind.capitalize()}:\n{format_table(rows, indent='  ')}")
        return "\n\n".join(sections)


@takes_keywords_of(PluginConfig)
def list_plugins(config: PluginConfig) -> Catalogue:
    """Show the models, inputs and receivers, with their params and defaults."""
    with tensorflow_logging(config.verbosity):
        from export.registry import RECEIVERS
        from input_fns.registry import INPUTS
        from model_fns.registry import MODELS

        load_plugins(config.plugin_sources, config.tf1)
        kinds = {"models": MODELS, "inputs": INPUTS, "receivers": RECEIVERS}
        return Catalogue({kind: _entries(registry) for kind, registry in kinds.items()})


def _entries(registry: Any) -> dict[str, dict[str, Any]]:
    return {name: _entry(plugin) for name, plugin in registry.all().items()}


def _entry(plugin: Plugin) -> dict[str, Any]:
    params = None if plugin.params is None else recordable(dict(plugin.params))
    entry = {"summary": plugin.summary, "origin": str(plugin.origin), "params": params}
    if input := getattr(plugin, "input", None):
        entry["input"] = getattr(input, "__name__", str(input))
    return entry


def _as_flag(params: dict[str, Any]) -> str:
    def text(value: Any) -> str:
        return value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))

    return ",".join(f"{name}={text(value)}" for name, value in params.items())
