"""Writes any saved graph as a SavedModel with `key:0` names."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import tensorflow as tf

from export.graphs.naming import Names
from export.graphs.nodes import (
    add_node,
    ancestors,
    by_name,
    interpose,
    tensor_name,
)
from export.graphs.private import MetaGraphDef
from export.graphs.signatures import DEFAULT_SIGNATURE, Signature, Tensor
from export.reuse.piece import Piece
from export.serving_rules.methods import method_problem
from export.sources.source import Source, variable_values


def write_converted(
    source: Source, signatures: Mapping[str, Signature], folder: Path, tags: Sequence[str]
) -> None:
    graph = MetaGraphDef()
    graph.CopyFrom(source.graph)
    graph.signature_def.clear()
    nodes, ends = by_name(source.graph.graph_def), _Ends(graph.graph_def)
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
    Piece(
        graph, renames, values=values, set_up=source.set_up, assets=source.assets, renames=renames
    ).save(folder, tags)


class _Ends:
    """Adds an op for each input and output, under a temporary name since its own may be in use."""

    def __init__(self, graph_def: Any) -> None:
        self.final_names: dict[str, str] = {}
        self._graph_def = graph_def
        self._final, self._temporary = Names(), Names(by_name(graph_def))
        # The new op for each tensor that is fed, and for each key and tensor that is fetched.
        self._inputs: dict[str, str] = {}
        self._outputs: dict[tuple[str, str], str] = {}

    def add_input(self, key: str, tensor: Tensor, on_clash: str, *, stays_connected: bool) -> None:
        if tensor.name not in self._inputs:
            name = self._inputs[tensor.name] = self._claim(key, on_clash)
            op = "PlaceholderWithDefault" if stays_connected else "Placeholder"
            dtype, shape = tf.as_dtype(tensor.dtype), tf.TensorShape(tensor.shape)
            interpose(self._graph_def, tensor.name, name, op, dtype=dtype, shape=shape)

    def add_output(self, key: str, tensor: Tensor, on_clash: str) -> None:
        if (key, tensor.name) not in self._outputs:
            name = self._outputs[key, tensor.name] = self._claim(key, on_clash)
            read = self._inputs.get(tensor.name, tensor.name)
            add_node(self._graph_def, name, "Identity", [read], T=tf.as_dtype(tensor.dtype))

    def in_place_of(self, signature: Signature) -> Signature:
        """Returns the signature on the new ops, as Predict if Serving would refuse its method."""

        def moved(tensor: Tensor, op: str) -> Tensor:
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
