"""What the verbs `run`, `evaluate` and `export` do, once TensorFlow is there."""

import contextlib
from pathlib import Path

from estimator_base.errors import ConfigError, listing
from estimator_base.progress import notify
from estimator_base.signals import stoppable
from estimator_base.storage.folder import gathering_temporary_files
from trainer.cluster.chief import Chief
from trainer.cluster.member import Member
from trainer.cluster.tasks import CHIEF, task_for
from trainer.config import Config
from trainer.experiment import Experiment
from trainer.exports import remove_abandoned_staging
from trainer.loop.summaries import event_files
from trainer.plugins import Plugins
from trainer.result import Result
from trainer.runs.folder import claimed_folder
from trainer.runs.inherited import step_of
from trainer.runs.record import Record, read_record
from trainer.runs.recovery import recover
from trainer.runs.resuming import check_same_params, continued
from trainer.stages.publishing import publish
from trainer.stages.scoring import chosen_checkpoint, score, score_into
from trainer.stages.training import store, train
from trainer.stages.watching import check_watchable, notes_on_the_outcome


@stoppable()
def run(config: Config) -> Result:
    plugins = Plugins.named_by(config)
    task = task_for(config)
    if task and task.kind != CHIEF:
        return Member(task, config, plugins).serve()
    with claimed_folder(config.model_dir, plugins.model.name) as folder:
        chief = Chief(task, config, folder) if task else None
        with chief.present() if chief else contextlib.nullcontext():
            experiment = Experiment(config, plugins, folder, to_train=True)
            record = train_and_score(experiment, chief)
        return publish(experiment, record, on_request=False)


@stoppable()
def train_and_score(experiment: Experiment, chief: Chief | None = None) -> Record:
    """Recovers, does whatever is left of both, and returns the record as it is then stored."""
    with event_files(experiment.folder):
        record = experiment.new_record()
        check_watchable(experiment, record)
        _recover(experiment)
        record = _starting_record(experiment, record)
        train(experiment, record, chief)
        if chief:
            chief.dismiss()
        score_into(record, experiment)
        if record != read_record(experiment.folder):
            store(record, experiment)
    experiment.notes += notes_on_the_outcome(record)
    if experiment.model.has_forgotten_updates:
        experiment.notes.append(
            "The train_op leaves out the updates of batch normalisation, so the trainer ran them."
        )
    return record


@stoppable()
@gathering_temporary_files()
def evaluate(config: Config) -> Result:
    """Takes no lock and leaves the record alone, so it can watch a run that is still training."""
    experiment, record = _reopen(config, Path(str(config.model_dir)))
    if not experiment.data.eval:
        raise ConfigError("This run's input gives only training data. Name one with --eval_input.")
    checkpoint = chosen_checkpoint(experiment, record)
    with event_files(experiment.folder):
        metrics = score(experiment, checkpoint, name="on_request")
    return Result(
        model=experiment.model.name,
        model_dir=str(experiment.folder),
        global_step=step_of(checkpoint),
        metrics=metrics,
        notes=tuple(experiment.notes),
        _given=experiment.beyond_the_record,
    )


def export(config: Config) -> Result:
    with claimed_folder(config.model_dir, "") as folder:
        experiment, record = _reopen(config, folder)
        return publish(experiment, record, on_request=True)


def _recover(experiment: Experiment) -> None:
    remove_abandoned_staging(experiment.export_dir)
    for damage in recover(experiment.checkpoints):
        notify(damage)
        experiment.notes.append(damage)
    if experiment.earlier:
        experiment.earlier = read_record(experiment.folder) or experiment.earlier


def _starting_record(experiment: Experiment, record: Record) -> Record:
    step = experiment.checkpoints.step()
    if not experiment.earlier:
        record.write(experiment.folder)
        return record
    # Written only with the next checkpoint: until then the old record describes the weights.
    record, changed = continued(experiment.earlier, record, step, experiment.folder)
    if step < experiment.train_steps and not record.stopped_at:
        since = f" Since the last call {listing(changed)}." if changed else ""
        notify(f"Resuming from step {step:,}.{since}")
    else:
        unseen = (
            "" if record.fingerprints["data"] else " A change in this input's data goes unseen."
        )
        experiment.notes.append(f"It was already trained; this call trained nothing.{unseen}")
    return record


def _reopen(config: Config, folder: Path) -> tuple[Experiment, Record]:
    experiment = Experiment(config, Plugins.named_by(config), folder, to_train=False)
    assert experiment.earlier is not None
    check_same_params(experiment.earlier, experiment.plugins.params)
    if experiment.earlier.fingerprints["code"] != experiment.plugins.code_fingerprint():
        experiment.notes.append("The model's or input's code is not what it was in training.")
    return experiment, experiment.earlier
