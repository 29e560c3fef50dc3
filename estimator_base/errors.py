"""The errors that users can fix, each with its exit code. Any other exception is our bug."""

import difflib
import importlib.util
import sys
from collections.abc import Iterable


class EstimatorTrainerError(Exception):
    """The base of every error whose message names a cause and a fix.

    Attributes:
        problem: What went wrong, and where.
        fix: What the user can do about it. The message is the two together.
        exit_code: What a command exits with.
    """

    exit_code = 1

    def __init__(self, problem: str = "", fix: str = "", *more: object) -> None:
        super().__init__(" ".join(str(part) for part in (problem, fix, *more) if part != ""))
        self.problem, self.fix = problem, fix

    def _render_traceback_(self) -> list[str]:
        """IPython shows this in place of our frames. The message has the user's own."""
        return f"{type(self).__name__}: {self}".splitlines()

    def report(self) -> int:
        """Prints the error as a command does, and returns the exit code."""
        print(f"error: {self}", file=sys.stderr)
        return self.exit_code


class ConfigError(EstimatorTrainerError):
    """A flag, keyword, param or folder cannot be used."""

    exit_code = 2


class DataError(EstimatorTrainerError):
    """An input failed, or its data cannot be used."""

    exit_code = 3


class ModelError(EstimatorTrainerError):
    """A model failed to build or to train."""

    exit_code = 4


class ExportError(EstimatorTrainerError):
    """A SavedModel could not be made, verified, loaded or called."""

    exit_code = 5


class TryAgainLater(EstimatorTrainerError):
    """The folder is in use, or the job was told to stop. The same call will go on from here."""

    exit_code = 75


def suggest(name: str, known: Iterable[str]) -> str:
    """Returns a sentence that offers the nearest known name, or else lists them."""
    choices = sorted(known)
    if nearest := difflib.get_close_matches(name, choices, n=1):
        return f"Did you mean {nearest[0]!r}?"
    return f"Choose from: {listing(choices, limit=40)}." if choices else "There are none."


def listing(items: Iterable[object], limit: int = 8) -> str:
    """Joins items with commas, and counts those past the limit."""
    texts = [str(item) for item in items]
    rest = f" and {len(texts) - limit:,} more" if len(texts) > limit else ""
    return ", ".join(texts[:limit]) + rest


def require_extra(extra: str, feature: str, *modules: str) -> None:
    """Refuses a feature unless the modules that its extra installs are there."""
    if not all(map(importlib.util.find_spec, modules)):
        problem = f"{feature} needs an extra:"
        raise ConfigError(problem, f"pip install 'estimator-trainer[{extra}]'.")
