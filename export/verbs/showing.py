"""The verb `show`."""

import dataclasses
import os
import textwrap
from typing import TYPE_CHECKING, Any

from estimator_base.cli.settings import Settings, setting, takes_keywords_of, text
from estimator_base.quiet import tensorflow_logging
from export.versions import find_saved_model

if TYPE_CHECKING:
    from export.graphs.signatures import Signature


@dataclasses.dataclass(frozen=True)
class ShowSettings(Settings):
    path: str | os.PathLike[str] = setting(
        dataclasses.MISSING, text, "Model", "A SavedModel, or its parent for the newest.", "PATH"
    )


@dataclasses.dataclass(frozen=True)
class Description:
    path: str
    tags: list[str]
    signatures: dict[str, "Signature"]

    def to_json(self) -> dict[str, Any]:
        return dataclasses.asdict(self)

    def __str__(self) -> str:
        sections = [
            f"{name} ({signature.method})\n{textwrap.indent(str(signature), '  ')}"
            for name, signature in self.signatures.items()
        ]
        return "\n\n".join([f"{self.path}\ntags: {', '.join(self.tags)}", *sections])


@takes_keywords_of(ShowSettings)
def show(settings: ShowSettings) -> Description:
    """List a SavedModel's signatures and tensor names, without running it."""
    folder = find_saved_model(settings.path)
    with tensorflow_logging(settings.verbosity):
        from export.graphs.saved_model_file import read_saved_model, serving_graph
        from export.graphs.signatures import signatures_of

        graph = serving_graph(read_saved_model(folder))
        return Description(str(folder), list(graph.meta_info_def.tags), signatures_of(graph))
