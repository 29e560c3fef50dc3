"""The verb `convert`."""

import dataclasses
import os
import textwrap
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from estimator_base.cli.settings import CommandResult, setting, takes_keywords_of, text, texts
from estimator_base.errors import ConfigError
from estimator_base.storage.folder import open_storage
from estimator_base.tf_logging import tensorflow_logging
from export.store import ExportStore
from export.verbs.settings import PublishSettings, RowSettings, source_tags

if TYPE_CHECKING:
    from export.graphs.signatures import Signature


def _tensors(value: Any) -> dict[str, str]:
    """A tensor given without a key gets the last part of its name."""
    if isinstance(value, Mapping):
        return {text(key): text(name) for key, name in value.items()}
    pairs = [item.rpartition("=") for item in texts(value)]
    named = {key or name.partition(":")[0].rpartition("/")[2]: name for key, _, name in pairs}
    if len(named) < len(pairs) or not all(named.values()):
        raise ValueError("pairs such as image=input:0, each with its own key")
    return named


@dataclasses.dataclass(frozen=True)
class ConvertSettings(RowSettings, PublishSettings):
    source: str | os.PathLike[str] = setting(
        dataclasses.MISSING,
        text,
        "Model",
        "A checkpoint, frozen GraphDef, session bundle, Keras file or SavedModel.",
        "SOURCE",
    )
    _: dataclasses.KW_ONLY
    tags: Any = source_tags()
    feeds: str | Mapping[str, str] | None = setting(
        None, _tensors, "Model", "The inputs of serving_default.", "KEY=T:0,..."
    )
    fetches: str | Mapping[str, str] | None = setting(
        None, _tensors, "Model", "Its outputs.", "KEY=T:0,..."
    )
    signature: str | None = setting(
        None, text, "Model", "The source's signature to make serving_default.", "NAME"
    )
    output: str | os.PathLike[str] | None = setting(
        None, text, "Export", "The export folder to publish a version in.", "DIR"
    )


@dataclasses.dataclass(frozen=True)
class Converted(CommandResult):
    saved_model: str
    signature: "Signature"

    def __str__(self) -> str:
        return f"{self.saved_model}\n{textwrap.indent(str(self.signature), '  ')}"


@takes_keywords_of(ConvertSettings)
def convert(settings: ConvertSettings) -> Converted:
    """Make a verified, versioned SavedModel of an older or foreign saved graph."""
    if not settings.output:
        raise ConfigError("Name the export folder with --output=DIR.")
    store = ExportStore(open_storage(settings.output, "output"))
    with tensorflow_logging(settings.verbosity):
        from export.reuse.converter import convert_source

        version, signature = convert_source(settings, store)
    return Converted(str(version), signature)
