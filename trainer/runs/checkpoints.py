"""The checkpoints in a run's folder."""

import functools
import re
import shutil
from collections.abc import Mapping
from pathlib import Path

import tensorflow as tf
from google.protobuf import text_format

from estimator_base.errors import ConfigError, listing
from estimator_base.failpoints import failpoint
from estimator_base.files import flush_to_disk, write_atomically
from estimator_base.user_code import op_error_text
from trainer.model import Built
from trainer.runs.checkpoint_fit import check_fit
from trainer.runs.checksums import matches_its_checksums
from trainer.runs.inherited import (
    CHECKPOINT_FILE,
    STATE_FILE,
    find_inherited,
    name_in,
    stated_paths,
    step_if_known,
    step_of,
)
from trainer.runs.record import read_record

_PREFIX = "model.ckpt"
_ORIGINAL_STATE_FILE = "checkpoint.original"
_LARGE_GRAPH_BYTES = 16 * 2**20


def is_small(graph: tf.Graph) -> bool:
    """A graph with data baked into it is not worth a copy in every checkpoint and event file."""
    size = 0
    for op in (op for op in graph.get_operations() if op.type == "Const"):
        (value,) = op.outputs
        is_text = value.dtype == tf.string  # Its type does not tell its size.
        size += op.node_def.ByteSize() if is_text else value.shape.num_elements() * value.dtype.size
    return size < _LARGE_GRAPH_BYTES


def saver_of(scaffold: tf.compat.v1.train.Scaffold, graph: tf.Graph) -> tf.compat.v1.train.Saver:
    """Under a strategy, Estimator finishes a scaffold of its own rather than the model's."""
    return scaffold.saver or graph.get_collection(tf.compat.v1.GraphKeys.SAVERS)[0]


