"""Runs the trials that are left of a search, and publishes the best."""

import dataclasses
import shutil
from pathlib import Path
from typing import Any

import tensorflow as tf

from estimator_base.errors import (
    ConfigError,
    EstimatorTrainerError,
    ModelError,
    TryAgainLater,
    listing,
    suggest,
)
from estimator_base.plugins.params import parse_params
from estimator_base.progress import Progress, notify, silenced
from input_fns import Spec
from input_fns.schema.options import PriorSchema
from trainer.experiment import Experiment
from trainer.metrics.goal import Goal, main_metric
from trainer.plugins import Plugins
from trainer.runs.folder import claimed_folder, how_to_go_on
from trainer.runs.kinds import SEARCH
from trainer.runs.record import Record, read_record, recordable, settings_fingerprint
from trainer.runs.resuming import changes
from trainer.stages.calls import train_and_score
from trainer.stages.publishing import publish
from trainer.stages.watching import check_is_a_metric
from trainer.tuning.advisor import Advisor
from trainer.tuning.log import COMPLETE, FAILED, PRUNED, Log, Trial, trial_folder, trial_folders
from trainer.tuning.outcome import Tuned, describe
from trainer.tuning.settings import TuneConfig
from trainer.tuning.space import parse_space

_TRAIN = tf.estimator.ModeKeys.TRAIN
_EVALUATIONS_A_TRIAL = 4
# The settings that can be searched beside the params.
_SEARCHABLE = ("batch_size", "train_steps", "epochs")
_OF_NO_EFFECT = ("json", "verbosity", "model_dir", "export_dir", "data", "eval_data", "trials")


class _FellBehind(EstimatorTrainerError):
    """Of this kind, so that it leaves Estimator's hooks as it is."""


def run_search(config: TuneConfig) -> Tuned:
    plugins = Plugins.named_by(config)
    with claimed_folder(config.model_dir, plugins.model.name, SEARCH) as folder:
        try:
            return _Search(config, plugins, folder).run()
        except TryAgainLater:
            raise TryAgainLater(f"Stopped on request. {how_to_go_on(config, folder)}") from None


