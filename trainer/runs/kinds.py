"""A `--model_dir` is a run's, a search's or a job's. Each verb keeps out of the others'."""

from pathlib import Path
from typing import NamedTuple

from estimator_base.errors import ConfigError


class Kind(NamedTuple):
    name: str
    verb: str
    # The file that marks such a folder, and what else its verb would take for its own.
    record: str
    contents: tuple[str, ...]


RUN = Kind("run", "run", "run.json", ())
SEARCH = Kind("search", "tune", "search.json", ("trials", "checkpoint"))
JOB = Kind(
    "retraining job", "retrain", "job.json", ("runs", "promotions", "history.jsonl", "checkpoint")
)


def check_is_for(kind: Kind, folder: Path) -> None:
    """Otherwise a plain run could publish past a job's gate, or over a search's best trial."""
    if (folder / kind.record).exists():
        return
    for other in (SEARCH, JOB, RUN):
        if (folder / other.record).exists():
            within = f" name a run in {folder / other.contents[0]}," if kind is RUN else ""
            raise ConfigError(
                f"{folder} is a {other.name}'s folder, and no {kind.name}'s. Use the verb "
                f"{other.verb},{within} or give --model_dir a new one."
            )
    for name in (name for name in kind.contents if (folder / name).exists()):
        raise ConfigError(
            f"{folder} holds {name}, and is no {kind.name}'s folder. Give --model_dir a new one."
        )
