"""Runs a program made of verbs: parses flags, calls the verb's function, prints its outcome."""

import dataclasses
import inspect
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from absl import flags

from estimator_base.cli.help import program_help, verb_help
from estimator_base.cli.settings import switch
from estimator_base.collector import exit_quickly
from estimator_base.errors import ConfigError, EstimatorTrainerError, TryAgainLater, suggest
from estimator_base.stopping import stoppable

# A function made by `takes_keywords_of`.
Verb = Callable[..., Any]
# How the metavar ends of a last positional setting that takes a list, as in "DIR [DIR ...]".
_AND_MORE = " ...]"


@dataclasses.dataclass(frozen=True)
class Program:
    name: str
    summary: str
    verbs: Mapping[str, Verb]
    default_verb: str | None = None
    # Verbs that take their arguments unparsed, and return an exit code.
    raw_verbs: Mapping[str, Callable[[Sequence[str]], int]] = dataclasses.field(
        default_factory=dict
    )

    def main(self, arguments: Sequence[str] | None = None) -> int:
        """Returns the exit code."""
        exit_quickly()
        if arguments is None:  # The command line is ours, so a plugin's flags keep their defaults.
            flags.FLAGS.mark_as_parsed()
        try:
            with stoppable():
                return self._dispatch(list(sys.argv[1:] if arguments is None else arguments))
        except EstimatorTrainerError as error:
            return error.report()
        except KeyboardInterrupt:
            print("error: Interrupted.", file=sys.stderr)
            return TryAgainLater.exit_code

    def _dispatch(self, arguments: list[str]) -> int:
        named = arguments.pop(0) if arguments and not arguments[0].startswith("-") else None
        name = named or self.default_verb
        if named and named in self.raw_verbs:
            return self.raw_verbs[named](arguments)
        if named and named not in self.verbs:
            hint = suggest(named, [*self.verbs, *self.raw_verbs])
            raise ConfigError(f"Unknown verb {named!r}. {hint}")
        if {"--help", "-help", "-h"} & set(arguments) or not (named or arguments):
            print(self._help(named))
            return 0
        if name is None:
            raise ConfigError(f"Name a verb first: {', '.join(self.verbs)}.")
        keywords = _parse_flags(self.verbs[name], arguments, f"{self.name} {name}")
        outcome = self.verbs[name](**keywords)
        if not keywords.get("json"):
            print(outcome)
        return getattr(outcome, "exit_code", 0)

    def _help(self, named: str | None) -> str:
        pages = []
        if not named:
            verbs = {**self.verbs, **self.raw_verbs}
            summaries = {name: _summary(verb) for name, verb in verbs.items()}
            pages.append(program_help(self.name, self.summary, summaries, self.default_verb))
        if name := named or self.default_verb:
            verb = self.verbs[name]
            pages.append(verb_help(f"{self.name} {name}", _summary(verb), *_split_fields(verb)))
        return "\n\n".join(pages)


def _summary(verb: Verb) -> str:
    return (inspect.getdoc(verb) or "").partition("\n")[0]


def _split_fields(verb: Verb) -> tuple[list[dataclasses.Field[Any]], list[dataclasses.Field[Any]]]:
    """Returns the fields given by position, and those given as flags."""
    fields = vars(verb)["fields"]
    return [f for f in fields if not f.kw_only], [f for f in fields if f.kw_only]


def _parse_flags(verb: Verb, arguments: list[str], command: str) -> dict[str, Any]:
    positional, named = _split_fields(verb)
    # Not the global FLAGS, where users' modules define flags such as model_dir.
    values = flags.FlagValues()
    for field in named:
        define = flags.DEFINE_bool if field.metadata["convert"] is switch else flags.DEFINE_string
        define(field.name, None, field.metadata["help"], flag_values=values)
    try:
        words = values([command, *arguments])[1:]
    except flags.UnrecognizedFlagError as error:
        hint = suggest(f"--{error.flagname}", (f"--{field.name}" for field in named))
        raise ConfigError(f"Unknown flag --{error.flagname}. {hint}") from None
    except (flags.Error, UnicodeError) as error:
        raise ConfigError(f"{error}. See `{command} --help`.") from None
    if len(words) < len(positional):
        missing = positional[len(words)].metadata["metavar"].split()[0]
        raise ConfigError(f"{missing} is missing. See `{command} --help`.")
    if positional and positional[-1].metadata["metavar"].endswith(_AND_MORE):
        words[len(positional) - 1 :] = [words[len(positional) - 1 :]]
    if len(words) > len(positional):
        raise ConfigError(
            f"Unexpected argument {words[len(positional)]!r}. Put the verb first, write flags as "
            "--name=value, and put quotes around a value that has spaces or a *."
        )
    given = {name: values[name].value for name in values if values[name].present}
    return given | {field.name: word for field, word in zip(positional, words, strict=True)}
