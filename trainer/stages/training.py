"""Trains an experiment up to its last step."""

from estimator_base.errors import DataError, TryAgainLater
from estimator_base.progress import Progress, notify
from trainer.experiment import Experiment
from trainer.loop.stop_signals import catching_stop_signals
from trainer.loop.training_hook import Schedule, TrainingHook
from trainer.result import describe_metrics
from trainer.runs.record import Record
from trainer.stages.scoring import score_into


def train(experiment: Experiment, record: Record) -> None:
    """Keeps `record`, and its file, up to date with each checkpoint."""
    config, feed, checkpoints = experiment.config, experiment.data.train, experiment.checkpoints
    assert feed is not None
    schedule = Schedule(
        last_step=experiment.train_steps,
        summary_every=config.summary_every,
        checkpoint_every=config.checkpoint_every,
        eval_every=config.eval_every,
    )

    def on_checkpoint(step: int, evaluation_is_due: bool) -> None:
        record.global_step, record.metrics, record.metrics_of = step, {}, None
        record.write(experiment.folder)
        if evaluation_is_due and experiment.data.eval:
            score_into(record, experiment)
            record.write(experiment.folder)
            notify(f"eval: step {step:,}, {describe_metrics(record.metrics)}")

    checkpoints.remove_unfinished()
    bar = Progress("train", unit="steps", total=schedule.last_step, done=record.global_step)
    with catching_stop_signals() as stop, bar:
        # More than once only for an input that gives tensors, which cannot be made to repeat.
        while (start := record.global_step) < schedule.last_step and not record.stopped_at:
            input_fn, input_hooks = feed.endless(start)
            hook = TrainingHook(
                experiment.model,
                schedule,
                checkpoints,
                on_checkpoint=on_checkpoint,
                progress=bar,
                stop=stop,
            )
            with experiment.model.explaining_failures():
                experiment.estimator.train(input_fn, hooks=[*input_hooks, hook])
            if stop.made:
                raise TryAgainLater(
                    f"Stopped on request, and saved step {record.global_step:,}. To go on, run "
                    f"the same again with --model_dir={experiment.folder}."
                )
            if record.global_step == start:
                raise DataError(
                    f"The input {feed.name!r} gave no training batches at step {start:,}. Check "
                    "its data, and that drop_remainder does not drop it all."
                )
            if record.global_step < schedule.last_step and not hook.input_ran_out:
                record.stopped_at = record.global_step
                record.write(experiment.folder)
