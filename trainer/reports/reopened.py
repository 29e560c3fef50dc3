"""A finished run's evaluation rows, and an export to score on them."""

import contextlib
import json
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from estimator_base.errors import ConfigError
from estimator_base.fingerprints import fingerprint
from input_fns import Spec
from input_fns.schema.options import PriorSchema
from input_fns.split import Split
from trainer.cluster.placement import new_run_config
from trainer.config import EvaluateConfig
from trainer.experiment import Experiment
from trainer.feeding.data import Data, open_data
from trainer.metrics.rows import Rows
from trainer.metrics.yardstick import yardstick_of
from trainer.plugins import Plugins
from trainer.reports.settings import ReportConfig
from trainer.retraining import state
from trainer.runs.checkpoints import Checkpoints
from trainer.runs.checksums import weights_fingerprint
from trainer.runs.record import PYTHON_OBJECT, Record
from trainer.runs.resuming import recorded_config
from trainer.stages.publishing import staged


class Reopened:
    """Making one refuses rows that would pass for the run's evaluation rows, and are not."""

    def __init__(self, folder: Path, record: Record, given: ReportConfig) -> None:
        self._folder, self._record = folder, record
        self._config = recorded_config(_for_this_run(given, folder, record))
        self._plugins = Plugins.named_by(self._config)
        self._has_same_code = record.fingerprints["code"] == self._plugins.code_fingerprint()
        if not self._plugins.eval_input:
            raise ConfigError("This run's input gives only training data.")
        self._data = self._open(to_train=False)
        assert self._data.eval is not None
        self.feed = self._data.eval
        self.notes = list(self.feed.notes)
        if given.eval_data:
            self.notes.append("The predictions are for --eval_data as it was given to this report.")
        else:
            self._check_same_rows()

    def rows(self) -> Rows:
        self.feed.check_not_empty()
        return Rows.of_feed(self.feed, self._data.spec, self._config.eval_steps)

    @contextlib.contextmanager
    def temporary_export(self) -> Iterator[Path]:
        """For a run that published nothing, or not where its folder says."""
        if not self._has_same_code:
            raise ConfigError("Its export was not found, and its code has changed since.")
        experiment = Experiment(
            self._config, self._plugins, self._folder, to_train=False, data=self._data
        )
        with (
            tempfile.TemporaryDirectory() as scratch,
            staged(experiment, self._record, Path(scratch)) as export,
        ):
            yield export.folder

    def _open(self, *, to_train: bool) -> Data:
        # A job holds out rows by the columns that it began with.
        job = self._folder.parent.parent
        is_of_a_job = (job / state.FILE_NAME).exists()
        return open_data(
            self._plugins,
            self._config,
            new_run_config(model_dir=str(self._folder), tf_random_seed=self._config.seed or 0),
            spec=Spec.from_json(self._record.spec),
            to_train=to_train,
            lineage=PriorSchema(split=Split(tuple(state.State.read(job).split_by)))
            if is_of_a_job
            else None,
        )

    def _check_same_rows(self) -> None:
        if not self.feed.fingerprint():
            self.notes.append("The input was read anew. A change in its data would go unseen.")
        elif not self._is_as_evaluated():
            # The record has one hash for the rows and the code, and either may be the cause.
            is_open = not (self._has_same_code and self._record.metrics_of)
            train = self._open(to_train=True).train if is_open else None
            if not train or train.fingerprint() != self._record.fingerprints["data"]:
                raise ConfigError("The data has changed since this run.")
            self.notes.append(
                "The training rows are as they were. Whether the evaluation rows are cannot be "
                "checked, as the code has changed or the run was never evaluated."
            )

    def _is_as_evaluated(self) -> bool:
        record = self._record
        yardstick = yardstick_of(record, self._plugins, self.feed, self._config.eval_steps)
        if record.compared_on:
            return record.compared_on == fingerprint([json.dumps(yardstick)])
        weights = weights_fingerprint(Checkpoints(self._folder, keep=1).at(None))
        return record.metrics_of == fingerprint([json.dumps([weights, *yardstick])])


def _for_this_run(given: ReportConfig, folder: Path, record: Record) -> EvaluateConfig:
    """Functions and objects go only to a run whose record could not hold them."""
    recorded = record.settings
    settings: dict[str, Any] = {
        name: getattr(given, name)
        for name in ("model", "input", "eval_input")
        if (recorded[name] or "").startswith("__main__:")
    }
    settings["params"] = {
        name: value
        for name, value in dict(given.params or {}).items()  # type: ignore[arg-type]
        if PYTHON_OBJECT in json.dumps(recorded["params"].get(name))
    }
    return EvaluateConfig(
        model_dir=folder,
        plugins=given.plugins,
        tf1=given.tf1,
        eval_data=given.eval_data,
        **settings,
    )