class _Search:
    def __init__(self, config: TuneConfig, plugins: Plugins, folder: Path) -> None:
        self._config, self._folder, self._space = config, folder, parse_space(config.search)
        earlier = next(filter(None, map(read_record, trial_folders(folder))), None)
        self._lineage = PriorSchema(spec=Spec.from_json(earlier.spec) if earlier else None)
        self._first = first = Experiment(
            config.of_run(), plugins, folder, to_train=True, lineage=self._lineage
        )
        known = {*plugins.params, *first.data.params_read, *_SEARCHABLE}
        for name in sorted(self._space.keys() - known) if plugins.model.params is not None else ():
            raise ConfigError(
                f"--search names {name!r}, which is no param. "
                f"{suggest(name, [*plugins.params, *_SEARCHABLE])}"
            )
        built = first.model.built.get(tf.estimator.ModeKeys.EVAL)
        metrics = built.spec.eval_metric_ops if built else ()
        self._goal = Goal.parse(config.metric or config.best or main_metric(metrics))
        check_is_a_metric(first, self._goal, "--metric")
        counts = dict.fromkeys(_SEARCHABLE, 1)
        defaults = Plugins.named_by(config.of_run(params={})).params | counts
        self._advisor = Advisor(
            self._space, plugins.params | counts, defaults, self._goal, first.seed
        )
        self._log = self._opened_log()

    def run(self) -> Tuned:
        log, total = self._log, self._config.trials
        if 0 < len(log.trials) < total:
            notify(f"Resuming after {len(log.trials)} of {total} trials.")
        with Progress(
            "tune", unit="trials", total=total, done=len(log.trials), only_if_slow=True
        ) as bar:
            while len(log.trials) < total:
                if (choices := self._advisor.next_choices(log.trials)) is None:
                    notify(f"Those {len(log.trials)} trials are all that --search allows.")
                    break
                params = self._advisor.as_params(choices)
                trial = Trial(number=len(log.trials), choices=choices, params=params)
                with silenced():
                    self._try(trial)
                self._note(trial)
                bar.update(len(log.trials))
        if log.best is None:
            raise ModelError(
                f"No trial gave a {self._goal.metric}. The last: {log.trials[-1].error}"
            )
        return self._published(log.trials[log.best])

    def _try(self, trial: Trial) -> None:
        def watch(record: Record) -> None:
            trial.progress = [entry.get(self._goal.metric) for entry in record.history]
            assert experiment is not None
            is_over = record.global_step >= experiment.train_steps or record.stopped_at
            if self._config.prune and not is_over and self._advisor.is_behind(trial.progress):
                raise _FellBehind

        experiment = None
        try:
            self._clear_if_begun_otherwise(trial)
            experiment = self._experiment(trial)
            experiment.on_evaluation = watch
            if experiment.earlier:  # It may have been killed between an evaluation and its verdict.
                watch(experiment.earlier)
            experiment.folder.mkdir(parents=True, exist_ok=True)
            record = train_and_score(experiment)
            watch(record)
            metrics = record.metrics_at(record.best_step or record.global_step)
            trial.value = metrics.get(self._goal.metric)
            if trial.value is None:
                raise ModelError(f"Its {self._goal.metric} is NaN.")
        except _FellBehind:
            trial.state, trial.value = PRUNED, trial.progress[-1]
        except ModelError as error:
            trial.state, trial.error = FAILED, str(error)
        except ConfigError as error:
            # Once the model has taken its params, the fault is the folder's and not the choices'.
            if not trial.choices or (experiment and _TRAIN in experiment.model.built):
                raise
            trial.state, trial.error = FAILED, str(error)

    def _clear_if_begun_otherwise(self, trial: Trial) -> None:
        """After an upgrade, the advice for the trial that was cut short may differ."""
        folder = trial_folder(self._folder, trial.number)
        if begun := read_record(folder):
            now = self._experiment(trial, folder / "never_written").new_record()
            if changes(begun, now) or begun.settings["train_steps"] != now.settings["train_steps"]:
                shutil.rmtree(folder)

    def _experiment(self, trial: Trial, folder: Path | None = None) -> Experiment:
        config, first = self._config, self._first
        settings = {name: value for name, value in trial.choices.items() if name in _SEARCHABLE}
        varied = (
            f"{name}={value}" for name, value in trial.choices.items() if name not in settings
        )
        params = parse_params(config.params or {}) | parse_params(",".join(varied))
        folder = folder or trial_folder(self._folder, trial.number)
        run = config.of_run(
            **settings, params=params, model_dir=folder, export_dir=first.export_dir
        )
        plugins = Plugins.named_by(run)
        data = first.data.reused(trial.choices.keys(), run.batch_size)
        experiment = Experiment(
            run, plugins, folder, to_train=True, lineage=self._lineage, data=data
        )
        if config.prune and not (run.eval_every or run.best or run.early_stopping):
            every = -(-experiment.train_steps // _EVALUATIONS_A_TRIAL)
            experiment.config = dataclasses.replace(experiment.config, eval_every=every)
        found = plugins.params | {
            "batch_size": experiment.data.batch_size,
            "train_steps": experiment.train_steps,
            "epochs": run.epochs,
        }
        trial.params = recordable({name: found.get(name) for name in self._space})
        return experiment

    def _note(self, trial: Trial) -> None:
        log = self._log
        best = None if log.best is None else log.trials[log.best]
        if trial.state == COMPLETE and (not best or self._goal.gain(trial.value, best.value) > 0):
            log.best = trial.number
        log.trials.append(trial)
        log.write(self._folder)
        tried = ", ".join(f"{name}={describe(value)}" for name, value in trial.params.items())
        outcome = trial.error or f"{self._goal.metric} {describe(trial.value)}"
        mark = " (pruned)" if trial.state == PRUNED else ""
        if log.best == trial.number:
            mark = " (the best so far)"
        notify(f"trial {trial.number}: {tried}: {outcome.partition('. ')[0]}{mark}")

    def _published(self, best: Trial) -> Tuned:
        experiment = self._experiment(best)
        record = read_record(experiment.folder)
        assert record is not None
        experiment.notes.append(
            "The metrics are from the rows that chose this trial, so new rows may score a little "
            "lower."
        )
        result = publish(experiment, record, on_request=False)

        def rank(trial: Trial) -> tuple[bool, bool, float]:
            shortfall = self._goal.gain(0, trial.value or 0)
            return trial.state != COMPLETE, trial.value is None, shortfall

        rows = [
            {
                "trial": each.number,
                "state": each.state,
                self._goal.metric: each.value,
                **each.params,
            }
            for each in sorted(self._log.trials, key=rank)
        ]
        return Tuned(
            **vars(result),
            search_dir=str(self._folder),
            metric=self._goal.metric,
            params=best.params,
            trials=rows,
        )

    def _opened_log(self) -> Log:
        now: dict[str, Any] = {
            "settings": settings_fingerprint(self._config, ignoring=_OF_NO_EFFECT),
            "code": self._first.plugins.code_fingerprint(),
            "data": self._first.data.fingerprint(),
        }
        log = Log.read(self._folder) or Log(fingerprints=now, metric=self._goal.metric)
        if changed := [name for name, value in now.items() if log.fingerprints[name] != value]:
            raise ConfigError(
                f"{self._folder} holds a search with other {listing(changed)}, whose trials would "
                "not compare with new ones. Only --trials may change; use a new --model_dir."
            )
        log.write(self._folder)
        return log
