"""A SavedModel before it is published: its folder, and what --freeze and --as_text do to it."""

import contextlib
import shutil
from collections.abc import Iterator
from pathlib import Path

import tensorflow as tf

from estimator_base.errors import ExportError, listing
from estimator_base.storage.folder import Storage
from estimator_base.user_code import op_error_text
from export.graphs.meta_graph import KEYS, VARIABLE_COLLECTIONS, read_saved_model, write_saved_model
from export.graphs.nodes import VARIABLE_OPS, all_nodes, op_name, op_types
from export.graphs.private import MetaGraphDef, OptimizeGraph, SavedModel
from export.graphs.pruning import prune
from export.loaders.loaded_graph import LoadedGraph
from export.store import ExportStore


@contextlib.contextmanager
def staging_folder(store: ExportStore) -> Iterator[Storage]:
    """Gives the store's staging folder, and explains a failure to write there."""
    try:
        with store.staging() as staging:
            yield staging
    except (OSError, tf.errors.OpError) as error:
        raise ExportError(
            f"Cannot export to {store}: {op_error_text(error)} Nothing was published.",
            "Check the folder's free space and permissions.",
        ) from error


def finish_files(folder: Path, *, as_text: bool, freeze: bool, keep: tuple[str, ...] = ()) -> None:
    if freeze:
        _freeze(folder, keep)
    if as_text:
        write_saved_model(folder, read_saved_model(folder), as_text=True)


_MAX_GRAPH_BYTES = 2**31 - 2**26
_WRITING_OPS = ("Assign", "Scatter", "ResourceScatter")


def _freeze(folder: Path, keep: tuple[str, ...] = ()) -> None:
    """Rewrites a staged SavedModel. `keep` names tensors to keep besides the signatures'."""
    source = LoadedGraph.from_saved_model(folder)
    graph = source.graph
    if sum(file.stat().st_size for file in folder.glob("variables/*")) > _MAX_GRAPH_BYTES:
        raise ExportError("A graph cannot hold 2 GB of weights.", "Leave out --freeze.")
    sides = [side for each in source.signatures.values() for side in (each.inputs, each.outputs)]
    tensors = [*(tensor.name for side in sides for tensor in side.values()), *keep, *source.assets]
    roots = sorted(set(map(op_name, [*tensors, *source.init_ops])))
    with source.open_session() as session:
        prune(graph, roots)
        _add_reads(session.graph)
        graph_def = _inlined(graph, roots)
        types = op_types(graph_def, {node.name for node in graph_def.node})
        if writes := sorted(t for t in types - {"ScatterNd"} if t.startswith(_WRITING_OPS)):
            raise ExportError(
                f"The model changes its variables as it runs ({listing(writes)}).",
                "Leave out --freeze.",
            )
        try:
            frozen = tf.compat.v1.graph_util.convert_variables_to_constants(
                session, graph_def, roots
            )
        except (ValueError, KeyError) as error:
            raise ExportError(
                f"TensorFlow cannot freeze this graph ({error}).", "Leave out --freeze."
            ) from error
    graph.graph_def.CopyFrom(frozen)
    for node in all_nodes(graph.graph_def):
        node.attr.pop("_output_shapes", None)  # What was a handle is now the weights.
    graph.ClearField("saver_def")
    for key in (*VARIABLE_COLLECTIONS, KEYS.SAVERS, KEYS.COND_CONTEXT, KEYS.WHILE_CONTEXT):
        graph.collection_def.pop(key, None)
    prune(graph, roots)
    if left := [node.name for node in graph.graph_def.node if node.op in VARIABLE_OPS]:
        raise ExportError(f"TensorFlow cannot freeze {listing(left, 3)}.", "Leave out --freeze.")
    if any(node.op == "ResourceGather" for node in all_nodes(graph.graph_def)):
        raise ExportError(
            "TensorFlow cannot freeze a gather from a variable within a loop. Read the variable "
            "before the loop, or leave out --freeze."
        )
    graph.meta_info_def.ClearField("stripped_op_list")
    write_saved_model(folder, SavedModel(saved_model_schema_version=1, meta_graphs=[graph]))
    shutil.rmtree(folder / "variables", ignore_errors=True)
    (folder / "variables").mkdir()


def _add_reads(graph: tf.Graph) -> None:
    """TensorFlow's freezer fetches each variable through an op of this name."""
    ops = {op.name: op for op in graph.get_operations()}
    with graph.as_default():
        for name, op in ops.items():
            if op.type == "VarHandleOp" and (read := f"{name}/Read/ReadVariableOp") not in ops:
                tf.raw_ops.ReadVariableOp(
                    resource=op.outputs[0], dtype=op.get_attr("dtype"), name=f"{read}/"
                )


def _inlined(graph: MetaGraphDef, roots: list[str]) -> tf.compat.v1.GraphDef:
    if not any("PartitionedCall" in node.op for node in graph.graph_def.node):
        return graph.graph_def
    request = MetaGraphDef(graph_def=graph.graph_def)
    request.collection_def[KEYS.TRAIN_OP].node_list.value[:] = roots
    for node in all_nodes(request.graph_def):
        node.attr.pop("_lower_using_switch_merge", None)  # Freezing knows loops only as one op.
    config = tf.compat.v1.ConfigProto()
    config.graph_options.rewrite_options.optimizers.append("function")
    config.graph_options.rewrite_options.min_graph_nodes = -1
    return OptimizeGraph(config, request)
