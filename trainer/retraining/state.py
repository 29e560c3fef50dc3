"""`job.json`: the little that a call must know of earlier ones, so that it reads no history."""

import dataclasses
from pathlib import Path
from typing import Any, Self

from estimator_base.errors import ConfigError
from estimator_base.files import read_versioned_json, write_versioned_json
from trainer.runs.kinds import JOB

FORMAT_VERSION = 1
FILE_NAME = JOB.record


@dataclasses.dataclass(kw_only=True)
class Attempt:
    """What a run is made from. A value that cannot be known is None."""

    settings: str
    # What the run is given as --data and --eval_data.
    data: list[str]
    eval_data: list[str]
    # For each file in them, its stamp and its hash.
    files: dict[str, list[str]] | None
    # The number of the version that was served when it began.
    served: int | None
    run: int = 0
    # The hash of each of the user's source files, of the plugins' code, and of the rows.
    sources: dict[str, str] = dataclasses.field(default_factory=dict)
    code: str | None = None
    rows: str | None = None
    warm_start: str | None = None
    is_refresher: bool = False
    failures: int = 0
    decision: str | None = None
    is_tracked: bool = False

    @property
    def digests(self) -> list[str] | None:
        return None if self.files is None else [digest for _, digest in self.files.values()]

    @property
    def ingredients(self) -> set[str]:
        return {self.settings, str(self.code), *self.sources.values(), *(self.digests or ())}


@dataclasses.dataclass(kw_only=True)
class Promotion:
    run: int
    # Those of its manifest, by which the version and its copies are known.
    fingerprints: dict[str, str | None]
    # The number of the version that it replaces, and its own once it has one.
    after: int | None
    version: int | None = None
    metric: str | None
    debt: float
    had_eval_data: bool
    ingredients: list[str]
    # Those of the ingredients that the version before it did not have.
    causes: list[str]
    # The files among those, each with its stamp and hash.
    new_files: dict[str, list[str]]
    # Whether the user has let the job go on, after this version was rolled back.
    is_forgiven: bool = False


@dataclasses.dataclass(kw_only=True)
class State:
    calls: int = 0
    # The latest call's history entry, which the next call logs if a kill kept this one from it.
    entry: dict[str, Any] | None = None
    runs_made: int = 0
    # The runs whose folders may exist.
    runs: list[int] = dataclasses.field(default_factory=list)
    # The last attempt that reached a decision, and the one that is under way.
    last: Attempt | None = None
    pending: Attempt | None = None
    promotions: list[Promotion] = dataclasses.field(default_factory=list)
    # The history entries of runs that are still to be logged to MLflow.
    untracked: list[dict[str, Any]] = dataclasses.field(default_factory=list)
    # The hashes of files that the gate found corrupt.
    suspects: list[str] = dataclasses.field(default_factory=list)
    # The columns that hold rows out.
    split_by: list[str] = dataclasses.field(default_factory=list)

    def write(self, folder: Path) -> None:
        content = vars(self) | {
            "last": self.last and vars(self.last),
            "pending": self.pending and vars(self.pending),
            "promotions": list(map(vars, self.promotions)),
        }
        write_versioned_json(folder / FILE_NAME, content, FORMAT_VERSION)

    @classmethod
    def read(cls, folder: Path) -> Self:
        def build(last: Any, pending: Any, promotions: Any, **others: Any) -> Any:
            return cls(
                last=last and Attempt(**last),
                pending=pending and Attempt(**pending),
                promotions=[Promotion(**each) for each in promotions],
                **others,
            )

        return read_versioned_json(folder / FILE_NAME, FORMAT_VERSION, ConfigError, build)
