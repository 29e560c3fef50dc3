"""How a run's evaluations compare. All of it follows from the record, so a restart loses none."""

from collections.abc import Collection

from trainer.metrics.goal import Goal
from trainer.runs.record import Record


def watched_goal(record: Record) -> Goal | None:
    best, patience = record.settings["best"], record.settings["early_stopping"]
    return Goal.parse(best or "loss") if best or patience else None


def best_among(record: Record, steps: Collection[int]) -> int | None:
    """Of equals the first wins. A metric that is NaN never does."""
    goal, best_step, best_value = watched_goal(record), None, None
    if not goal:
        return None
    compared = set(record.compared_steps).intersection(steps)
    for entry in record.history:
        value = entry.get(goal.metric) if entry["step"] in compared else None
        if value is not None and (best_step is None or goal.gain(value, best_value) > 0):
            best_step, best_value = entry["step"], value
    return best_step


def is_out_of_patience(record: Record) -> bool:
    if not (patience := record.settings["early_stopping"]):
        return False
    best_step = best_among(record, record.compared_steps) or 0
    return bool(sum(step > best_step for step in record.compared_steps) >= patience)
