"""Follows ids and columns forward through a graph, to the first weights that they meet."""

import dataclasses
import itertools
from typing import Literal

import tensorflow as tf

from trainer.warm_start import operands
from trainer.warm_start.layout import Axis, Layout, Places
from trainer.warm_start.operands import Weights, carriers, width

_KEEP_PLACES = operands.COPIES | operands.RESHAPES
_ELEMENTWISE = operands.SUMS | {"Mul", "Sub", "RealDiv", "Relu", "Tanh", "SelectV2", "Select"}


@dataclasses.dataclass(frozen=True)
class Flow:
    """What a tensor holds of the features."""

    places: Places
    # What `places` names: the last axis, all of a row's values, the one feature that they are
    # the tokens of, or nothing that is known.
    along: Literal["last", "row", "tokens"] | None
    # Whether it holds ids of the IdSpace, or something computed from their values.
    ids: Literal["plain", "changed"] | None = None
    is_unscaled: bool = True


class InputTracer:
    def __init__(self, layouts: dict[str, Layout], weights: Weights, ids: Places) -> None:
        self._layouts, self._weights, self._ids = layouts, weights, ids

    def trace(self, graph: tf.Graph, known: dict[str, Flow | None]) -> None:
        """Names axes in the layouts, given what some tensors hold."""
        flows = dict(known)
        for op in graph.get_operations():
            if any(flows.get(each.name) for each in op.inputs):
                flow = self._through(op, flows)
                for result in op.outputs:
                    is_test = flow and result.dtype == tf.bool  # As for padding, which is always 0.
                    kept = dataclasses.replace(flow, ids=None) if flow and is_test else flow
                    flows.setdefault(result.name, kept)

    def _through(self, op: tf.Operation, flows: dict[str, Flow | None]) -> Flow | None:
        if op.type in operands.GATHERS and self._weights.behind(op.inputs[0]):
            indices = flows.get(op.inputs[1].name)
            return self._gather(op, indices) if indices else None
        tensors = carriers(op.type, op.inputs[:])
        size = width(op.outputs[0]) if op.outputs else None
        if op.type in _ELEMENTWISE and size != 1:  # One factor for a whole row changes no place.
            carrying = [each for each in tensors if width(each) != 1]
        else:
            carrying = list(tensors)
        found = [flow for each in carrying if (flow := flows.get(each.name))]
        if not found:
            return None
        if op.type in operands.LAYERS and any(map(self._weights.behind, tensors)):
            self._layer(op, found[0])
            return None
        if op.type in ("Sum", "Mean") and self._pools_embeddings(op, found[0]):
            return None
        flow = self._combine(op, found, len(tensors), size)
        for name in itertools.chain(*map(self._weights.behind, tensors)):
            layout = self._layouts[name]
            if flow.along == "last" and not flow.ids and layout.shape == (size,):
                layout.name_axis(0, Axis("inputs", flow.places))
            else:
                self._depend(name, flow)
        return flow

    def _combine(self, op: tf.Operation, found: list[Flow], count: int, size: int | None) -> Flow:
        first, places = found[0], tuple(itertools.chain(*(each.places for each in found)))
        is_along_last = all(each.along == "last" for each in found)
        is_join = op.type == "ConcatV2"
        if is_join and is_along_last and len(found) == count and size == len(places):
            kinds = {each.ids for each in found}
            is_unscaled = all(each.is_unscaled for each in found)
            return Flow(places, "last", first.ids if len(kinds) == 1 else "changed", is_unscaled)
        if op.type in _KEEP_PLACES and first.along in ("last", "row") and size == len(places):
            return dataclasses.replace(first, along="last")
        if op.type in operands.COPIES or (op.type in operands.MOVES and first.along == "tokens"):
            return first
        ids = first.ids
        if any(each.ids for each in found):
            is_moved = op.type in operands.MOVES or is_join
            ids = "plain" if is_moved and all(f.ids == "plain" for f in found) else "changed"
        places = tuple(dict.fromkeys(places))
        is_same = is_along_last and all(each.places == places for each in found)
        keeps_axis = (op.type in _ELEMENTWISE or op.type in operands.POOLS) and size == len(places)
        return Flow(places, "last" if is_same and keeps_axis else None, ids, is_unscaled=False)

    def _gather(self, op: tf.Operation, indices: Flow) -> Flow:
        table, size = self._weights.read_by(op.inputs[0]), width(op.outputs[0])
        if table and indices.ids == "plain":
            spare = range(self._layouts[table].shape[0] - len(self._ids))
            self._layouts[table].name_axis(0, Axis("ids", (*self._ids, *spare)))
        else:
            for name in self._weights.behind(op.inputs[0]):
                self._depend(name, indices)
        if not (table and size and len(self._layouts[table].shape) == 2 and indices.along):
            return Flow(indices.places, None)
        places = tuple(itertools.product(indices.places, range(size)))
        return Flow(places, "last" if indices.along == "tokens" else "row")

    def _layer(self, op: tf.Operation, flow: Flow) -> None:
        if op.type == "Conv2D" and flow.along == "row" and not flow.ids:
            return  # Its filters suit an image of any size.
        kernel = self._weights.read_by(op.inputs[1])
        if kernel and op.type in operands.PRODUCTS and flow.along == "last" and not flow.ids:
            is_turned = op.get_attr("transpose_b" if op.type == "MatMul" else "adj_y")
            self._layouts[kernel].name_axis(-1 if is_turned else -2, Axis("inputs", flow.places))
            if flow.is_unscaled and not is_turned:
                self._layouts[kernel].bias = self._weights.bias_added_to(op.outputs[0])
        else:
            for name in itertools.chain(*map(self._weights.behind, op.inputs)):
                self._depend(name, flow)

    def _pools_embeddings(self, op: tf.Operation, flow: Flow) -> bool:
        is_embedded = flow.along == "row" and op.inputs[0].op.type in operands.GATHERS
        return is_embedded and str(tf.get_static_value(op.inputs[1])) == "1"

    def _depend(self, name: str, flow: Flow) -> None:
        self._layouts[name].depend_on("inputs", flow.places)
        self._layouts[name].depend_on("ids", self._ids if flow.ids else ())
