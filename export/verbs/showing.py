"""The verb `show`."""

import dataclasses
import textwrap
from typing import TYPE_CHECKING, Any

from estimator_base.cli.settings import CommandResult, takes_keywords_of
from estimator_base.tf_logging import tensorflow_logging
from export.store import find_saved_model
from export.verbs.settings import ModelSettings, source_tags

if TYPE_CHECKING:
    from export.graphs.signatures import Signature


@dataclasses.dataclass(frozen=True)
class ShowSettings(ModelSettings):
    _: dataclasses.KW_ONLY
    tags: Any = source_tags()


@dataclasses.dataclass(frozen=True, kw_only=True)
class Description(CommandResult):
    path: str
    tensorflow_version: str
    # Of the graph described here, and of the model's others.
    tags: list[str]
    other_tags: list[list[str]]
    weights: str
    signatures: dict[str, "Signature"]
    python: str | None
    curl: str | None

    def __str__(self) -> str:
        others = "".join(f"; also --tags={','.join(tags)}" for tags in self.other_tags)
        head = f"{self.path}\ntags: {', '.join(self.tags)}{others}\nweights: {self.weights}"
        sections = [
            f"{name} ({signature.method})\n{textwrap.indent(str(signature), '  ')}"
            for name, signature in self.signatures.items()
        ] or ["It has no signatures. Add one with `python -m export convert`."]
        if self.python and self.curl:
            sections += [
                f"From Python:\n{self.python}",
                f"From TensorFlow Serving, as the model `model`:\n{self.curl}",
            ]
        return "\n\n".join([head, *sections])


@takes_keywords_of(ShowSettings)
def show(settings: ShowSettings) -> Description:
    """List a SavedModel's signatures and tensors, and how to call it. It runs nothing."""
    folder = find_saved_model(settings.path).path
    with tensorflow_logging(settings.verbosity):
        from export.describing import snippets, where_the_weights_are
        from export.graphs.saved_model_file import tag_sets_of
        from export.graphs.signatures import signatures_of
        from export.sources.source import Source

        tag_sets = list(map(list, tag_sets_of(folder)))
        source = Source.of_saved_model(folder, settings.tags or tag_sets[0])
        info = source.graph.meta_info_def
        python, curl = snippets(source, with_tags=len(tag_sets) > 1)
        return Description(
            path=str(folder),
            tensorflow_version=info.tensorflow_version,
            tags=list(info.tags),
            other_tags=[tags for tags in tag_sets if tags != list(info.tags)],
            weights=where_the_weights_are(source),
            signatures=signatures_of(source.graph),
            python=python,
            curl=curl,
        )
