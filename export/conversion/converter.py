"""The conversion of any saved graph to a verified version with `key:0` names."""

import dataclasses
import functools
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from estimator_base.errors import ConfigError, ExportError
from estimator_base.storage.folder import Storage
from export.conversion.signature_selection import select_signatures, with_any_batch_size
from export.conversion.subgraph import Subgraph
from export.conversion.verification import verify_converted
from export.graphs.meta_graph import SERVE
from export.graphs.names import UniqueNames
from export.graphs.nodes import add_node, ancestors, by_name, interpose, op_types, tensor_name
from export.graphs.private import MetaGraphDef
from export.graphs.signatures import DEFAULT_SIGNATURE, Signature, TensorInfo
from export.inputs.synthetic import synthetic_inputs
from export.loaders.checkpoints import with_moving_averages
from export.loaders.formats import load_graph
from export.loaders.loaded_graph import LoadedGraph, variable_values
from export.predictor import load_predictor
from export.serving.protocol import method_problem
from export.serving.warm_up import write_warm_up
from export.settings import ConvertSettings
from export.staging import finish_files, staging_folder
from export.store import ExportStore, SavedModelDir, Version

_ROWS_TO_COMPARE = 3


def convert_source(settings: ConvertSettings, store: ExportStore) -> tuple[Version, Signature]:
    source = load_graph(settings.source, settings.tags)
    if store.storage.path.resolve().is_relative_to(source.path.resolve()):
        raise ConfigError(
            f"{store} is inside the source, which must not change.", "Use another --output."
        )
    feeds, fetches = dict(settings.feeds or {}), dict(settings.fetches or {})  # type: ignore[arg-type]
    signatures = select_signatures(source, feeds, fetches, settings.signature)
    source_dir = SavedModelDir(Storage(source.path))
    spec = source_dir.spec

    def synthetic(signature: Signature) -> dict[str, Any]:
        return synthetic_inputs(
            source.graph.graph_def, signature, spec, rows=_ROWS_TO_COMPARE, varied=True
        )

    def make_inputs(signature: Signature) -> list[dict[str, Any]]:
        if settings.data:
            return [_real_inputs(source, signature, settings)]
        # An input of unknown rank may be a list, one value or a column.
        shapes = (None, (), (None, 1))
        return [synthetic(signature.map(functools.partial(_shaped, shape))) for shape in shapes]

    def converted(wanted: dict[str, Signature], folder: Path) -> Signature:
        write_converted(source, wanted, folder, SERVE)
        finish_files(folder, as_text=bool(settings.as_text), freeze=bool(settings.freeze))
        with load_predictor(folder) as predictor:
            verify_converted(source, wanted, predictor, make_inputs, settings.random_outputs)
            if not _changes_as_it_runs(source, wanted.values()):
                requests = {name: synthetic(each) for name, each in wanted.items()}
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


def _shaped(shape: tuple[int | None, ...] | None, tensor: TensorInfo) -> TensorInfo:
    return dataclasses.replace(tensor, shape=shape) if tensor.shape is None else tensor


def _changes_as_it_runs(source: LoadedGraph, signatures: Iterable[Signature]) -> bool:
    """Warming such a model up would change its answers."""
    graph_def, nodes = source.graph.graph_def, by_name(source.graph.graph_def)
    types = op_types(graph_def, set().union(*(each.ops_behind(nodes) for each in signatures)))
    return any("Assign" in each or "Insert" in each for each in types)


def _real_inputs(
    source: LoadedGraph, signature: Signature, settings: ConvertSettings
) -> dict[str, Any]:
    from export.inputs.rows import RowInputs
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


