"""A MetaGraphDef: the file that holds it, and its collections, assets and init ops."""

import os
from collections.abc import Collection
from pathlib import Path

import tensorflow as tf
from google.protobuf import text_format
from google.protobuf.message import DecodeError, Message

from estimator_base.errors import ExportError, listing
from export.graphs import private
from export.graphs.nodes import by_name, clear_devices, op_name
from export.graphs.private import AssetFileDef, MetaGraphDef, SavedModel, VariableDef
from export.store import BINARY_FILE, TEXT_FILE

SERVE = ("serve",)
KEYS = tf.compat.v1.GraphKeys
VARIABLE_COLLECTIONS = (
    KEYS.GLOBAL_VARIABLES,
    KEYS.LOCAL_VARIABLES,
    KEYS.TRAINABLE_VARIABLES,
    KEYS.MODEL_VARIABLES,
    KEYS.MOVING_AVERAGE_VARIABLES,
    KEYS.METRIC_VARIABLES,
    KEYS.GLOBAL_STEP,
)
CONTEXT_COLLECTIONS = (KEYS.COND_CONTEXT, KEYS.WHILE_CONTEXT)
# The collections whose items TensorFlow stores as serialized messages full of tensor names.
MESSAGE_TYPES = dict.fromkeys(VARIABLE_COLLECTIONS, VariableDef) | {
    KEYS.COND_CONTEXT: private.CondContextDef,
    KEYS.WHILE_CONTEXT: private.WhileContextDef,
    KEYS.SAVERS: tf.compat.v1.train.SaverDef,
}
_UNREADABLE = (OSError, ValueError, RecursionError, DecodeError, text_format.ParseError)


def read_message(path: Path, kind: type[Message], what: str, is_text: bool = False) -> Message:
    """Parses a file as a `kind` of message that holds a graph, which an error calls `what`."""
    try:
        content = path.read_bytes()
        parsed = text_format.Parse(content, kind()) if is_text else kind.FromString(content)
        graphs = getattr(parsed, "meta_graphs", [parsed])
        if not (graphs and all(getattr(graph, "graph_def", graph).node for graph in graphs)):
            raise ValueError("it holds no graph")
    except _UNREADABLE as error:
        problem = f"{path} is cut short or is no {what} ({error!s:.120})."
        raise ExportError(problem, "Copy or export it again.") from None
    return parsed


def read_saved_model(folder: Path) -> SavedModel:
    name = BINARY_FILE if (folder / BINARY_FILE).exists() else TEXT_FILE
    return read_message(folder / name, SavedModel, "SavedModel", is_text=name == TEXT_FILE)


def write_saved_model(folder: Path, saved_model: SavedModel, *, as_text: bool = False) -> None:
    for stale in (BINARY_FILE, TEXT_FILE, "fingerprint.pb"):
        (folder / stale).unlink(missing_ok=True)
    if as_text:
        (folder / TEXT_FILE).write_text(text_format.MessageToString(saved_model), encoding="utf-8")
    else:
        (folder / BINARY_FILE).write_bytes(saved_model.SerializeToString(deterministic=True))


def tagged_graph(saved_model: SavedModel, tags: Collection[str] = ()) -> MetaGraphDef:
    """Without tags, returns the graph tagged `serve`, or else the only one."""
    graphs, wanted = saved_model.meta_graphs, tags or SERVE
    for graph in graphs:
        if set(graph.meta_info_def.tags) == set(wanted) or (len(graphs) == 1 and not tags):
            return graph
    found = listing(repr(",".join(graph.meta_info_def.tags)) for graph in graphs)
    raise ExportError(f"No graph has the tags {','.join(wanted)}.", f"Give --tags one of {found}.")


def tag_sets_of(folder: Path) -> list[tuple[str, ...]]:
    """Returns each graph's tags, with `serve` first if there is such a graph."""
    found = (tuple(graph.meta_info_def.tags) for graph in read_saved_model(folder).meta_graphs)
    return sorted(found, key=lambda tags: tags != SERVE)


def assets_of(graph: MetaGraphDef) -> list[AssetFileDef]:
    assets = list(graph.asset_file_def)
    if not assets and "saved_model_assets" in graph.collection_def:
        packed = graph.collection_def["saved_model_assets"].any_list.value
        assets = [AssetFileDef.FromString(asset.value) for asset in packed]
    return assets


def init_ops_of(graph: MetaGraphDef) -> list[str]:
    """Returns what a loader runs once the weights are in. Its place has changed twice."""
    if "__saved_model_init_op" in graph.signature_def:
        return [info.name for info in graph.signature_def["__saved_model_init_op"].outputs.values()]
    return names_in(graph, "saved_model_main_op") or names_in(graph, "legacy_init_op")


def messages_in(graph: MetaGraphDef, key: str) -> list[Message]:
    items = graph.collection_def[key].bytes_list.value if key in graph.collection_def else ()
    return [MESSAGE_TYPES[key].FromString(item) for item in items]


def set_messages(graph: MetaGraphDef, key: str, messages: list[Message]) -> None:
    graph.collection_def.pop(key, None)
    if messages:
        graph.collection_def[key].bytes_list.value[:] = [m.SerializeToString() for m in messages]


def names_in(graph: MetaGraphDef, key: str) -> list[str]:
    return list(graph.collection_def[key].node_list.value) if key in graph.collection_def else []


def variable_parts(variable: VariableDef) -> list[str]:
    """Returns the tensors and ops that TensorFlow needs in order to load a variable's object."""
    parts = variable.variable_name, variable.initializer_name, variable.snapshot_name
    return list(filter(None, (*parts, variable.initial_value_name)))


def variables_of(graph: MetaGraphDef) -> list[VariableDef]:
    return [variable for key in VARIABLE_COLLECTIONS for variable in messages_in(graph, key)]


def local_init_ops(graph: MetaGraphDef) -> list[str]:
    """Returns the init ops of a training graph: those of its tables and local variables."""
    local = [variable.initializer_name for variable in messages_in(graph, KEYS.LOCAL_VARIABLES)]
    return names_in(graph, KEYS.TABLE_INITIALIZERS) + local


def make_portable(graph: MetaGraphDef) -> None:
    """Clears devices and paths. A loader feeds each asset's own, and needs no initial values."""
    clear_devices(graph.graph_def)
    nodes = by_name(graph.graph_def)
    new_texts = {op_name(a.tensor_info.name): a.filename.encode() for a in assets_of(graph)}
    for node in nodes.values():
        if node.op == "RestoreV2" and (source := nodes[op_name(node.input[0])]).op == "Const":
            new_texts[source.name] = os.path.basename(source.attr["value"].tensor.string_val[0])
    replacements = {}
    for name, text in new_texts.items():
        if name in nodes and nodes[name].op == "Const":
            path = nodes[name].attr["value"].tensor.string_val
            replacements[path[0]], path[0] = text, text
    for node in nodes.values():
        if "shared_name" in node.attr:  # A table is named after its file.
            for path, text in replacements.items():
                node.attr["shared_name"].s = node.attr["shared_name"].s.replace(path, text)


def loader_ops(graph: MetaGraphDef) -> list[str]:
    """Returns what a loader of a SavedModel looks for, besides the signatures' tensors."""
    saver = [graph.saver_def.restore_op_name, graph.saver_def.save_tensor_name]
    variables = [part for variable in variables_of(graph) for part in variable_parts(variable)]
    assets = [asset.tensor_info.name for asset in assets_of(graph)]
    return init_ops_of(graph) + saver + variables + assets
