"""Takes what belongs to one machine out of a saved graph."""

import os

from export.graphs.nodes import all_nodes, by_name, op_name
from export.graphs.private import MetaGraphDef
from export.graphs.saved_model_file import assets_of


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
