"""The checkpoints that other code left in a folder. They are never deleted or replaced."""

import re
from pathlib import Path

import tensorflow as tf
from google.protobuf import text_format

from estimator_base.errors import ConfigError
from estimator_base.storage.folder import Storage

STATE_FILE = "checkpoint"
# A file or folder of a checkpoint, finished or not. The first group is the checkpoint's name.
CHECKPOINT_FILE = re.compile(r"(.+?)(_temp\w*|\.(index|meta|data-\d+-of-\d+)(\.te?mp\w*)?)")


def step_of(checkpoint: str) -> int:
    if (step := step_if_known(Path(checkpoint))) is None:
        raise ConfigError(f"{checkpoint} has no global step.", "Use another checkpoint.")
    return step


def step_if_known(checkpoint: Path) -> int | None:
    """Only Estimator's usual name is sure to end in the step."""
    if found := re.fullmatch(r"model\.ckpt-(\d+)", checkpoint.name):
        return int(found[1])
    try:
        reader = tf.compat.v1.train.NewCheckpointReader(str(checkpoint))
        return int(reader.get_tensor(tf.compat.v1.GraphKeys.GLOBAL_STEP))
    except (tf.errors.OpError, RuntimeError, ValueError, IndexError):
        return None


def stated_paths(folder: Storage) -> list[str] | None:
    """Returns what the state file lists, the latest last, or None if it is missing or damaged."""
    state = tf.compat.v1.train.generate_checkpoint_state_proto("/", "")
    state.Clear()
    try:
        text_format.Parse(folder.read(STATE_FILE).decode(), state)
    except (FileNotFoundError, IsADirectoryError, ValueError, text_format.ParseError):
        return None
    latest = state.model_checkpoint_path
    others = [path for path in state.all_model_checkpoint_paths if path != latest]
    return [*others, latest] if latest else None


def name_in(path: str) -> str:
    """The folder may have been moved or copied since a path was stated, even from Windows."""
    return re.split(r"[/\\]", path)[-1]


def find_external_checkpoints(folder: Storage) -> dict[str, int | None]:
    """Returns each checkpoint's step by its name, or None for one that the run does not rest on.

    Those are the unfinished ones, and any beyond the one that the state file calls the latest.
    """
    files = (CHECKPOINT_FILE.fullmatch(name) for name in folder.names())
    names = sorted({found[1] for found in files if found})
    steps = {
        name: step
        for name in names
        if folder.exists(f"{name}.index")
        and (step := step_if_known(folder.path / name)) is not None
    }
    by_step = {step: name for name, step in steps.items()}
    latest = name_in((stated_paths(folder) or [""])[-1])
    if latest in steps:
        by_step = {step: name for step, name in by_step.items() if step < steps[latest]}
        by_step[steps[latest]] = latest
    return dict.fromkeys(names) | {name: step for step, name in by_step.items()}


def check_resumes_from_latest(folder: Storage, latest: str | None) -> None:
    """Refuses to go on from other weights than Estimator would, or from none."""
    stated = (stated_paths(folder) or [""])[-1]
    if stated and name_in(stated) != Path(latest or "").name:
        raise ConfigError(
            f"{folder / STATE_FILE} names {stated} as the latest checkpoint, but {folder} has no "
            "whole checkpoint of that name with a global step.",
            "Copy its files there, or name another in that file.",
        )
    if not latest and folder.names("*.index"):
        raise ConfigError(
            f"No checkpoint in {folder} is whole and has a global step.",
            "Use a new --model_dir, and --warm_start to take weights from one.",
        )
