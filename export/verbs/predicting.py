"""The verb `predict`."""

import dataclasses
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from estimator_base.cli.settings import (
    CommandResult,
    setting,
    switch,
    takes_keywords_of,
    text,
    texts,
    whole_number,
)
from estimator_base.errors import ConfigError
from estimator_base.storage.data_files import list_files
from estimator_base.storage.folder import Storage, absolute_path
from estimator_base.tf_logging import tensorflow_logging
from export.store import SavedModelDir, find_saved_model
from export.verbs.settings import ModelSettings, RowSettings, source_tags

_FORMATS = (".csv", ".jsonl", ".parquet")


@dataclasses.dataclass(frozen=True, kw_only=True)
class PredictSettings(RowSettings, ModelSettings):
    tags: Any = source_tags()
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


@dataclasses.dataclass(frozen=True)
class Predicted(CommandResult):
    output: str
    rows: int
    notes: list[str]

    def __str__(self) -> str:
        return "\n".join(
            [f"Wrote {self.rows:,} rows to {self.output}.", *(f"Note: {n}" for n in self.notes)]
        )


@takes_keywords_of(PredictSettings)
def predict(settings: PredictSettings) -> Predicted:
    """Write a SavedModel's predictions for each row of a file, in their order."""
    folder = find_saved_model(settings.path).path
    output = _checked_output(settings, folder)
    with tensorflow_logging(settings.verbosity):
        from export.batch.prediction import predict_once, predict_rows
        from export.batch.row_inputs import RowInputs
        from export.predictor import Predictor
        from export.sources.source import Source
        from input_fns.readers.base import ReadOptions
        from input_fns.readers.registry import read_all

        source, options = (
            Source.of_saved_model(folder, settings.tags),
            ReadOptions(settings.columns),
        )
        with Predictor(source) as predictor:
            signature = predictor.signature(settings.signature)
            if not signature.inputs:
                count = predict_once(predictor, settings.signature, output)
                return Predicted(str(output), count, [])
            if not settings.data:
                raise ConfigError("Name the rows to predict for with --data=PATH.")
            inputs = RowInputs(
                source.graph.graph_def, signature, SavedModelDir(Storage(folder)).spec
            )
            keys = list(settings.key)
            chunks = read_all(settings.data, options, settings.input, inputs.column_names + keys)
            count = predict_rows(
                predictor,
                settings.signature,
                inputs,
                chunks,
                output,
                keys=keys,
                batch_size=settings.batch_size,
            )
    return Predicted(str(output), count, options.notes)


def _checked_output(settings: PredictSettings, model: Path) -> Path:
    output = absolute_path(settings.output or "")
    if output.suffix.lower() not in _FORMATS:
        raise ConfigError(f"Give --output a file that ends in {', '.join(_FORMATS)}.")
    if output.resolve().is_relative_to(model.resolve()):
        raise ConfigError(
            f"{output} is inside the model, which must not change. Use another --output."
        )
    if output.exists():
        data = list_files(item for item in settings.data if isinstance(item, str))
        if any(output.samefile(file) for file in data):
            raise ConfigError(f"{output} is among the --data. Use another --output.")
        if not settings.overwrite:
            raise ConfigError(f"{output} exists. Use another --output, or --overwrite.")
    return output
