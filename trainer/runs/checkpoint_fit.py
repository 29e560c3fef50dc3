"""Whether a model's variables agree between its modes, and with a checkpoint."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tensorflow as tf

from estimator_base.errors import ConfigError, ModelError, listing
from trainer.model import Built, mode_name


def check_fit(built: Mapping[str, Built], checkpoint: str | None) -> None:
    """Estimator would restore a checkpoint's old shapes without a word."""
    shapes = {mode: _saved_shapes(each) for mode, each in built.items()}
    if trained := shapes.get(tf.estimator.ModeKeys.TRAIN):
        for mode, used in shapes.items():
            if untrained := [name for name in used if used[name] != trained.get(name)]:
                raise ModelError(
                    f"In {mode_name(mode)} mode the model has variables that training lacks "
                    f"or shapes differently: {listing(untrained)}. Build the same layers in "
                    "every mode, from tf.keras rather than Keras 3."
                )
    if checkpoint:
        saved, folder = dict(tf.train.list_variables(checkpoint)), Path(checkpoint).parent
        for mode, each in built.items():
            # A model's own Saver may leave variables out, or save them under other names.
            same_names = {k: shape for k, shape in _shapes(each.graph).items() if k in saved}
            _compare(same_names | shapes[mode], saved, folder)
        if trained and _saves_only(trained, built[tf.estimator.ModeKeys.TRAIN].graph):
            _compare(dict.fromkeys(saved) | trained, saved, folder)


def _compare(wanted: Mapping[str, Any], saved: Mapping[str, list[int]], folder: Path) -> None:
    differences = [
        f"{name} is {saved.get(name, 'missing')} there and "
        f"{'missing' if shape is None else shape} in the model"
        for name, shape in wanted.items()
        if saved.get(name) != shape
    ]
    if differences:
        raise ConfigError(
            f"The checkpoint in {folder} has other variables: {listing(differences, 3)}. "
            "Use the params it was trained with, or a new --model_dir."
        )


def _saves_only(shapes: Mapping[str, list[int]], graph: tf.Graph) -> bool:
    keys = tf.compat.v1.GraphKeys
    everything = graph.get_collection(keys.GLOBAL_VARIABLES)
    return len(everything) == len(shapes) and not graph.get_collection(keys.SAVEABLE_OBJECTS)


def _saved_shapes(built: Built) -> dict[str, list[int]]:
    """Returns the variables that a checkpoint holds under their own names."""
    return {} if built.has_own_saver else _shapes(built.graph)


def _shapes(graph: tf.Graph) -> dict[str, list[int]]:
    return {
        variable.op.name: variable.shape.as_list()
        for variable in graph.get_collection(tf.compat.v1.GraphKeys.GLOBAL_VARIABLES)
        # A partitioned variable is saved whole, under another name.
        if variable.shape.is_fully_defined() and "/part_" not in variable.op.name
    }
