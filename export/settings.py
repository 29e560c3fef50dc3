"""The flags and keywords of the commands. The trainer shares `PublishSettings`."""

import dataclasses
import os
from collections.abc import Mapping, Sequence
from typing import Any

from estimator_base.cli.settings import (
    Settings,
    Tag,
    data_items,
    setting,
    switch,
    text,
    texts,
    whole_number,
)


@dataclasses.dataclass(frozen=True)
class ModelSettings(Settings):
    """The SavedModel that a command works on."""

    path: str | os.PathLike[str] = setting(
        dataclasses.MISSING, text, "Model", "A SavedModel, or its parent for the newest.", "PATH"
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class RowSettings(Settings):
    """The rows that a command reads."""

    data: Any = setting((), data_items, "Data", "Files, folders or globs of rows.", "PATHS")
    columns: str | Sequence[str] = setting(
        (), texts, "Data", "The names of the columns of a file that has no header.", "A,B"
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class PublishSettings(Settings):
    """How a version is written and verified."""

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


def _tags_setting() -> Any:
    return setting(
        (), texts, "Model", "Which graph, if the model has several. Default: serve.", "A,B"
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class ShowSettings(ModelSettings):
    """The settings of `show`."""

    tags: str | Sequence[str] = _tags_setting()


@dataclasses.dataclass(frozen=True, kw_only=True)
class CheckSettings(ModelSettings):
    """The settings of `check`."""

    request: str | os.PathLike[str] | None = setting(
        None, text, "Model", "A REST request's JSON, to check against the model.", "FILE"
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class PredictSettings(RowSettings, ModelSettings):
    """The settings of `predict`."""

    tags: str | Sequence[str] = _tags_setting()
    signature: str = setting("serving_default", text, "Model", "The signature to call.", "NAME")
    input: str = setting("auto", text, "Data", "The reader, if the path does not tell.", "NAME")
    key: str | Sequence[str] = setting((), texts, "Data", "Columns to copy to the output.", "A,B")
    batch_size: int | None = setting(
        None, whole_number(1), "Data", "Rows a call. Default: by the size of a row.", "N"
    )
    output: str | os.PathLike[str] | None = setting(
        None, text, "Output", "The .csv, .jsonl or .parquet file to write.", "FILE"
    )
    overwrite: bool = setting(False, switch, "Output", "Replace that file if it exists.")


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
    """The settings of `convert`."""

    source: str | os.PathLike[str] = setting(
        dataclasses.MISSING,
        text,
        "Model",
        "A checkpoint, frozen GraphDef, session bundle, Keras file or SavedModel.",
        "SOURCE",
    )
    _: dataclasses.KW_ONLY
    tags: str | Sequence[str] = _tags_setting()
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


_port = whole_number(0, 65535)


@dataclasses.dataclass(frozen=True, kw_only=True)
class ServeSettings(ModelSettings):
    """The settings of `serve`."""

    model_name: str = setting("default", text, "Server", "The name that clients ask for.", "NAME")
    rest_api_port: int = setting(8501, _port, "Server", "The REST port; 0 picks a free one.", "N")
    port: int = setting(8500, _port, "Server", "The gRPC port; 0 picks a free one.", "N")
    host: str = setting("127.0.0.1", text, "Server", "The address to listen at.", "ADDRESS")
    tags: str | Sequence[str] = _tags_setting()
