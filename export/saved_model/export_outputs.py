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
class ExportOutput:
    method: str
    tensors: Mapping[str, tf.Tensor]


def export_outputs_of(spec: tf.estimator.EstimatorSpec) -> dict[str, ExportOutput]:
    """Returns the model's `export_outputs`, led by a default that is always for Predict."""
    outputs = dict(spec.export_outputs)
    default = outputs.pop(DEFAULT_SIGNATURE)
    sets = {name: _output_set(name, output) for name, output in sorted(outputs.items())}
    first = _output_set(DEFAULT_SIGNATURE, default)
    if first.method != PREDICT:
        if not any(output is default for output in outputs.values()):
            name = _USUAL_NAMES[first.method]
            sets[f"default_{name}" if name in sets else name] = first
        first = ExportOutput(PREDICT, predictions_of(spec))
    return {DEFAULT_SIGNATURE: first} | sets


def predictions_of(spec: tf.estimator.EstimatorSpec) -> dict[str, tf.Tensor]:
    return dict(tf.estimator.export.PredictOutput(spec.predictions).outputs)


def _output_set(name: str, output: Any) -> ExportOutput:
    kinds = tf.estimator.export
    if isinstance(output, kinds.PredictOutput):
        return ExportOutput(PREDICT, output.outputs)
    if isinstance(output, kinds.RegressionOutput):
        return ExportOutput(REGRESS, {"outputs": output.value})
    if isinstance(output, kinds.ClassificationOutput):
        both = {"classes": output.classes, "scores": output.scores}
        return ExportOutput(CLASSIFY, {key: t for key, t in both.items() if t is not None})
    raise ModelError(
        f"The export output {name!r} is a {type(output).__name__}, which cannot be served.",
        "Use PredictOutput, ClassificationOutput or RegressionOutput.",
    )
