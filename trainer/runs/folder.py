"""Chooses, makes and locks a run's folder."""

import contextlib
import itertools
import re
import shutil
import time
from collections.abc import Iterator
from pathlib import Path

from estimator_base.errors import ConfigError
from estimator_base.folders import locked, writable_folder
from estimator_base.progress import in_notebook
from estimator_base.signals import stoppable
from estimator_base.storage.folder import PathLike, gathering_temporary_files
from trainer.config import Config
from trainer.runs.kinds import RUN, Kind, check_is_for

_SIGNS_OF_WORK = ("checkpoint", "model.ckpt-*", "events.*")


@contextlib.contextmanager
def claimed_folder(model_dir: PathLike | None, model: str, kind: Kind = RUN) -> Iterator[Path]:
    """Holds the folder's lock. One made for a run that fails before its first step is removed.

    Meanwhile SIGTERM raises `TryAgainLater`, and temporary files go where the next call finds them.
    """
    model_runs = Path("runs", re.sub(r"[^\w.-]+", "_", model))
    place = writable_folder(model_dir or model_runs, "model_dir")
    made = [folder for folder in (place, *place.parents) if not folder.exists()]
    with stoppable(), gathering_temporary_files(), contextlib.ExitStack() as stack:
        try:
            place.mkdir(parents=True, exist_ok=True)
            folder = place if model_dir else _new_folder_in(place)
            is_new = folder != place or bool(made)
            check_is_for(kind, folder)
            stack.enter_context(locked(folder))
        except OSError as error:
            raise ConfigError(
                f"Cannot write to {place}: {error.strerror}. Use another --model_dir."
            ) from None
        try:
            yield folder
        except BaseException:
            if is_new and not any(any(folder.rglob(each)) for each in _SIGNS_OF_WORK):
                shutil.rmtree(folder, ignore_errors=True)
                for parent in made:
                    with contextlib.suppress(OSError):  # Another run may have put something there.
                        parent.rmdir()
            raise


def _new_folder_in(parent: Path) -> Path:
    stamp = time.strftime("%Y%m%d-%H%M%S")
    for attempt in itertools.count(1):
        folder = parent / (stamp if attempt == 1 else f"{stamp}-{attempt}")
        with contextlib.suppress(FileExistsError):
            folder.mkdir()
            break
    return folder


def how_to_go_on(config: Config, folder: Path) -> str:
    where = f'model_dir="{folder}"' if in_notebook() else f"--model_dir={folder}"
    return "To go on, run the same again" + ("." if config.model_dir else f" with {where}.")
