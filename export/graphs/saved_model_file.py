"""The graph file of a SavedModel."""

from pathlib import Path

from google.protobuf import message, text_format

from estimator_base.errors import ExportError, listing
from export.graphs.protos import AssetFileDef, MetaGraphDef, SavedModel
from export.versions import BINARY_FILE, TEXT_FILE


def read_saved_model(folder: Path) -> SavedModel:
    path = folder / BINARY_FILE if (folder / BINARY_FILE).exists() else folder / TEXT_FILE
    try:
        content = path.read_bytes()
        if path.name == TEXT_FILE:
            saved_model = text_format.Parse(content, SavedModel())
        else:
            saved_model = SavedModel.FromString(content)
        if not saved_model.meta_graphs:
            raise ValueError("it holds no graph")
    except (OSError, ValueError, message.DecodeError, text_format.ParseError) as error:
        raise ExportError(
            f"{path} is cut short or is no SavedModel ({error}). Copy or export it again."
        ) from None
    return saved_model


def write_saved_model(folder: Path, saved_model: SavedModel) -> None:
    (folder / BINARY_FILE).write_bytes(saved_model.SerializeToString(deterministic=True))


def serving_graph(saved_model: SavedModel) -> MetaGraphDef:
    """Returns the graph tagged `serve`, or else the only one."""
    graphs = saved_model.meta_graphs
    for graph in graphs:
        if list(graph.meta_info_def.tags) == ["serve"] or len(graphs) == 1:
            return graph
    found = listing("+".join(graph.meta_info_def.tags) for graph in graphs)
    raise ExportError(f"No graph is tagged serve, only {found}. Export the model for serving.")


def assets_of(graph: MetaGraphDef) -> list[AssetFileDef]:
    assets = list(graph.asset_file_def)
    if not assets and "saved_model_assets" in graph.collection_def:
        packed = graph.collection_def["saved_model_assets"].any_list.value
        assets = [AssetFileDef.FromString(asset.value) for asset in packed]
    return assets
