"""A saved graph with its weights and assets, and a session of it."""

import contextlib
import dataclasses
import functools
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import tensorflow as tf
from numpy.typing import NDArray

from estimator_base.errors import ExportError, suggest
from estimator_base.user_code import op_error_text
from export.graphs.meta_graph import (
    assets_of,
    clear_devices,
    init_ops_of,
    read_saved_model,
    tagged_graph,
)
from export.graphs.nodes import VARIABLE_OPS, tensor_name
from export.graphs.private import MetaGraphDef
from export.graphs.signatures import Signature, TensorInfo, signatures_of


@dataclasses.dataclass
class LoadedGraph:
    path: Path
    graph: MetaGraphDef
    # The checkpoint's prefix.
    weights: str | None = None
    # The file for each tensor that holds an asset's path.
    assets: dict[str, Path] = dataclasses.field(default_factory=dict)
    # The ops that fill tables and local variables, once the weights are in.
    init_ops: list[str] = dataclasses.field(default_factory=list)
    # A temporary folder that the files are in, which lasts as long as this object.
    scratch: object = None

    @classmethod
    def from_saved_model(cls, folder: Path, tags: Sequence[str] = ()) -> "LoadedGraph":
        graph = tagged_graph(read_saved_model(folder), tags)
        has_weights = (folder / "variables/variables.index").exists()
        return cls(
            folder,
            graph,
            str(folder / "variables/variables") if has_weights else None,
            # Only the name, so that a model cannot point outside its folder.
            {
                a.tensor_info.name: folder / "assets" / Path(a.filename).name
                for a in assets_of(graph)
            },
            init_ops_of(graph),
        )

    @functools.cached_property
    def imported(self) -> tf.Graph:
        """The ops alone. Making it runs nothing."""
        portable = MetaGraphDef(graph_def=self.graph.graph_def)
        clear_devices(portable)
        with tf.Graph().as_default() as graph, self._explaining():
            tf.graph_util.import_graph_def(portable.graph_def, name="")
        return graph

    def tensor(self, name: str) -> TensorInfo:
        try:
            found = self.imported.get_tensor_by_name(tensor_name(name))
        except (KeyError, ValueError):
            known = (f"{node.name}:0" for node in self.graph.graph_def.node)
            raise ExportError(
                f"{self.path} has no tensor {name!r}.", suggest(name, known)
            ) from None
        return TensorInfo.of(found)

    @functools.cached_property
    def signatures(self) -> dict[str, Signature]:
        """As declared, except where the graph itself says otherwise, as in some old exports."""

        def corrected(declared: TensorInfo) -> TensorInfo:
            try:
                real = self.tensor(declared.name)
            except ExportError:
                return declared
            agrees = tf.TensorShape(declared.shape).is_compatible_with(real.shape)
            is_known = (
                agrees and declared.shape is not None and (declared.shape or real.shape == ())
            )
            return dataclasses.replace(real, shape=declared.shape) if is_known else real

        return {name: each.map(corrected) for name, each in signatures_of(self.graph).items()}

    def open_session(self, init_ops: Sequence[str] | None = None) -> tf.compat.v1.Session:
        """Restores the weights, and runs the set-up ops or only the given ones."""
        # Running on the caller's thread saves more than a small model's ops take.
        config = new_session_config(inter_op_parallelism_threads=-1)
        session = tf.compat.v1.Session(graph=self.imported, config=config)
        paths = {name: str(path) for name, path in self.assets.items()}
        saver = self.graph.saver_def
        with self._explaining():
            if self.weights and saver.restore_op_name:
                session.run(
                    saver.restore_op_name, paths | {saver.filename_tensor_name: self.weights}
                )
            if steps := self.init_ops if init_ops is None else init_ops:
                session.run(list(steps), paths)
        return session

    @contextlib.contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except (tf.errors.OpError, ValueError, KeyError, TypeError) as error:
            is_custom = "Op type not registered" in str(error)
            fix = (
                "Import the package that has that op." if is_custom else "Copy or export it again."
            )
            raise ExportError(
                f"Cannot load {self.path}: {op_error_text(error)[:400]} {fix}"
            ) from error


def variable_values(session: tf.compat.v1.Session, names: Iterable[str]) -> dict[str, NDArray[Any]]:
    """Returns the values of those of the named ops that are variables and hold one."""
    checks, reads = {}, {}
    with session.graph.as_default():
        for op in map(session.graph.get_operation_by_name, names):
            if op.type == "VarHandleOp":
                checks[op.name] = tf.raw_ops.VarIsInitializedOp(resource=op.outputs[0])
                reads[op.name] = tf.raw_ops.ReadVariableOp(
                    resource=op.outputs[0], dtype=op.get_attr("dtype")
                )
            elif op.type in VARIABLE_OPS:
                checks[op.name] = tf.raw_ops.IsVariableInitialized(ref=op.outputs[0])
                reads[op.name] = op.outputs[0]
    return session.run(
        {name: reads[name] for name, is_set in session.run(checks).items() if is_set}
    )


def new_session_config(**fields: Any) -> tf.compat.v1.ConfigProto:
    config = tf.compat.v1.ConfigProto(allow_soft_placement=True, **fields)
    # It only tidies function calls and control flow, and takes a tenth of a short run.
    config.graph_options.rewrite_options.disable_tfg_optimizer = True
    return config
