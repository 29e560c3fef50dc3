"""Keras's own files, by way of a temporary SavedModel."""

import dataclasses
import importlib
import json
import tempfile
import zipfile
from pathlib import Path
from typing import Any

import tensorflow as tf

from estimator_base.bridge.internals import running_ops_at_once
from estimator_base.errors import ExportError
from export.sources.source import Source

KERAS_SUFFIXES = (".h5", ".hdf5", ".keras")


def read_keras_file(path: Path) -> Source:
    scratch = tempfile.TemporaryDirectory()
    try:
        with running_ops_at_once():
            keras = importlib.import_module("keras" if _version(path) >= 3 else "tf_keras")
            _save(keras.models.load_model(str(path), compile=False), scratch.name)
    except Exception as error:  # Keras and h5py raise every kind.
        raise ExportError(
            f"Cannot load {path} as a whole Keras model: {error!s:.400}. It must come from "
            "model.save, with known inputs and no custom layers."
        ) from error
    return dataclasses.replace(
        Source.of_saved_model(Path(scratch.name)), path=path, scratch=scratch
    )


def _version(path: Path) -> int:
    """Keras 2 and Keras 3 each read only their own files reliably."""
    import h5py

    if zipfile.is_zipfile(path):
        version = json.loads(zipfile.Path(path, "metadata.json").read_bytes())["keras_version"]
    else:
        with h5py.File(path) as file:
            version = file.attrs["keras_version"]
    return int(tf.compat.as_text(version).partition(".")[0])


def _save(model: Any, folder: str) -> None:
    specs = {
        each.name.partition(":")[0]: tf.TensorSpec([None, *each.shape[1:]], each.dtype)
        for each in model.inputs
    }

    @tf.function
    def serve(**inputs: tf.Tensor) -> dict[str, tf.Tensor]:
        # A Sequential model has `inputs` but may lack `input`, which shows how they are nested.
        nesting = model.input if len(specs) > 1 or hasattr(model, "input") else None
        outputs = model(
            tf.nest.pack_sequence_as(nesting, [inputs[name] for name in specs]), training=False
        )
        if isinstance(outputs, dict):
            return outputs
        names = getattr(model, "output_names", None) or [model.layers[-1].name]
        return dict(zip(names, tf.nest.flatten(outputs), strict=True))

    holder = tf.Module()
    holder.weights = [
        each if isinstance(each, tf.Variable) else each.value for each in model.variables
    ]
    holder.model = model if isinstance(model, tf.Module) else None
    tf.saved_model.save(holder, folder, serve.get_concrete_function(**specs))
