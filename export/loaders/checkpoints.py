"""Checkpoints as files and as values, with no graph."""

import re
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import tensorflow as tf
from numpy.typing import NDArray

from estimator_base.bridge.internals import running_ops_at_once
from estimator_base.errors import ExportError
from estimator_base.user_code import op_error_text

_AVERAGE = "/ExponentialMovingAverage"


def checkpoint_prefix(file: Path) -> str:
    """Takes the prefix itself, or any of the checkpoint's files."""
    return re.sub(r"\.(index|meta|data-\d+-of-\d+)$", "", str(file))


def averaged_variables(names: Collection[str]) -> dict[str, str]:
    """Returns the variable that each moving average among the names is of."""
    owners = {}
    for average in (name for name in names if name.endswith(_AVERAGE)):
        # An average made within a variable scope has that scope before its variable's whole name.
        parts = average.removesuffix(_AVERAGE).split("/")
        candidates = ("/".join(parts[start:]) for start in range(len(parts)))
        if owner := next((name for name in candidates if name in names), None):
            owners[average] = owner
    return owners


def write_checkpoint(prefix: str, values: Mapping[str, NDArray[Any]]) -> str:
    with running_ops_at_once():
        tensors = [tf.constant(value) for value in values.values()]
        names, slices = list(values), [""] * len(values)
        tf.raw_ops.SaveV2(
            prefix=prefix, tensor_names=names, shape_and_slices=slices, tensors=tensors
        )
    return prefix


def with_moving_averages(checkpoint: str | None, prefix: str) -> str:
    """Writes a copy in which each variable that has a moving average holds it."""
    values = {}
    try:
        if checkpoint:
            reader = tf.compat.v1.train.NewCheckpointReader(checkpoint)
            values = {name: reader.get_tensor(name) for name in reader.get_variable_to_shape_map()}
    except tf.errors.OpError as error:
        problem = f"Cannot read {checkpoint}: {op_error_text(error)}"
        raise ExportError(problem, "Copy it again.") from None
    averages = {owner: values[name] for name, owner in averaged_variables(values).items()}
    if not averages:
        fix = "Train with tf.train.ExponentialMovingAverage, or leave out --use_moving_averages."
        raise ExportError("These weights have no moving averages.", fix)
    return write_checkpoint(prefix, values | averages)
