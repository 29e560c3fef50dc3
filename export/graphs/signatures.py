"""A graph's signatures as plain values."""

import dataclasses
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import tensorflow as tf

from estimator_base.display import format_table
from export.graphs.nodes import ancestors
from export.graphs.private import MetaGraphDef
from input_fns.features import describe_tensor

DEFAULT_SIGNATURE = "serving_default"
_NOT_FOR_CLIENTS = ("__saved_model_init_op", "__saved_model_train_op")


@dataclasses.dataclass(frozen=True)
class TensorInfo:
    name: str
    dtype: str
    # None for a size that varies, or in place of the whole shape when the rank is not known.
    shape: tuple[int | None, ...] | None

    @classmethod
    def from_info(cls, info: Any) -> "TensorInfo":
        shape = tf.TensorShape(info.tensor_shape)
        dtype = tf.as_dtype(info.dtype).base_dtype.name if info.dtype else "unknown"
        dtype = dtype if info.name else "composite"
        return cls(info.name, dtype, None if shape.rank is None else tuple(shape.as_list()))

    @classmethod
    def of(cls, tensor: tf.Tensor) -> "TensorInfo":
        shape = None if tensor.shape.rank is None else tuple(tensor.shape.as_list())
        return cls(tensor.name, tensor.dtype.base_dtype.name, shape)

    def to_info(self) -> Any:
        dtype, shape = tf.as_dtype(self.dtype).as_datatype_enum, tf.TensorShape(self.shape)
        return tf.compat.v1.TensorInfo(name=self.name, dtype=dtype, tensor_shape=shape.as_proto())

    def __str__(self) -> str:
        return describe_tensor(self.dtype, self.shape)


@dataclasses.dataclass(frozen=True)
class Signature:
    method: str
    inputs: Mapping[str, TensorInfo]
    outputs: Mapping[str, TensorInfo]

    @property
    def fed(self) -> list[str]:
        return [tensor.name for tensor in self.inputs.values()]

    def ops_behind(self, nodes: dict[str, Any], also_fed: Iterable[str] = ()) -> set[str]:
        """Returns the names of the ops that a call runs."""
        outputs = (tensor.name for tensor in self.outputs.values())
        return ancestors(nodes, outputs, [*self.fed, *also_fed])

    def map(self, change: Callable[[TensorInfo], TensorInfo]) -> "Signature":
        inputs, outputs = (
            {k: change(t) for k, t in side.items()} for side in (self.inputs, self.outputs)
        )
        return Signature(self.method, inputs, outputs)

    def to_proto(self) -> Any:
        inputs, outputs = (
            {k: t.to_info() for k, t in side.items()} for side in (self.inputs, self.outputs)
        )
        return tf.compat.v1.saved_model.build_signature_def(
            inputs, outputs, f"tensorflow/serving/{self.method}"
        )

    def __str__(self) -> str:
        sides = {"feed": self.inputs, "fetch": self.outputs}
        return format_table(
            (side, tensor.name, tensor, "" if tensor.name == f"{key}:0" else f"key: {key}")
            for side, tensors in sides.items()
            for key, tensor in tensors.items()
        )


def signatures_of(graph: MetaGraphDef) -> dict[str, Signature]:
    """Returns the signatures by name, the default first."""

    def tensors(infos: Mapping[str, Any]) -> dict[str, TensorInfo]:
        return {key: TensorInfo.from_info(infos[key]) for key in sorted(infos)}

    found = sorted(graph.signature_def.items(), key=lambda i: (i[0] != DEFAULT_SIGNATURE, i[0]))
    return {
        name: Signature(
            each.method_name.rpartition("/")[2] or "predict",
            tensors(each.inputs),
            tensors(each.outputs),
        )
        for name, each in found
        if name not in _NOT_FOR_CLIENTS
    }
