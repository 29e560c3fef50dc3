"""Brings a run's folder back to a whole state, whatever ended the last call."""

import itertools
from pathlib import Path

from estimator_base.files import remove_drafts
from trainer.runs.checkpoints import Checkpoints
from trainer.runs.record import Record, read_record

DAMAGED_FOLDER = "damaged"


def recover(checkpoints: Checkpoints) -> list[str]:
    """Returns a sentence on each damage found. The caller holds the folder's lock.

    Afterwards the record, the state file and the checkpoints agree, and there is no debris.
    """
    folder = checkpoints.folder
    remove_drafts(folder)
    if not checkpoints.steps() and not checkpoints.state_file.exists():
        checkpoints.remove_unfinished()
        return []
    record = read_record(folder)
    found = []
    if checkpoints.has_damaged_state_file():
        aside = _set_aside([checkpoints.state_file], folder)
        found.append(f"The list of checkpoints was damaged. It is set aside in {aside}.")
    latest, best = checkpoints.step(), record and record.best_step
    if record and record.global_step > max(checkpoints.steps(), default=0):
        found.append(f"The checkpoint of step {record.global_step:,} is missing.")
    for step in checkpoints.steps():
        if step > latest or (step == best and not checkpoints.is_sound(step)):
            aside = _set_aside(checkpoints.files_of(step), folder)
            found.append(
                f"The checkpoint of step {step:,} was damaged. It is set aside in {aside}."
            )
    if record and record.global_step > latest:
        _rewind(record, latest)
        record.write(folder)
    checkpoints.prune()
    return found


def _set_aside(files: list[Path], folder: Path) -> Path:
    places = (folder / DAMAGED_FOLDER / str(number) for number in itertools.count(1))
    place = next(place for place in places if not place.exists())
    place.mkdir(parents=True)
    # The index goes last: until then the next call still finds the checkpoint, and goes on here.
    for file in sorted(files, key=lambda file: file.suffix == ".index"):
        file.rename(place / file.name)
    return place


def _rewind(record: Record, step: int) -> None:
    """Forgets what came after a step."""
    record.global_step, record.metrics, record.metrics_of = step, {}, None
    record.stopped_at, record.stopped_early = None, False
    record.history = [entry for entry in record.history if entry["step"] <= step]
    record.compared_steps = [each for each in record.compared_steps if each <= step]
    if record.best_step and record.best_step > step:
        record.best_step = None
    for settings in record.earlier_settings:
        settings["until_step"] = min(settings["until_step"], step)