class Checkpoints:
    """Keeps Estimator's usual files, but does the listing and deleting itself.

    A Saver may list absolute paths, and then deletes the original's files from within a copy.

    A checkpoint counts once the record names its step, so the two never disagree. The state file
    is written after that, for Estimator. Only `save`, `prune` and `remove_unfinished` write,
    and never to an inherited checkpoint.
    """

    def __init__(self, folder: Path, keep: int) -> None:
        self.folder, self._keep = folder, keep
        self.state_file = folder / STATE_FILE
        self._interim: int | None = None
        self._is_sound: dict[int, bool] = {}

    @functools.cached_property
    def inherited(self) -> dict[str, int | None]:
        """What other code saved here, as the record has it. It is settled before the first save."""
        if not (record := read_record(self.folder)):
            return find_inherited(self.folder)
        # Since then, such code may have gone on under names of its own.
        names = map(name_in, stated_paths(self.folder) or ())
        foreign = (name for name in names if not re.fullmatch(r"model\.ckpt-\d+", name))
        since = {name: step_if_known(self.folder / name) for name in foreign}
        return {name: step for name, step in since.items() if step is not None} | record.inherited

    def steps(self) -> list[int]:
        """Returns the steps of the finished checkpoints, damaged or not, in order."""
        inherited = self._inherited_names().keys()
        on_disk = {step for step, _ in self._files()} | inherited
        record = read_record(self.folder) if on_disk else None
        recorded = record.global_step if record else 0
        # Stock Estimator, if it has trained here, wrote the state file alone.
        last = max([recorded, *inherited, *on_disk.intersection(self._stated_steps() or ())])
        return [
            step
            for step in sorted(on_disk)
            if step == last or (step < last and Path(f"{self._path(step)}.index").exists())
        ]

    def latest(self) -> str | None:
        """Passes over the damaged ones."""
        sound = (self._path(step) for step in reversed(self.steps()) if self.is_sound(step))
        return next(sound, None)

    def at(self, step: int | None) -> str:
        """Returns the checkpoint of a step, or else the last one saved. Refuses a damaged one."""
        steps = self.steps()
        step = step or max(steps, default=0)
        if step in steps and self.is_sound(step):
            return self._path(step)
        others = f"Choose from: {listing(each for each in steps if each != step)}."
        if step not in steps:
            raise ConfigError(f"{self.folder} has no checkpoint of step {step}. {others}")
        raise ConfigError(
            f"{self._path(step)} is damaged. Run the training command again to recover, or name "
            f"another step with --checkpoint. {others}"
        )

    def step(self) -> int:
        latest = self.latest()
        return step_of(latest) if latest else 0

    def files_of(self, step: int) -> list[Path]:
        return [path for name, path in self._named_files() if name == self._name(step)]

    def is_sound(self, step: int) -> bool:
        if step not in self._is_sound:
            self._check_access(step)
            self._is_sound[step] = matches_its_checksums(self._path(step))
        return self._is_sound[step]

    def has_damaged_state_file(self) -> bool:
        return self.state_file.exists() and self._stated_steps() is None

    def check_fit(self, built: Mapping[str, Built]) -> None:
        """Refuses variables that differ between the modes, or from the latest checkpoint's."""
        check_fit(built, self.latest())

    def save(
        self, session: tf.compat.v1.Session, saver: tf.compat.v1.train.Saver, step: int
    ) -> None:
        """The caller then writes the record, and prunes."""
        failpoint("checkpoint.save")
        try:
            with_graph = is_small(session.graph)
            saver.save(session, self._path(step), write_meta_graph=with_graph, write_state=False)
            flush_to_disk([*self.files_of(step), self.folder])
        except (OSError, tf.errors.OpError) as error:
            raise ConfigError(
                f"Cannot save step {step:,} in {self.folder}: {op_error_text(error)} Check the "
                "folder's free space and permissions, then run the same command."
            ) from error
        self._is_sound[step] = True

    def save_unrecorded(
        self, session: tf.compat.v1.Session, saver: tf.compat.v1.train.Saver, step: int
    ) -> None:
        """Saves as stock Estimator does: the state file alone makes it count."""
        self.save(session, saver, step)
        self._state([*self.steps(), step])
        self.prune()

    def replace_with_next(self) -> None:
        """Keeps the latest checkpoint, which nobody asked for, from pushing out one that was."""
        self._interim = self.step()

    def prune(self) -> None:
        """Keeps what the stored record asks for, and lists that in the state file."""
        failpoint("checkpoint.prune")
        steps, record = self.steps(), read_record(self.folder)
        keep = record.settings["keep_checkpoints"] if record else self._keep
        inherited = self._inherited_names()
        own = [step for step in steps if step not in inherited]
        newest = [step for step in own if step != self._interim or step == steps[-1]][-keep:]
        wanted = {*newest, *inherited, record and record.best_step}
        self._state(kept := [step for step in steps if step in wanted])
        self._remove_all_but(kept)

    def remove_unfinished(self) -> None:
        """Removes what a save left behind that failed or was killed."""
        self._remove_all_but(self.steps())

    def _remove_all_but(self, steps: list[int]) -> None:
        failpoint("checkpoint.delete")
        for step, path in self._files():
            if path.is_dir():
                shutil.rmtree(path)
            elif step not in steps or re.search(r"\.te?mp", path.name):
                path.unlink()

    def _state(self, steps: list[int]) -> None:
        """Lists them by name alone: by a full path Estimator would restore another folder's."""
        names = [self._name(step) for step in steps]
        if not names:
            self.state_file.unlink(missing_ok=True)
        elif names != stated_paths(self.folder):
            original = self.folder / _ORIGINAL_STATE_FILE
            if self.inherited and self.state_file.exists() and not original.exists():
                shutil.copyfile(self.state_file, original)
            state = tf.compat.v1.train.generate_checkpoint_state_proto("/", names[-1], names)
            write_atomically(self.state_file, text_format.MessageToString(state))

    def _path(self, step: int) -> str:
        return str(self.folder / self._name(step))

    def _name(self, step: int) -> str:
        return self._inherited_names().get(step) or self._own_name(step)

    def _own_name(self, step: int) -> str:
        digits = str(step)
        while f"{_PREFIX}-{digits}" in self.inherited:
            digits = f"0{digits}"
        return f"{_PREFIX}-{digits}"

    def _inherited_names(self) -> dict[int, str]:
        return {
            step: name
            for name, step in self.inherited.items()
            if step is not None and (self.folder / f"{name}.index").exists()
        }

    def _named_files(self) -> list[tuple[str, Path]]:
        paths = self.folder.glob("*")
        return [(found[1], p) for p in paths if (found := CHECKPOINT_FILE.fullmatch(p.name))]

    def _files(self) -> list[tuple[int, Path]]:
        """Returns only our own, each with its step."""
        files = ((self._own_step(name), path) for name, path in self._named_files())
        return [(step, path) for step, path in files if step is not None]

    def _own_step(self, name: str) -> int | None:
        digits = name.removeprefix(f"{_PREFIX}-")
        return int(digits) if digits.isdecimal() and name == self._own_name(int(digits)) else None

    def _stated_steps(self) -> list[int] | None:
        """Returns None if the state file is missing or damaged."""
        names = [name_in(path) for path in stated_paths(self.folder) or ()]
        steps = [self.inherited.get(name, self._own_step(name)) for name in names]
        if not steps or steps[-1] is None:
            return None
        return [step for step in steps if step is not None]

    def _check_access(self, step: int) -> None:
        """A file that cannot be opened just now must not be taken for a damaged one."""
        for file in self.files_of(step):
            try:
                file.open("rb").close()
            except (FileNotFoundError, IsADirectoryError):
                continue
            except OSError as error:
                raise ConfigError(
                    f"Cannot read {file}: {error.strerror}. Check its permissions and its disk."
                ) from None
