"""The verb `check`."""

import dataclasses
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from estimator_base.cli.settings import CommandResult, setting, takes_keywords_of, text
from estimator_base.errors import ConfigError, ExportError
from estimator_base.tf_logging import tensorflow_logging
from export.store import find_saved_model
from export.verbs.settings import ModelSettings

if TYPE_CHECKING:
    from export.serving_rules.findings import Finding


@dataclasses.dataclass(frozen=True)
class CheckSettings(ModelSettings):
    _: dataclasses.KW_ONLY
    request: str | os.PathLike[str] | None = setting(
        None, text, "Model", "A REST request's JSON, to check against the model.", "FILE"
    )


@dataclasses.dataclass(frozen=True)
class Verdict(CommandResult):
    path: str
    findings: list["Finding"]

    @property
    def faults(self) -> list["Finding"]:
        return [finding for finding in self.findings if finding.is_fault]

    @property
    def exit_code(self) -> int:
        return ExportError.exit_code if self.faults else 0

    def to_json(self) -> dict[str, Any]:
        return dataclasses.asdict(self) | {"ok": not self.faults}

    def __str__(self) -> str:
        lines = [
            f"{'fault' if each.is_fault else 'warning'}: {each.problem}\n  fix: {each.fix}"
            for each in self.findings
        ]
        count = "1 fault" if len(self.faults) == 1 else f"{len(self.faults) or 'no'} faults"
        return "\n".join([*lines, f"{self.path}: {count} found."])


@takes_keywords_of(CheckSettings)
def check(settings: CheckSettings) -> Verdict:
    """Say whether TensorFlow Serving will load and run a SavedModel, and how to mend it."""
    folder = find_saved_model(settings.path).path
    with tensorflow_logging(settings.verbosity):
        from export.serving_rules.findings import find_all
        from export.serving_rules.refusals import LARGEST_REQUEST

        request = None
        if settings.request:
            try:
                with Path(settings.request).open("rb") as file:
                    request = file.read(LARGEST_REQUEST + 1)
            except OSError as error:
                raise ConfigError(
                    f"Cannot read --request={settings.request}: {error.strerror}."
                ) from None
        return Verdict(str(folder), list(find_all(folder, request)))
