"""Rows as columns: the raw features, the labels, and the stored output of preprocessing."""

import math
from collections.abc import Collection, Iterable, Iterator
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from export.loaders.loaded_graph import new_session_config
from input_fns import Arrays, Spec
from model_fns.preprocessing import cache_encoded, encode_features


class Key(NamedTuple):
    # "raw", "label" or "encoded".
    role: str
    name: str = ""


Part: TypeAlias = dict[Key, NDArray[Any]]

# What a string takes in a NumPy array and then in a tensor, if it is short.
_BYTES_A_STRING = 40


class Encoder:
    """Runs the very ops that the export will, on many rows at once."""

    def __init__(self, spec: Spec) -> None:
        self.spec = spec
        with tf.Graph().as_default() as graph:
            self._raw = spec.placeholders()
            encoded = encode_features(self._raw, spec)
            self._session = tf.compat.v1.Session(graph=graph, config=new_session_config())
            self._session.run(tf.compat.v1.tables_initializer())
        self.outputs = {Key("encoded", name): tensor for name, tensor in encoded.items()}

    def __call__(self, part: Arrays) -> Part:
        feeds = {self._raw[name]: values for name, values in part.features.items()}
        return self._session.run(self.outputs, feeds)


class Columns:
    """Offers the model every column, and computes only those that it turns out to use."""

    def __init__(self, parts: Iterable[Arrays], encoder: Encoder | None) -> None:
        """With an encoder, `model_fns.preprocess` gets stored results rather than working anew."""
        self._parts, self._encoder = parts, encoder
        self.first = next(iter(parts))
        self.layout = {
            key: tf.TensorSpec([None, *array.shape[1:]], tf.as_dtype(array.dtype))
            for key, array in _given(self.first).items()
        }
        if encoder:
            self.layout |= {k: tf.TensorSpec(t.shape, t.dtype) for k, t in encoder.outputs.items()}

    @property
    def bytes_a_row(self) -> int:
        return sum(
            math.prod(each.shape[1:])
            * (_BYTES_A_STRING if each.dtype == tf.string else each.dtype.size)
            for each in self.layout.values()
        )

    def parts(self, keys: Collection[Key], only: Arrays | None = None) -> Iterator[Part]:
        """Yields the given columns of each part, or of `only`."""
        for part in self._parts if only is None else [only]:
            columns = _given(part)
            if self._encoder and any(key.role == "encoded" for key in keys):
                columns |= self._encoder(part)
            yield {key: columns[key] for key in keys}

    def as_input(self, batch: dict[Key, tf.Tensor]) -> tuple[dict[str, tf.Tensor], Any]:
        """Returns what an input_fn gives for a batch."""

        def of_role(role: str) -> dict[str, tf.Tensor]:
            return {key.name: tensor for key, tensor in batch.items() if key.role == role}

        features = of_role("raw")
        if self.first.transform:
            features = self.first.transform(features)
        elif self._encoder:
            cache_encoded(self._encoder.spec, features, of_role("encoded"))
        return features, batch.get(Key("label"))


def used_keys(batch: dict[Key, tf.Tensor]) -> frozenset[Key]:
    """Call it once the model is built."""
    return frozenset(
        key for key, tensor in batch.items() if tensor.consumers() or key.role == "label"
    )


def rows_in(part: Part) -> int:
    return len(next(iter(part.values())))


def concatenate(parts: list[Part]) -> Part:
    if len(parts) == 1:
        return parts[0]
    return {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}


def _given(part: Arrays) -> Part:
    raw = {Key("raw", name): values for name, values in part.features.items()}
    return raw if part.labels is None else raw | {Key("label"): part.labels}
