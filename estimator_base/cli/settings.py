"""Settings: frozen dataclasses whose fields carry their own help text and check."""

import contextlib
import dataclasses
import functools
import inspect
import json
import math
import numbers
import os
import sys
from collections.abc import Callable, Iterable
from typing import Any, ParamSpec, Protocol, TypeVar

from estimator_base.errors import ConfigError, suggest
from estimator_base.quiet import LEVELS

# Takes a flag's text or a Python value. Its ValueError completes "must be ...".
Converter = Callable[[Any], Any]


def setting(default: Any, convert: Converter, group: str, help: str, metavar: str = "") -> Any:
    """Declares a field of a `Settings` class."""
    metadata = {"convert": convert, "group": group, "help": help, "metavar": metavar}
    return dataclasses.field(default=default, metadata=metadata)


def whole_number(minimum: int, maximum: int = 2**63 - 1) -> Converter:
    def convert(value: Any) -> int:
        with contextlib.suppress(ValueError, OverflowError):
            if isinstance(value, str | numbers.Real) and not isinstance(value, bool):
                found = float(value)  # Allows 1e5.
                if found == int(found) and minimum <= found <= maximum:
                    return int(found)
        upper = f"to {maximum:,}" if maximum < 2**63 - 1 else "up"
        raise ValueError(f"a whole number from {minimum} {upper}")

    return convert


def number(minimum: float = -math.inf) -> Converter:
    def convert(value: Any) -> float:
        with contextlib.suppress(ValueError, TypeError):
            found = float(value)
            if not isinstance(value, bool) and math.isfinite(found) and found >= minimum:
                return found
        raise ValueError(f"a number from {minimum:g} up" if minimum > -math.inf else "a number")

    return convert


def one_of(*choices: str) -> Converter:
    def convert(value: Any) -> str:
        if value not in choices:
            raise ValueError(f"one of {', '.join(choices)}")
        return str(value)

    return convert


def switch(value: Any) -> bool:
    if not isinstance(value, bool):
        raise ValueError("True or False")
    return value


def text(value: Any) -> str:
    """Also takes a path."""
    if not isinstance(value, str | os.PathLike) or value == "":
        raise ValueError("text that is not empty")
    return str(os.fspath(value))


def texts(value: Any) -> tuple[str, ...]:
    """Takes a list, or one text with commas."""
    if isinstance(value, str):
        return tuple(item.strip() for item in value.split(",") if item.strip())
    return tuple(map(text, value if isinstance(value, Iterable) else [value]))


def _verbosity(value: Any) -> str:
    by_absl_number = {"1": "debug", "0": "info", "-1": "warning", "-2": "error"}
    name = by_absl_number.get(str(value), str(value).lower())
    if name not in LEVELS:
        raise ValueError(f"one of {', '.join(LEVELS)}")
    return name


@dataclasses.dataclass(frozen=True, kw_only=True)
class Settings:
    """What every verb takes. Making an instance converts and checks each field."""

    json: bool = setting(False, switch, "Output", "Print the result to stdout as one JSON object.")
    verbosity: str = setting(
        "error",
        _verbosity,
        "Output",
        "The lowest level of TensorFlow's own messages to show: debug, info, warning or error.",
        "LEVEL",
    )

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            value = getattr(self, field.name)
            try:
                value = field.default if value is None else field.metadata["convert"](value)
            except ValueError as expected:
                raise ConfigError(
                    f"--{field.name} must be {expected}; got {value!r:.200}."
                ) from None
            object.__setattr__(self, field.name, value)


class Outcome(Protocol):
    """What a verb returns. Its `str` is what the command line prints."""

    def to_json(self) -> dict[str, Any]: ...


Keywords = ParamSpec("Keywords")
AnySettings = TypeVar("AnySettings", bound=Settings)
AnyOutcome = TypeVar("AnyOutcome", bound=Outcome)


def takes_keywords_of(
    settings_class: Callable[Keywords, AnySettings],
) -> Callable[[Callable[[AnySettings], AnyOutcome]], Callable[Keywords, AnyOutcome]]:
    """Turns a function of one settings object into a function of that class's keywords."""
    signature = inspect.signature(settings_class)
    fields = dataclasses.fields(settings_class)  # type: ignore[arg-type]

    def decorate(work: Callable[[AnySettings], AnyOutcome]) -> Callable[Keywords, AnyOutcome]:
        @functools.wraps(work)
        def call(*args: Keywords.args, **keywords: Keywords.kwargs) -> AnyOutcome:
            for name in keywords.keys() - signature.parameters.keys():
                raise ConfigError(f"Unknown keyword {name}. {suggest(name, signature.parameters)}")
            settings = settings_class(*args, **keywords)
            if not settings.json:
                return work(settings)
            with contextlib.redirect_stdout(sys.stderr):  # A plugin's prints would spoil the JSON.
                outcome = work(settings)
            print(json.dumps(outcome.to_json()))
            return outcome

        arguments = "".join(f"\n    {field.name}: {field.metadata['help']}" for field in fields)
        call.__doc__ = f"{inspect.getdoc(work)}\n\nArgs:{arguments}"
        returns = inspect.signature(work).return_annotation
        vars(call).update(__signature__=signature.replace(return_annotation=returns), fields=fields)
        return call

    return decorate
