"""Tells what kind of saved graph a path is, and reads it."""

import os
from collections.abc import Sequence
from pathlib import Path

import tensorflow as tf

from estimator_base.errors import ExportError
from estimator_base.storage.folder import Storage, absolute_path
from export.graphs.collections import KEYS, messages_in, names_in
from export.graphs.nodes import op_name
from export.graphs.private import MetaGraphDef
from export.graphs.saved_model_file import read_message
from export.sources.checkpoint_files import checkpoint_prefix
from export.sources.keras_file import KERAS_SUFFIXES, read_keras_file
from export.sources.session_bundle import BUNDLE_FILE, read_session_bundle
from export.sources.source import Source
from export.store import (
    BINARY_FILE,
    TEXT_FILE,
    ExportStore,
    SavedModelDir,
)


def load_graph(path: str | os.PathLike[str], tags: Sequence[str] = ()) -> Source:
    given = absolute_path(path)
    if given.name in (BINARY_FILE, TEXT_FILE, BUNDLE_FILE, "checkpoint") and given.is_file():
        given = given.parent
    if given.is_dir():
        return _read_folder(given, tags)
    prefix = checkpoint_prefix(given)
    if any(os.path.exists(prefix + suffix) for suffix in (".meta", ".index")):
        return _read_checkpoint(prefix)
    if not given.exists():
        raise ExportError(f"There is no file or folder {given}. Check the path.")
    if given.suffix.lower() in KERAS_SUFFIXES:
        return read_keras_file(given)
    return _read_graph_def(given)


def _read_folder(given: Path, tags: Sequence[str]) -> Source:
    newest = [version.path for version in ExportStore(Storage(given)).versions()[-1:]]
    for folder in (given, *newest):
        if SavedModelDir(Storage(folder)).has_graph:
            return Source.of_saved_model(folder, tags)
        if (folder / BUNDLE_FILE).exists():
            return read_session_bundle(folder)
    if state := tf.train.get_checkpoint_state(str(given)):
        # By name alone, as the folder may have been copied from elsewhere.
        return _read_checkpoint(str(given / Path(state.model_checkpoint_path).name))
    if len(files := [*given.glob("*.meta"), *given.glob("*.pb")]) == 1:
        return load_graph(files[0])
    raise ExportError(
        f"{given} holds no SavedModel, session bundle or checkpoint. For a frozen graph, a .meta "
        "or a Keras file, give the file itself."
    )


def _read_checkpoint(prefix: str) -> Source:
    meta = Path(f"{prefix}.meta")
    if not meta.exists():
        raise ExportError(
            f"The checkpoint {prefix} has weights but no graph, as {meta.name} is missing. "
            "Export it with the code that built it."
        )
    graph = read_message(meta, MetaGraphDef, "MetaGraphDef")
    local = [variable.initializer_name for variable in messages_in(graph, KEYS.LOCAL_VARIABLES)]
    files = {node.name: node for node in graph.graph_def.node if node.op == "Const"}
    assets = {
        name: Path(os.fsdecode(files[op_name(name)].attr["value"].tensor.string_val[0]))
        for name in names_in(graph, KEYS.ASSET_FILEPATHS)
    }
    # One that has moved may have been put beside the checkpoint.
    assets = {name: p if p.exists() else meta.with_name(p.name) for name, p in assets.items()}
    return Source(meta, graph, prefix, assets, names_in(graph, KEYS.TABLE_INITIALIZERS) + local)


def _read_graph_def(path: Path) -> Source:
    with path.open("rb") as file:
        is_text = file.read(4096).lstrip().startswith((b"node", b"#", b"versions", b"library"))
    graph_def = read_message(path, tf.compat.v1.GraphDef, "frozen GraphDef", is_text)
    fillers = ("InitializeTable", "LookupTableImport")
    set_up = [node.name for node in graph_def.node if node.op.startswith(fillers)]
    return Source(path, MetaGraphDef(graph_def=graph_def), set_up=set_up)
