"""Saves one scope of a graph, for `import_model`."""

import os
from pathlib import Path

import tensorflow as tf

from estimator_base.errors import ExportError, suggest
from estimator_base.storage.folder import open_storage
from export.graphs.collections import KEYS, messages_in, names_in
from export.graphs.nodes import interpose, op_name
from export.graphs.saved_model_file import SERVE
from export.reuse.piece import Piece
from export.store import ExportStore


def save_scope(
    session: tf.compat.v1.Session, scope: str, path: str | os.PathLike[str]
) -> dict[str, str]:
    """Saves the ops and weights under a name scope, without the scope in their names.

    Each tensor from outside the scope becomes an input. Returns, for each of them, its name here
    and the name to give it in `import_model`.
    """
    folder, prefix = open_storage(path, "path"), f"{scope.strip('/')}/"
    if folder.exists():
        raise ExportError(f"{folder} already exists. Give a new path.")
    graph = tf.compat.v1.train.export_meta_graph(graph=session.graph)
    inside = [op for op in session.graph.get_operations() if op.name.startswith(prefix)]
    if not inside:
        scopes = {op.name.rpartition("/")[0] for op in session.graph.get_operations()} - {""}
        raise ExportError(f"The graph has no scope {scope!r}. {suggest(scope, scopes)}")
    renames = {op.name: op.name.removeprefix(prefix) for op in inside}
    outside = {t.name: t for op in inside for t in op.inputs if t.op.name not in renames}
    inputs = {}
    for index, (name, tensor) in enumerate(outside.items()):
        attrs = {"dtype": tensor.dtype.base_dtype, "shape": tensor.shape}
        interpose(graph.graph_def, name, f"{prefix}outer_input_{index}", "Placeholder", **attrs)
        wanted = (
            tensor.op.name if not tensor.value_index else f"{tensor.op.name}_{tensor.value_index}"
        )
        wanted = wanted if wanted not in renames.values() else f"{wanted}_input"
        renames[f"{prefix}outer_input_{index}"], inputs[name] = wanted, f"{wanted}:0"
    for node in graph.graph_def.node:
        node.input[:] = [each for each in node.input if op_name(each) in renames]

    assets = {
        tensor.name: Path(os.fsdecode(tf.get_static_value(tensor)))
        for tensor in session.graph.get_collection(KEYS.ASSET_FILEPATHS, prefix)
    }
    local = [variable.initializer_name for variable in messages_in(graph, KEYS.LOCAL_VARIABLES)]
    set_up = [n for n in names_in(graph, KEYS.TABLE_INITIALIZERS) + local if op_name(n) in renames]
    variables = session.graph.get_collection(KEYS.GLOBAL_VARIABLES, prefix)
    values = session.run({variable.op.name: variable for variable in variables})
    piece = Piece(graph, renames, values=values, set_up=set_up, assets=assets, renames=renames)
    with ExportStore(folder.parent).staging() as staging:
        piece.save(staging.path / "model", SERVE)
        if not folder.parent.commit_folder(staging / "model", folder.name):
            raise ExportError(f"{folder} already exists. Give a new path.")
    return inputs
