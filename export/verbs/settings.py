"""Settings that several verbs, and the trainer, share."""

import dataclasses
import os
from collections.abc import Sequence
from typing import Any

from estimator_base.cli.settings import Settings, Tag, data_items, setting, switch, text, texts


@dataclasses.dataclass(frozen=True)
class ModelSettings(Settings):
    path: str | os.PathLike[str] = setting(
        dataclasses.MISSING, text, "Model", "A SavedModel, or its parent for the newest.", "PATH"
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class RowSettings(Settings):
    data: Any = setting((), data_items, "Data", "Files, folders or globs of rows.", "PATHS")
    columns: str | Sequence[str] = setting(
        (), texts, "Data", "The names of the columns of a file that has no header.", "A,B"
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class PublishSettings(Settings):
    as_text: bool | None = setting(
        None, switch, "Export", "Write the graph as saved_model.pbtxt.", tags=Tag.EXPORT
    )
    freeze: bool | None = setting(
        None, switch, "Export", "Store the weights as constants in the graph.", tags=Tag.EXPORT
    )
    use_moving_averages: bool | None = setting(
        None,
        switch,
        "Export",
        "Serve each weight's ExponentialMovingAverage in its place.",
        tags=Tag.EXPORT,
    )
    random_outputs: str | Sequence[str] = setting(
        (),
        texts,
        "Export",
        "Outputs that are meant to be random, and so are not compared.",
        "A,B",
        Tag.EXPORT,
    )


def source_tags() -> Any:
    return setting(
        (), texts, "Model", "Which graph, if the model has several. Default: serve.", "A,B"
    )
