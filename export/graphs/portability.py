"""Takes what belongs to one machine out of a saved graph."""

from export.graphs.protos import MetaGraphDef
from export.graphs.saved_model_file import assets_of


def make_portable(graph: MetaGraphDef) -> None:
    """Clears devices, and the paths that assets were copied from: a loader feeds their new ones."""
    filenames = {asset.tensor_info.name: asset.filename.encode() for asset in assets_of(graph)}
    replacements = {}
    for node in graph.graph_def.node:
        node.device = ""
        if filename := filenames.get(f"{node.name}:0"):
            path = node.attr["value"].tensor.string_val
            replacements[path[0]], path[0] = filename, filename
    for node in graph.graph_def.node:
        if "shared_name" in node.attr:  # A table is named after its file.
            for path, filename in replacements.items():
                node.attr["shared_name"].s = node.attr["shared_name"].s.replace(path, filename)
