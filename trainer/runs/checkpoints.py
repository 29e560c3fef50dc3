"""The checkpoints in a run's folder."""

import re
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tensorflow as tf
from google.protobuf import text_format

from estimator_base.errors import ConfigError, ModelError, listing
from estimator_base.files import flush_to_disk, write_atomically
from estimator_base.fingerprints import files_fingerprint
from estimator_base.op_errors import op_error_text
from trainer.model import Built, mode_name

_STATE_FILE = "checkpoint"
_PREFIX = "model.ckpt"
_LARGE_GRAPH_BYTES = 16 * 2**20


def is_small(graph: tf.Graph) -> bool:
    """A graph with data baked into it is not worth a copy in every checkpoint and event file."""
    constants = (op.outputs[0] for op in graph.get_operations() if op.type == "Const")
    return (
        sum(each.shape.num_elements() * each.dtype.size for each in constants) < _LARGE_GRAPH_BYTES
    )


def step_of(checkpoint: str) -> int:
    return int(checkpoint.rpartition("-")[2])


def weights_fingerprint(checkpoint: str) -> str:
    """The index holds a checksum of each tensor."""
    return files_fingerprint([Path(f"{checkpoint}.index")])


class Checkpoints:
    """Keeps Estimator's usual files, but does the listing and deleting itself.

    A Saver may list absolute paths, and then deletes the original's files from within a copy.
    """

    def __init__(self, folder: Path, keep: int) -> None:
        self.folder, self._keep = folder, keep
        self._interim: list[str] = []

    def latest(self) -> str | None:
        names = self._listed()
        return str(self.folder / names[-1]) if names else None

    def at(self, step: int | None) -> str:
        """Returns the checkpoint of a step, or else the latest."""
        path = str(self.folder / f"{_PREFIX}-{step}") if step else self.latest()
        if not (path and Path(f"{path}.index").exists()):
            steps = listing(map(step_of, self._listed()))
            raise ConfigError(
                f"{self.folder} has no checkpoint of step {step}. Choose from: {steps}."
            )
        return path

    def step(self) -> int:
        latest = self.latest()
        return step_of(latest) if latest else 0

    def save(
        self, session: tf.compat.v1.Session, saver: tf.compat.v1.train.Saver, step: int
    ) -> None:
        name = f"{_PREFIX}-{step}"
        names = [*(each for each in self._listed() if each not in (name, *self._interim)), name]
        kept, dropped = names[-self._keep :], names[: -self._keep] + self._interim
        state = tf.compat.v1.train.generate_checkpoint_state_proto("/", name, list(kept))
        try:
            with_graph = is_small(session.graph)
            saver.save(
                session, str(self.folder / name), write_meta_graph=with_graph, write_state=False
            )
            flush_to_disk(self.folder.glob(f"{name}.*"))
            write_atomically(self.folder / _STATE_FILE, text_format.MessageToString(state))
        except (OSError, tf.errors.OpError) as error:
            self.remove_unfinished()
            raise ConfigError(
                f"Cannot save step {step:,} in {self.folder}: {op_error_text(error)} Check the "
                "folder's free space and permissions, then run the same command."
            ) from error
        for each in dropped:
            for file in self.folder.glob(f"{each}.*"):
                file.unlink()
        self._interim = []

    def replace_with_next(self) -> None:
        """Keeps the latest checkpoint, which nobody asked for, from pushing out one that was."""
        self._interim = self._listed()[-1:]

    def remove_unfinished(self) -> None:
        """Removes what a killed save left behind, which is always past the latest step."""
        latest = self.step()
        for path in self.folder.glob(f"{_PREFIX}-*"):
            found = re.match(rf"{_PREFIX}-(\d+)(_temp|\.(index|meta|data-))", path.name)
            if found and (int(found[1]) > latest or path.is_dir()):
                shutil.rmtree(path) if path.is_dir() else path.unlink()

    def check_fit(self, built: Mapping[str, Built]) -> None:
        """Refuses variables that differ between the modes, or from the latest checkpoint's.

        Estimator would restore a checkpoint's old shapes without a word.
        """
        shapes = {mode: _saved_shapes(each) for mode, each in built.items()}
        if trained := shapes.get(tf.estimator.ModeKeys.TRAIN):
            for mode, used in shapes.items():
                if untrained := [name for name in used if used[name] != trained.get(name)]:
                    raise ModelError(
                        f"In {mode_name(mode)} mode the model has variables that training lacks "
                        f"or shapes differently: {listing(untrained)}. Build the same layers in "
                        "every mode, from tf.keras rather than Keras 3."
                    )
        if latest := self.latest():
            saved = self._shapes_in(latest)
            for each in shapes.values():
                self._compare(each, saved)
            if trained and _saves_only(trained, built[tf.estimator.ModeKeys.TRAIN].graph):
                self._compare(dict.fromkeys(saved) | trained, saved)

    def _compare(self, wanted: Mapping[str, Any], saved: Mapping[str, list[int]]) -> None:
        differences = [
            f"{name} is {saved.get(name, 'missing')} there and "
            f"{'missing' if shape is None else shape} in the model"
            for name, shape in wanted.items()
            if saved.get(name) != shape
        ]
        if differences:
            raise ConfigError(
                f"The checkpoint in {self.folder} has other variables: {listing(differences, 3)}. "
                "Use the params it was trained with, or a new --model_dir."
            )

    def _shapes_in(self, checkpoint: str) -> dict[str, list[int]]:
        try:
            return dict(tf.train.list_variables(checkpoint))
        except (tf.errors.OpError, ValueError, RuntimeError) as error:
            raise ConfigError(
                f"Cannot read {checkpoint}: {op_error_text(error)} Restore its files, or use a "
                "new --model_dir."
            ) from error

    def _listed(self) -> list[str]:
        state = tf.train.get_checkpoint_state(str(self.folder))
        paths = [*state.all_model_checkpoint_paths, state.model_checkpoint_path] if state else []
        return list(reversed(dict.fromkeys(Path(path).name for path in reversed(paths))))


def _saves_only(shapes: Mapping[str, list[int]], graph: tf.Graph) -> bool:
    keys = tf.compat.v1.GraphKeys
    everything = graph.get_collection(keys.GLOBAL_VARIABLES)
    return len(everything) == len(shapes) and not graph.get_collection(keys.SAVEABLE_OBJECTS)


def _saved_shapes(built: Built) -> dict[str, list[int]]:
    """Returns the variables that a checkpoint holds under their own names."""
    keys = tf.compat.v1.GraphKeys
    if built.has_own_saver:
        return {}
    return {
        variable.op.name: variable.shape.as_list()
        for variable in built.graph.get_collection(keys.GLOBAL_VARIABLES)
        # A partitioned variable is saved whole, under another name.
        if variable.shape.is_fully_defined() and "/part_" not in variable.op.name
    }
