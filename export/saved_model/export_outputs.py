"""Export outputs: the groups of tensors that a model offers to clients."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from estimator_base.errors import ModelError
from export.graphs.signatures import DEFAULT_SIGNATURE

PREDICT, CLASSIFY, REGRESS = "predict", "classify", "regress"
_USUAL_NAMES = {CLASSIFY: "classification", REGRESS: "regression"}


@dataclasses.dataclass(frozen=True)
class OutputSet:
    method: str
    tensors: Mapping[str, tf.Tensor]


def output_sets(spec: tf.estimator.EstimatorSpec) -> dict[str, OutputSet]:
    """Returns the model's `export_outputs`, led by a default that is always for Predict."""
    outputs = dict(spec.export_outputs)
    default = outputs.pop(DEFAULT_SIGNATURE)
    sets = {name: _output_set(name, output) for name, output in sorted(outputs.items())}
    first = _output_set(DEFAULT_SIGNATURE, default)
    if first.method != PREDICT:
        if not any(output is default for output in outputs.values()):
            name = _USUAL_NAMES[first.method]
            sets[f"default_{name}" if name in sets else name] = first
        first = OutputSet(PREDICT, predictions_of(spec))
    return {DEFAULT_SIGNATURE: first} | sets


def predictions_of(spec: tf.estimator.EstimatorSpec) -> dict[str, tf.Tensor]:
    return dict(tf.estimator.export.PredictOutput(spec.predictions).outputs)


def _output_set(name: str, output: Any) -> OutputSet:
    kinds = tf.estimator.export
    if isinstance(output, kinds.PredictOutput):
        return OutputSet(PREDICT, output.outputs)
    if isinstance(output, kinds.RegressionOutput):
        return OutputSet(REGRESS, {"outputs": output.value})
    if isinstance(output, kinds.ClassificationOutput):
        both = {"classes": output.classes, "scores": output.scores}
        return OutputSet(CLASSIFY, {key: t for key, t in both.items() if t is not None})
    raise ModelError(
        f"The export output {name!r} is a {type(output).__name__}, which cannot be served. "
        "Use PredictOutput, ClassificationOutput or RegressionOutput."
    )
