"""Follows the label back from a graph's outputs, to the last weights before them."""

import dataclasses
from collections.abc import Iterable, Iterator

import tensorflow as tf

from input_fns import Feature
from trainer.warm_start import operands
from trainer.warm_start.layout import Axis, Layout
from trainer.warm_start.operands import Weights, carriers, width

_KEEP_LAST_AXIS = (
    operands.COPIES
    | operands.RESHAPES
    | operands.SUMS
    | operands.POOLS
    | {"Mul", "RealDiv", "Softmax", "LogSoftmax", "Sigmoid"}
)


@dataclasses.dataclass(frozen=True)
class Odds:
    """The one logit that stands for two classes."""

    against: str
    of: str


def trace_classes(
    outputs: list[tf.Tensor], label: Feature, layouts: dict[str, Layout], weights: Weights
) -> set[str]:
    """Names the class axes, and returns the tensors that have a value for each class."""
    names = tuple(label.vocabulary or map(str, range(label.classes or 0)))
    axes = {len(names): Axis("classes", names)}
    if len(names) == 2:
        axes[1] = Axis("classes", (Odds(*names),))
    scores = [each.op.inputs[0] if each.op.type == "ArgMax" else each for each in _copied(outputs)]
    traced: set[str] = set()
    for size, axis in axes.items():
        starts = [each for each in scores if width(each) == size and each.dtype.is_floating]
        for tensor, name, index in _last_weights(starts, weights, size):
            traced.add(tensor.name)
            if name:
                layouts[name].name_axis(index, axis)
    # Any other last weights may well stand for classes, in a way that is not known.
    left, seen = list(outputs), set(traced)
    for tensor in left:
        if tensor.name not in seen:
            seen.add(tensor.name)
            op = tensor.op
            found = [name for each in op.inputs for name in weights.behind(each)]
            for name in found:
                layouts[name].depend_on("classes", names)
            if not (found and op.type in operands.LAYERS):
                left += carriers(op.type, op.inputs[:])
    return traced


def trace_number(output: tf.Tensor, layouts: dict[str, Layout], weights: Weights) -> set[str]:
    """Marks the weights that a standardised label is linear in, and returns the sum's tensors."""
    found = list(_last_weights([output], weights, 1))
    if bias := weights.bias_added_to(output):
        for name in (name for _, name, _ in found if name):
            layouts[name].in_label = "bias" if name == bias else "term"
    return {tensor.name for tensor, _, _ in found}


def _copied(tensors: Iterable[tf.Tensor]) -> Iterator[tf.Tensor]:
    """Looks through what turns a class id into a prediction."""
    for tensor in tensors:
        while tensor.op.type in operands.MOVES and not tensor.dtype.is_floating:
            tensor = tensor.op.inputs[int(tensor.op.type in operands.GATHERS)]
        yield tensor


def _last_weights(
    starts: list[tf.Tensor], weights: Weights, size: int
) -> Iterator[tuple[tf.Tensor, str | None, int]]:
    """Yields the tensors that share the last axis, with any variable that has it, and where."""
    left, seen = list(starts), set()
    for tensor in left:
        op = tensor.op
        if tensor.name in seen or width(tensor) != size:
            continue
        seen.add(tensor.name)
        if name := weights.read_by(tensor):
            yield tensor, name, -1
        elif op.type == "MatMul" and (name := weights.read_by(op.inputs[1])):
            yield tensor, name, 0 if op.get_attr("transpose_b") else -1
        elif op.type in operands.GATHERS and (name := weights.read_by(op.inputs[0])):
            yield tensor, name, -1
        elif op.type in _KEEP_LAST_AXIS:
            parts = [each for each in carriers(op.type, op.inputs[:]) if width(each) == size]
            if parts:
                yield tensor, None, -1
                left += parts
