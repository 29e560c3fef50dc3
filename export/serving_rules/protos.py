"""Reads and writes the tensors and Examples in gRPC's messages, as TensorFlow Serving does."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from export.graphs.signatures import Signature, Tensor
from export.serving_rules.refusals import LARGEST_REQUEST, BadRequest, key_problems, too_large

# Serving replies in these fields, and never in `tensor_content`.
_FIELDS = {
    **dict.fromkeys(["int8", "int16", "int32", "uint8", "uint16"], "int_val"),
    **{name: f"{name}_val" for name in ("bool", "int64", "uint32", "uint64")},
    "float32": "float_val",
    "float64": "double_val",
    "object": "string_val",
}


def read_inputs(sent: Mapping[str, Any], signature: Signature) -> dict[str, NDArray[Any]]:
    """Takes the `inputs` of a Predict request, and gives them in the signature's order."""
    if set(sent) != signature.inputs.keys():
        raise BadRequest(*key_problems(sent, signature, "The request"))
    return {key: _read_tensor(sent[key], key, each) for key, each in signature.inputs.items()}


def _read_tensor(proto: Any, key: str, tensor: Tensor) -> NDArray[Any]:
    if tensor.dtype == "composite":
        raise BadRequest((f"Predict cannot carry the sparse or ragged {key}.", "Export it dense."))
    wanted = tf.as_dtype(tensor.dtype)
    if proto.dtype != wanted.as_datatype_enum:
        known = proto.DESCRIPTOR.fields_by_name["dtype"].enum_type.values_by_number
        got = known[proto.dtype].name if proto.dtype in known else proto.dtype
        fix = f"Use tf.make_tensor_proto(values, tf.{tensor.dtype})."
        raise BadRequest((f"The input {key} takes {tensor}, but got {got}.", fix))
    shape = [dim.size for dim in proto.tensor_shape.dim]
    malformed = f"The input {key} does not hold values for its shape {shape!s:.80}."
    if min(shape, default=0) < 0 or len(shape) > 32 or proto.tensor_shape.unknown_rank:
        raise BadRequest((malformed, "Give every size."))
    # A short list is filled up with its last value, so a small message can ask for any size.
    count = math.prod(shape)
    filler = len(proto.string_val[-1]) if 0 < len(proto.string_val) < count else 0
    if count * (wanted.size + filler) > LARGEST_REQUEST:
        raise too_large(f"The input {key}")
    try:
        return np.asarray(tf.make_ndarray(proto))
    except (ValueError, TypeError, OverflowError):
        raise BadRequest((malformed, "Use tf.make_tensor_proto.")) from None


def write_tensor(array: NDArray[Any], proto: Any) -> None:
    if (field := _FIELDS.get(array.dtype.name)) is None:
        proto.CopyFrom(tf.make_tensor_proto(array))
        return
    proto.dtype = tf.as_dtype(array.dtype).as_datatype_enum
    proto.tensor_shape.SetInParent()
    for size in array.shape:
        proto.tensor_shape.dim.add(size=size)
    values = array.ravel().tolist()
    if array.dtype.hasobject:  # An input that is only passed through may still be text.
        values = [each.encode() if type(each) is str else each for each in values]
    getattr(proto, field).extend(values)


def read_examples(input: Any) -> list[bytes]:
    """Takes the `input` of a Classify or Regress request."""
    shared = input.example_list_with_context
    examples = [
        each.SerializeToString() for each in (*input.example_list.examples, *shared.examples)
    ]
    return with_context(shared.context.SerializeToString(), examples)


def with_context(context: bytes, examples: Sequence[bytes]) -> list[bytes]:
    """Two serialized Examples, one after the other, parse as one with the features of both."""
    if len(context) * len(examples) > LARGEST_REQUEST:
        raise too_large("The context, copied into every example,")
    return [context + example for example in examples]
