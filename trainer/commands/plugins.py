"""The commands `list` and `new`."""

import dataclasses
import importlib.util
import json
import re
import string
from pathlib import Path
from typing import Any

from estimator_base.cli.settings import CommandResult, FlagGroup, Settings, takes_keywords_of
from estimator_base.display import format_table
from estimator_base.errors import ConfigError
from estimator_base.plugins.loader import load_plugins
from estimator_base.plugins.registry import Plugin
from estimator_base.tf_logging import tensorflow_logging
from export.registry import RECEIVERS
from input_fns.registry import INPUTS
from trainer.config import PluginConfig
from trainer.run_dir.metadata import recordable

_TEMPLATE = Path(__file__).with_name("new_model.py.txt")
_model = FlagGroup("Model")


@dataclasses.dataclass(frozen=True)
class ListResult(CommandResult):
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
def list_plugins(config: PluginConfig) -> ListResult:
    """Show the models, inputs and receivers, with their params and defaults."""
    with tensorflow_logging(config.verbosity):
        from model_fns.registry import MODELS

        load_plugins(config.plugin_sources, config.tf1)
        kinds: dict[str, Any] = {"models": MODELS, "inputs": INPUTS, "receivers": RECEIVERS}
        found = {kind: registry.all().values() for kind, registry in kinds.items()}
        return ListResult({kind: {p.name: _entry(p) for p in found[kind]} for kind in found})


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


@dataclasses.dataclass(frozen=True)
class NewSettings(Settings):
    name: str = _model.string(
        "NAME", "The model's name, and its file's.", default=dataclasses.MISSING
    )


@dataclasses.dataclass(frozen=True)
class NewResult(CommandResult):
    """The new file, and the command that trains its model."""

    path: str
    command: str

    def __str__(self) -> str:
        return f"Wrote {Path(self.path).name}. Train it with:\n  {self.command}"


@takes_keywords_of(NewSettings)
def new_plugin(settings: NewSettings) -> NewResult:
    """Write NAME.py, a small model of your own that runs as it is."""
    name = settings.name.removesuffix(".py")
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", name):
        raise ConfigError(f"A name has letters, digits and _, such as my_model; got {name!r}.")
    path = Path(f"{name}.py").absolute()
    command = f"python -m trainer --plugins={name}.py --model={name}"
    if not path.exists():
        _check_is_free(name, settings.verbosity)
    try:
        with path.open("x", encoding="utf-8") as file:
            template = string.Template(_TEMPLATE.read_text("utf-8"))
            file.write(template.substitute(name=name, command=command))
    except OSError as error:
        problem = f"Cannot write {path}: {error.strerror}."
        raise ConfigError(problem, "Use another name or folder.") from None
    return NewResult(str(path), command)


def _check_is_free(name: str, verbosity: str) -> None:
    if (found := importlib.util.find_spec(name)) and found.origin:
        problem = f"{name}.py would hide the module {name} from Python."
        raise ConfigError(problem, "Use another name.")
    with tensorflow_logging(verbosity):
        from model_fns.registry import MODELS

        if name in MODELS.all():
            raise ConfigError(f"There already is a model {name}.", "Use another name.")
