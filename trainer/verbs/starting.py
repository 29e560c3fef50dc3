"""The verb `new`."""

import dataclasses
import importlib.util
import re
import string
from pathlib import Path

from estimator_base.cli.settings import CommandResult, Settings, setting, takes_keywords_of, text
from estimator_base.errors import ConfigError
from estimator_base.tf_logging import tensorflow_logging

_TEMPLATE = Path(__file__).with_name("new_model.py.txt")


@dataclasses.dataclass(frozen=True)
class NewSettings(Settings):
    name: str = setting(
        dataclasses.MISSING, text, "Model", "The model's name, and its file's.", "NAME"
    )


@dataclasses.dataclass(frozen=True)
class Written(CommandResult):
    path: str
    command: str

    def __str__(self) -> str:
        return f"Wrote {Path(self.path).name}. Train it with:\n  {self.command}"


@takes_keywords_of(NewSettings)
def new_plugin(settings: NewSettings) -> Written:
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
        raise ConfigError(
            f"Cannot write {path}: {error.strerror}. Use another name or folder."
        ) from None
    return Written(str(path), command)


def _check_is_free(name: str, verbosity: str) -> None:
    if (found := importlib.util.find_spec(name)) and found.origin:
        raise ConfigError(f"{name}.py would hide the module {name} from Python. Use another name.")
    with tensorflow_logging(verbosity):
        from model_fns.registry import MODELS

        if name in MODELS.all():
            raise ConfigError(f"There already is a model {name}. Use another name.")
