"""The pages that `--help` prints."""

import dataclasses
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

from estimator_base.display import format_table

_WIDTH = 96
_HELP_COLUMN = 28
_FLAGFILE = ("--flagfile=FILE", "Read more flags from a file, one a line.")


def program_help(name: str, summary: str, commands: Mapping[str, str], default: str | None) -> str:
    usage = f"usage: {name} {'[VERB]' if default else 'VERB'} [--flag=value ...]"
    hint = f"The default verb is {default}. " if default else ""
    listed = format_table(commands.items(), indent="  ")
    return f"{usage}\n\n{summary}\n\nVerbs:\n{listed}\n\n{hint}See also `{name} VERB --help`."


def command_help(
    command: str,
    summary: str,
    positional: Sequence[dataclasses.Field[Any]],
    flags: Sequence[dataclasses.Field[Any]],
) -> str:
    words = [field.metadata["metavar"] for field in positional]
    groups: dict[str, list[str]] = {}
    for field in (*positional, *flags):
        groups.setdefault(field.metadata["group"], []).append(_entry(*_describe(field)))
    groups["Output"] = groups.pop("Output")  # Declared first, and of the least interest.
    groups["More"] = [_entry(*_FLAGFILE)]
    sections = [f"{title}:\n" + "\n".join(entries) for title, entries in groups.items()]
    usage = " ".join(["usage:", command, *words, "[--flag=value ...]"])
    return "\n\n".join([usage, summary, *sections])


def _describe(field: dataclasses.Field[Any]) -> tuple[str, str]:
    metavar, help = field.metadata["metavar"], field.metadata["help"]
    if not field.kw_only:
        return metavar, help
    if metavar and field.default not in (None, ()):
        help += f" Default: {field.default}."
    return f"--{field.name}={metavar}".removesuffix("="), help


def _entry(name: str, help: str) -> str:
    first = f"  {name}  ".ljust(_HELP_COLUMN)
    return textwrap.fill(help, _WIDTH, initial_indent=first, subsequent_indent=" " * _HELP_COLUMN)
