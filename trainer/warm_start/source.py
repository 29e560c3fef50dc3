"""Finds the weights that `--warm_start` names, with the spec and graph that go with them."""

import dataclasses
from pathlib import Path
from typing import Any

import tensorflow as tf
from numpy.typing import NDArray

from estimator_base.errors import ConfigError
from estimator_base.user_code import op_error_text
from export.loaders.checkpoints import checkpoint_prefix
from export.store import saved_model_in
from input_fns import Spec
from trainer.exports import spec_of
from trainer.runs.checkpoints import Checkpoints
from trainer.runs.record import read_record


class NothingToLoad(ConfigError):
    """The source of a warm start has no weights that the model can use."""


@dataclasses.dataclass(frozen=True)
class Source:
    # A SavedModel's folder or a checkpoint's prefix.
    path: Path
    checkpoint: str
    spec: Spec | None

    def read(self, names: list[str]) -> dict[str, NDArray[Any]]:
        """Returns those of the variables that it has."""
        try:
            reader = tf.compat.v1.train.NewCheckpointReader(self.checkpoint)
            return {name: reader.get_tensor(name) for name in names if reader.has_tensor(name)}
        except (tf.errors.OpError, ValueError, RuntimeError, IndexError) as error:
            raise ConfigError(
                f"--warm_start cannot read {self.checkpoint}: {op_error_text(error)} Copy it again."
            ) from None


def find_source(given: Path) -> Source:
    if not given.is_dir():
        prefix = checkpoint_prefix(given)
        if not Path(f"{prefix}.index").exists():
            raise ConfigError(f"--warm_start: there is no folder or checkpoint {given}.")
        return _checkpoint(Path(prefix))
    checkpoints = Checkpoints(given, keep=1)
    if latest := checkpoints.latest():
        best_step = getattr(read_record(given), "best_step", None)
        return _checkpoint(Path(checkpoints.at(best_step) if best_step else latest))
    if folder := saved_model_in(given):
        return _saved_model(folder.path)
    raise NothingToLoad(
        f"--warm_start: {given} holds no checkpoint or SavedModel. Give the folder of a run or "
        "an export, or a checkpoint's prefix."
    )


def _checkpoint(prefix: Path) -> Source:
    if prefix.name == prefix.parent.name == "variables":
        return _saved_model(prefix.parent.parent)
    record = read_record(prefix.parent)
    return Source(prefix, str(prefix), Spec.from_json(record.spec) if record else None)


def _saved_model(folder: Path) -> Source:
    if not (folder / "variables/variables.index").exists():
        raise NothingToLoad(
            f"--warm_start: {folder} is frozen, so it has no variables. Give its run's folder."
        )
    return Source(folder, str(folder / "variables/variables"), spec_of(folder))
