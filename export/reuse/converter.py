"""Reads a source, converts it, verifies the result, and only then publishes."""

import dataclasses
import functools
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from estimator_base.errors import ConfigError, ExportError
from estimator_base.storage.folder import Storage
from export.finishing import finish_files, staging_folder
from export.graphs.nodes import by_name, op_types
from export.graphs.saved_model_file import SERVE
from export.graphs.signatures import DEFAULT_SIGNATURE, Signature, Tensor
from export.made_up import made_up_inputs
from export.predictor import load_predictor
from export.reuse.conversion import write_converted
from export.reuse.verification import verify_converted
from export.reuse.wanted import wanted_signatures, with_any_batch_size
from export.serving_rules.warm_up import write_warm_up
from export.sources.checkpoint_files import with_moving_averages
from export.sources.finding import load_graph
from export.sources.source import Source
from export.store import ExportStore, SavedModelDir, Version
from export.verbs.converting import ConvertSettings

_ROWS_TO_COMPARE = 3


def convert_source(settings: ConvertSettings, store: ExportStore) -> tuple[Version, Signature]:
    source = load_graph(settings.source, settings.tags)
    if store.storage.path.resolve().is_relative_to(source.path.resolve()):
        raise ConfigError(
            f"{store} is inside the source, which must not change. Use another --output."
        )
    feeds, fetches = dict(settings.feeds or {}), dict(settings.fetches or {})  # type: ignore[arg-type]
    signatures = wanted_signatures(source, feeds, fetches, settings.signature)
    source_dir = SavedModelDir(Storage(source.path))
    spec = source_dir.spec

    def made_up(signature: Signature) -> dict[str, Any]:
        return made_up_inputs(
            source.graph.graph_def, signature, spec, rows=_ROWS_TO_COMPARE, varied=True
        )

    def make_inputs(signature: Signature) -> list[dict[str, Any]]:
        if settings.data:
            return [_real_inputs(source, signature, settings)]
        # An input of unknown rank may be a list, one value or a column.
        shapes = (None, (), (None, 1))
        return [made_up(signature.map(functools.partial(_shaped, shape))) for shape in shapes]

    def converted(wanted: dict[str, Signature], folder: Path) -> Signature:
        write_converted(source, wanted, folder, SERVE)
        finish_files(folder, as_text=bool(settings.as_text), freeze=bool(settings.freeze))
        with load_predictor(folder) as predictor:
            verify_converted(source, wanted, predictor, make_inputs, settings.random_outputs)
            if not _changes_as_it_runs(source, wanted.values()):
                requests = {name: made_up(each) for name, each in wanted.items()}
                write_warm_up(folder, predictor, requests)
            return predictor.signature()

    with staging_folder(store) as staging:
        if settings.use_moving_averages:
            source.weights = with_moving_averages(source.weights, str(staging / "averages"))
        folder, result = staging.path / "model", None
        default = signatures[DEFAULT_SIGNATURE]
        if feeds and (freed := with_any_batch_size(default)) != default:
            try:
                result = converted(signatures | {DEFAULT_SIGNATURE: freed}, folder)
            except ExportError:  # The graph may need its batch size after all.
                staging.delete("model")
        result = result or converted(signatures, folder)
        staged = SavedModelDir(Storage(folder))
        if source_dir.manifest and not (feeds or fetches):
            staged.write_manifest(source_dir.manifest)
        return store.publish(staged), result


def _shaped(shape: tuple[int | None, ...] | None, tensor: Tensor) -> Tensor:
    return dataclasses.replace(tensor, shape=shape) if tensor.shape is None else tensor


def _changes_as_it_runs(source: Source, signatures: Iterable[Signature]) -> bool:
    """Warming such a model up would change its answers."""
    graph_def, nodes = source.graph.graph_def, by_name(source.graph.graph_def)
    types = op_types(graph_def, set().union(*(each.ops_behind(nodes) for each in signatures)))
    return any("Assign" in each or "Insert" in each for each in types)


def _real_inputs(source: Source, signature: Signature, settings: ConvertSettings) -> dict[str, Any]:
    from export.batch.row_inputs import RowInputs
    from input_fns.readers.base import ReadOptions
    from input_fns.readers.registry import read_all

    inputs = RowInputs(source.graph.graph_def, signature, None)
    rows = next(
        read_all(settings.data, ReadOptions(settings.columns), known_names=inputs.column_names)
    )
    count = inputs.fixed_batch_size or _ROWS_TO_COMPARE
    arrays = inputs.arrays(rows.take(np.arange(len(rows)) < count), [])
    return {
        key: values[0] if signature.inputs[key].shape == () else values
        for key, values in arrays.items()
    }
