"""A MetaGraphDef: the file that holds it, and its collections, assets and init ops."""

import os
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

import tensorflow as tf
from google.protobuf import message, text_format

from estimator_base.errors import ExportError, listing
from export.graphs.nodes import all_nodes, by_name, op_name
from export.graphs.private import (
    AssetFileDef,
    CondContextDef,
    MetaGraphDef,
    SavedModel,
    VariableDef,
    WhileContextDef,
)
from export.store import BINARY_FILE, TEXT_FILE

SERVE = ("serve",)


def read_message(path: Path, message_type: Any, what: str, is_text: bool = False) -> Any:
    try:
        content = path.read_bytes()
        parsed = (
            text_format.Parse(content, message_type())
            if is_text
            else message_type.FromString(content)
        )
        graphs = getattr(parsed, "meta_graphs", [parsed])
        if not (graphs and all(getattr(graph, "graph_def", graph).node for graph in graphs)):
            raise ValueError("it holds no graph")
    except (
        OSError,
        ValueError,
        RecursionError,
        message.DecodeError,
        text_format.ParseError,
    ) as error:
        raise ExportError(
            f"{path} is cut short or is no {what} ({error!s:.120}).", "Copy or export it again."
        ) from None
    return parsed


def read_saved_model(folder: Path) -> SavedModel:
    is_text = not (folder / BINARY_FILE).exists()
    return read_message(
        folder / (TEXT_FILE if is_text else BINARY_FILE), SavedModel, "SavedModel", is_text
    )


def write_saved_model(folder: Path, saved_model: SavedModel, *, as_text: bool = False) -> None:
    for stale in (BINARY_FILE, TEXT_FILE, "fingerprint.pb"):
        (folder / stale).unlink(missing_ok=True)
    if as_text:
        (folder / TEXT_FILE).write_text(text_format.MessageToString(saved_model), encoding="utf-8")
    else:
        (folder / BINARY_FILE).write_bytes(saved_model.SerializeToString(deterministic=True))


def tagged_graph(saved_model: SavedModel, tags: Collection[str] = ()) -> MetaGraphDef:
    """Without tags, returns the graph tagged `serve`, or else the only one."""
    graphs = saved_model.meta_graphs
    for graph in graphs:
        if set(graph.meta_info_def.tags) == set(tags or SERVE) or (len(graphs) == 1 and not tags):
            return graph
    found = listing(repr(",".join(graph.meta_info_def.tags)) for graph in graphs)
    raise ExportError(
        f"No graph has the tags {','.join(tags or SERVE)}.", f"Give --tags one of {found}."
    )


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
# The collections whose items TensorFlow stores as serialized messages full of tensor names.
MESSAGE_TYPES = dict.fromkeys(VARIABLE_COLLECTIONS, VariableDef) | {
    KEYS.COND_CONTEXT: CondContextDef,
    KEYS.WHILE_CONTEXT: WhileContextDef,
    KEYS.SAVERS: tf.compat.v1.train.SaverDef,
}


def messages_in(graph: MetaGraphDef, key: str) -> list[Any]:
    items = graph.collection_def[key].bytes_list.value if key in graph.collection_def else ()
    return [MESSAGE_TYPES[key].FromString(item) for item in items]


def set_messages(graph: MetaGraphDef, key: str, messages: list[Any]) -> None:
    graph.collection_def.pop(key, None)
    if messages:
        graph.collection_def[key].bytes_list.value[:] = [m.SerializeToString() for m in messages]


def names_in(graph: MetaGraphDef, key: str) -> list[str]:
    return list(graph.collection_def[key].node_list.value) if key in graph.collection_def else []


def variable_parts(variable: VariableDef) -> Iterator[str]:
    """Yields the tensors and ops that TensorFlow needs in order to load a variable's object."""
    parts = variable.variable_name, variable.initializer_name, variable.snapshot_name
    yield from filter(None, (*parts, variable.initial_value_name))


def clear_devices(graph: MetaGraphDef) -> None:
    for node in all_nodes(graph.graph_def):
        node.device = ""


def make_portable(graph: MetaGraphDef) -> None:
    """Clears devices and paths. A loader feeds each asset's own, and needs no first weights."""
    clear_devices(graph)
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
