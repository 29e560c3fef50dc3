"""Trains an experiment up to its last step."""

from estimator_base.display import format_metrics
from estimator_base.errors import DataError, TryAgainLater
from estimator_base.progress import Progress, notify
from estimator_base.signals import StopRequest
from trainer.cluster.chief import Chief
from trainer.cluster.spreading import train_here
from trainer.experiment import Experiment
from trainer.loop.loss_curve import LossCurve
from trainer.loop.training_hook import Schedule, TrainingHook
from trainer.runs.folder import how_to_go_on
from trainer.runs.record import Record
from trainer.runs.standings import is_out_of_patience
from trainer.stages.scoring import Scorer, score_into, scorer_for_training
from trainer.stages.watching import evaluation_interval


def train(experiment: Experiment, record: Record, chief: Chief | None = None) -> None:
    """Keeps `record`, and its file, up to date with each checkpoint."""
    config, feed, checkpoints = experiment.config, experiment.data.train, experiment.checkpoints
    assert feed is not None
    schedule = Schedule(
        last_step=experiment.train_steps,
        summary_every=config.summary_every,
        checkpoint_every=config.checkpoint_every,
        eval_every=evaluation_interval(experiment),
        trainers=chief.task.trainers if chief and not config.strategy else 1,
    )
    stop, scorer = StopRequest(), scorer_for_training(experiment)
    # A recovery may have gone back to an earlier step.
    record.loss_curve = [point for point in record.loss_curve if point[0] <= record.global_step]
    curve = LossCurve(record.loss_curve, schedule.last_step)

    def on_checkpoint(step: int, evaluation_is_due: bool) -> bool:
        record.global_step, record.metrics, record.metrics_of = step, {}, None
        record.stopped_at = step if hook.was_ended_by_the_model else None
        store(record, experiment)
        if evaluation_is_due and experiment.data.eval:
            with stop.suspended():
                if not stop.is_set:  # Otherwise the next call does it.
                    _judge(record, experiment, scorer)
        return not record.stopped_at

    if _has_an_open_verdict(record, schedule) and experiment.data.eval:
        _judge(record, experiment, scorer)
    if chief and record.global_step < schedule.last_step and not record.stopped_at:
        chief.gather(record.global_step)
    bar = Progress("train", unit="steps", total=schedule.last_step, done=record.global_step)
    with stop, bar:
        # More than once only for an input that gives tensors, which cannot be made to repeat.
        while (start := record.global_step) < schedule.last_step and not record.stopped_at:
            hook = TrainingHook(
                experiment.model,
                schedule,
                checkpoints,
                on_checkpoint=on_checkpoint,
                progress=bar,
                stop=stop,
                curve=curve,
            )
            try:
                hooks = [hook, chief.pacer(hook)] if chief else [hook]
                train_here(experiment, chief.task if chief else None, start, hooks)
            finally:
                checkpoints.remove_unfinished()
            if stop.is_set:
                break
            if record.global_step == start:
                raise DataError(
                    f"The input {feed.name!r} gave no training batches at step {start:,}. Check "
                    "its data, and that drop_remainder does not drop it all."
                )
            if hook.was_ended_by_the_model and not record.stopped_at:
                record.stopped_at = record.global_step
                store(record, experiment)
    if stop.is_set:
        saved = f"Stopped on request, and saved step {record.global_step:,}."
        raise TryAgainLater(f"{saved} {how_to_go_on(config, experiment.folder)}")


def store(record: Record, experiment: Experiment) -> None:
    """Writes the record, and only then deletes the checkpoints that it no longer needs."""
    record.write(experiment.folder)
    experiment.checkpoints.prune()


def _has_an_open_verdict(record: Record, schedule: Schedule) -> bool:
    """Whether the last call ended between a checkpoint and what its evaluation decides."""
    step = record.global_step
    settings_are_new = any(each["until_step"] == step for each in record.earlier_settings)
    if record.stopped_at or settings_are_new or not 0 < step < schedule.last_step:
        return False
    is_due = schedule.eval_every and step % schedule.eval_every == 0
    return bool(is_due and not record.metrics_of) or is_out_of_patience(record)


def _judge(record: Record, experiment: Experiment, scorer: Scorer) -> None:
    score_into(record, experiment, scorer)
    if is_out_of_patience(record) and not record.stopped_at:
        record.stopped_at, record.stopped_early = record.global_step, True
    store(record, experiment)
    notify(f"eval: step {record.global_step:,}, {format_metrics(record.metrics)}")
    experiment.on_evaluation(record)
