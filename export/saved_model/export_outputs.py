"""Export outputs: the groups of tensors that a model offers to clients."""

from collections.abc import Mapping
from typing import NamedTuple

import tensorflow as tf

from estimator_base.errors import ModelError
from export.graphs.signatures import DEFAULT_SIGNATURE
from export.serving.protocol import CLASSIFY, PREDICT, REGRESS

_USUAL_NAMES = {CLASSIFY: "classification", REGRESS: "regression"}


class ExportOutput(NamedTuple):
    """The tensors of one of a model's `export_outputs`, and the method that serves them."""

    name: str
    method: str
    tensors: Mapping[str, tf.Tensor]


def export_outputs_of(spec: tf.estimator.EstimatorSpec) -> dict[str, ExportOutput]:
    """Returns the model's `export_outputs`, led by a default that is always for Predict."""
    outputs = dict(spec.export_outputs)
    default = outputs.pop(DEFAULT_SIGNATURE)
    named = {name: _export_output(name, output) for name, output in sorted(outputs.items())}
    first = _export_output(DEFAULT_SIGNATURE, default)
    if first.method != PREDICT:
        if not any(output is default for output in outputs.values()):
            name = _USUAL_NAMES[first.method]
            name = f"default_{name}" if name in named else name
            named[name] = first._replace(name=name)
        first = ExportOutput(DEFAULT_SIGNATURE, PREDICT, predictions_of(spec))
    return {DEFAULT_SIGNATURE: first} | named


def predictions_of(spec: tf.estimator.EstimatorSpec) -> dict[str, tf.Tensor]:
    return dict(tf.estimator.export.PredictOutput(spec.predictions).outputs)


def _export_output(name: str, output: tf.estimator.export.ExportOutput) -> ExportOutput:
    kinds = tf.estimator.export
    if isinstance(output, kinds.PredictOutput):
        return ExportOutput(name, PREDICT, output.outputs)
    if isinstance(output, kinds.RegressionOutput):
        return ExportOutput(name, REGRESS, {"outputs": output.value})
    if isinstance(output, kinds.ClassificationOutput):
        both = {"classes": output.classes, "scores": output.scores}
        return ExportOutput(name, CLASSIFY, {key: t for key, t in both.items() if t is not None})
    raise ModelError(
        f"The export output {name!r} is a {type(output).__name__}, which cannot be served.",
        "Use PredictOutput, ClassificationOutput or RegressionOutput.",
    )
