"""Labels that are text, which a model writes token by token."""

from collections.abc import Mapping
from typing import Any, Protocol

import numpy as np
import tensorflow as tf

from input_fns import Feature, Spec
from model_fns.tasks.base import ACCURACY, Array, Collected, Metric, PredictionTensors, Shape, Task


class SequenceDecoder(Protocol):
    """What a model gives this task's head in place of logits."""

    def decode(self) -> tf.Tensor:
        """Returns a text for each row."""

    def losses(self, labels: tf.Tensor) -> tf.Tensor:
        """Returns each row's loss, given its text."""


class SequenceTask(Task):
    """A model that writes words puts one space between them, so labels are compared that way."""

    output = "text"
    metrics: Mapping[str, Metric] = {"exact_match": ACCURACY}

    def predictions(self, logits: Any, label: Feature) -> tuple[dict[str, tf.Tensor], Any]:
        return {"text": logits.decode()}, {}

    def losses(self, logits: SequenceDecoder, labels: tf.Tensor, label: Feature) -> tf.Tensor:
        return logits.losses(labels)

    def metric_inputs(self, logits: Any, labels: tf.Tensor, label: Feature) -> PredictionTensors:
        texts = tf.strings.strip(labels)
        if label.unit == "words":
            texts = tf.strings.regex_replace(texts, r"\s+", " ")
        return PredictionTensors(texts, logits.decode())

    def fits(self, labels: Array, output_shape: Shape, label: Feature | None) -> bool:
        return labels.dtype.hasobject and output_shape == (None,)

    def collect(self, labels: Array, outputs: Array, spec: Spec, ids: Array | None) -> Collected:
        return {"labels": _normalized(labels, spec), "predicted": _normalized(outputs, spec)}


SEQUENCE = SequenceTask()


def _normalized(texts: Array, spec: Spec) -> Array:
    encoded = (text.encode() if isinstance(text, str) else text for text in texts)
    is_words = spec.label and spec.label.unit == "words"
    return np.array([b" ".join(t.split()) if is_words else t.strip() for t in encoded], object)