def write_converted(
    source: LoadedGraph, signatures: Mapping[str, Signature], folder: Path, tags: Sequence[str]
) -> None:
    graph = MetaGraphDef()
    graph.CopyFrom(source.graph)
    graph.signature_def.clear()
    nodes, ends = by_name(source.graph.graph_def), _Endpoints(graph.graph_def)
    # Classify and Regress last: their key is always "inputs", which says less than another's.
    for name, signature in sorted(signatures.items(), key=lambda item: item[1].method != "predict"):
        for key, tensor in signature.inputs.items():
            is_computed = _is_computed(nodes, signatures.values(), tensor.name)
            ends.add_input(key, tensor, f"_{name}", stays_connected=is_computed)
    for name, signature in signatures.items():
        for key, tensor in signature.outputs.items():
            ends.add_output(key, tensor, "_output" if name == DEFAULT_SIGNATURE else f"_{name}")
        graph.signature_def[name].CopyFrom(ends.in_place_of(signature).to_proto())
    for node in graph.graph_def.node:
        node.attr.pop("_output_shapes", None)

    renames = ends.final_names
    needed = ancestors(by_name(graph.graph_def), renames)
    with source.open_session([]) as session:
        values = variable_values(session, needed - renames.keys())
    Subgraph(
        graph,
        renames,
        values=values,
        init_ops=source.init_ops,
        assets=source.assets,
        renames=renames,
    ).save(folder, tags)


class _Endpoints:
    """Adds an op for each input and output, under a temporary name since its own may be in use."""

    def __init__(self, graph_def: Any) -> None:
        self.final_names: dict[str, str] = {}
        self._graph_def = graph_def
        self._final, self._temporary = UniqueNames(), UniqueNames(by_name(graph_def))
        # The new op for each tensor that is fed, and for each key and tensor that is fetched.
        self._inputs: dict[str, str] = {}
        self._outputs: dict[tuple[str, str], str] = {}

    def add_input(
        self, key: str, tensor: TensorInfo, on_clash: str, *, stays_connected: bool
    ) -> None:
        if tensor.name not in self._inputs:
            name = self._inputs[tensor.name] = self._claim(key, on_clash)
            op = "PlaceholderWithDefault" if stays_connected else "Placeholder"
            dtype, shape = tf.as_dtype(tensor.dtype), tf.TensorShape(tensor.shape)
            interpose(self._graph_def, tensor.name, name, op, dtype=dtype, shape=shape)

    def add_output(self, key: str, tensor: TensorInfo, on_clash: str) -> None:
        if (key, tensor.name) not in self._outputs:
            name = self._outputs[key, tensor.name] = self._claim(key, on_clash)
            read = self._inputs.get(tensor.name, tensor.name)
            add_node(self._graph_def, name, "Identity", [read], T=tf.as_dtype(tensor.dtype))

    def in_place_of(self, signature: Signature) -> Signature:
        """Returns the signature on the new ops, as Predict if Serving would refuse its method."""

        def moved(tensor: TensorInfo, op: str) -> TensorInfo:
            return dataclasses.replace(tensor, name=f"{op}:0")

        inputs = {k: moved(t, self._inputs[t.name]) for k, t in signature.inputs.items()}
        outputs = {k: moved(t, self._outputs[k, t.name]) for k, t in signature.outputs.items()}
        new = Signature(signature.method, inputs, outputs)
        return dataclasses.replace(new, method="predict") if method_problem(new) else new

    def _claim(self, key: str, on_clash: str) -> str:
        (temporary,) = self._temporary.claim([f"converted/{len(self.final_names)}"]).values()
        self.final_names[temporary] = self._final.claim([key], on_clash)[key]
        return temporary


def _is_computed(nodes: dict[str, Any], signatures: Iterable[Signature], tensor: str) -> bool:
    """Whether some signature needs the tensor, and works it out rather than being fed it."""
    for signature in (each for each in signatures if tensor not in each.fed):
        read = [each for op in signature.ops_behind(nodes) for each in nodes[op].input]
        if tensor in map(tensor_name, [*read, *(t.name for t in signature.outputs.values())]):
            return True
    return False
