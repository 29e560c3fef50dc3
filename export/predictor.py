"""Calls a SavedModel from Python."""

import os
from collections.abc import Callable, Mapping
from typing import Any, Self

import tensorflow as tf
from numpy.typing import NDArray

from estimator_base.bridge.internals import session_callable
from estimator_base.errors import ExportError, listing, suggest
from estimator_base.op_errors import op_error_text
from export.feeds import feed_converter
from export.graphs.saved_model_file import read_saved_model, serving_graph
from export.graphs.signatures import DEFAULT_SIGNATURE, Signature, signatures_of
from export.versions import find_saved_model

_Call = Callable[[Mapping[str, Any]], dict[str, NDArray[Any]]]


class Predictor:
    """A loaded SavedModel: `{name: array}` in, `{name: array}` out. Threads may share it."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        folder = find_saved_model(path)
        graph = serving_graph(read_saved_model(folder))
        self.path = str(folder)
        self.signatures: dict[str, Signature] = signatures_of(graph)
        self._calls: dict[tuple[str, ...], _Call] = {}
        # Running on the caller's thread saves more than a small model's ops take.
        config = tf.compat.v1.ConfigProto(
            inter_op_parallelism_threads=-1, allow_soft_placement=True
        )
        self._session = tf.compat.v1.Session(graph=tf.Graph(), config=config)
        try:
            with self._session.graph.as_default():
                loader = (
                    tf.compat.v1.saved_model.load.__wrapped__
                )  # Without its deprecation notice.
                loader(self._session, graph.meta_info_def.tags, self.path, clear_devices=True)
        except (tf.errors.OpError, ValueError, KeyError) as error:
            self.close()
            raise ExportError(
                f"Cannot load {folder}: {op_error_text(error)} Copy or export it again."
            ) from error

    def __call__(
        self, inputs: Mapping[str, Any], signature: str = DEFAULT_SIGNATURE
    ) -> dict[str, NDArray[Any]]:
        """Runs a batch. Inputs go by their signature key or by their `name:0`."""
        try:
            key = (signature, *inputs.keys())
        except AttributeError:
            example = listing(f'"{key}": ...' for key in self._signature(signature).inputs)
            raise ExportError(f"Give the inputs by name, as in {{{example}}}.") from None
        if key not in self._calls:
            self._calls[key] = self._prepare(signature, list(inputs.keys()))
        try:
            return self._calls[key](inputs)
        except tf.errors.OpError as error:
            raise ExportError(f"The model refused these inputs: {op_error_text(error)}") from error

    def close(self) -> None:
        """Frees the model's memory."""
        self._calls.clear()
        self._session.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _signature(self, name: str) -> Signature:
        if name not in self.signatures:
            raise ExportError(f"There is no signature {name!r}. {suggest(name, self.signatures)}")
        return self.signatures[name]

    def _prepare(self, name: str, given: list[str]) -> _Call:
        signature = self._signature(name)
        known = {tensor.name: tensor for tensor in signature.inputs.values()} | {**signature.inputs}
        for key in given:
            if key not in known:
                hint = suggest(str(key), signature.inputs)
                raise ExportError(f"The signature {name} has no input {key!r}. {hint}")
        fed = [known[key].name for key in given]
        if missing := [key for key, tensor in signature.inputs.items() if tensor.name not in fed]:
            wanted = listing(f"{key} ({signature.inputs[key]})" for key in missing)
            raise ExportError(f"The signature {name} also needs {wanted}.")
        converters = [(key, feed_converter(key, known[key])) for key in given]
        outputs = list(signature.outputs)
        run = session_callable(self._session, [signature.outputs[k].name for k in outputs], fed)

        def call(inputs: Mapping[str, Any]) -> dict[str, NDArray[Any]]:
            values = run(*[convert(inputs[key]) for key, convert in converters])
            return dict(zip(outputs, values, strict=False))

        return call


def load_predictor(path: str | os.PathLike[str]) -> Predictor:
    """Loads a version folder, or the newest version in an export folder or a run's folder.

    Loading runs the model's graph, so load only models that you trust.
    """
    return Predictor(path)
