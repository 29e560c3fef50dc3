"""One model, its data and its folder, ready to be trained, evaluated or exported."""

import dataclasses
import functools
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import tensorflow as tf

from estimator_base.errors import ConfigError
from estimator_base.folders import writable_folder
from estimator_base.storage.folder import absolute_path
from export.saved_model.exporter import try_serving_graph
from input_fns import Spec
from input_fns.schema.options import PriorSchema
from trainer.cluster.placement import new_run_config
from trainer.config import DATA_SETTINGS, DEFAULT_KEPT, EXPORT_SETTINGS, Config
from trainer.feeding.data import Data, open_data
from trainer.length import steps_to_train
from trainer.loop.evaluation import check_evaluable
from trainer.loop.threads import session_config
from trainer.model import Model
from trainer.plugins import Plugins
from trainer.runs.checkpoints import Checkpoints
from trainer.runs.inherited import check_takes_up_the_latest, wait_for_new_event_names
from trainer.runs.record import FILE_NAME, PYTHON_OBJECT, Record, read_record, recordable
from trainer.runs.resuming import check_same_columns, check_same_model, keeping_as_before
from trainer.runs.saver_hooks import with_safe_saving
from trainer.warm_start import WarmStart
from trainer.warm_start.source import Source, find_source

_MODES = tf.estimator.ModeKeys
_RECORDED_AS_GIVEN = (
    *DATA_SETTINGS,
    *("eval_steps", "eval_every", "checkpoint_every", "keep_checkpoints"),
    *("summary_every", "threads", "early_stopping", "best", *EXPORT_SETTINGS),
    *("tf1", "strategy", "stall_seconds"),
)


class Experiment:
    """Making one opens the data and builds the serving and evaluation graphs, and writes nothing.

    So a mistake in any of them shows before training starts.
    """

    def __init__(
        self,
        config: Config,
        plugins: Plugins,
        folder: Path,
        *,
        to_train: bool,
        lineage: PriorSchema | None = None,
        is_refresher: bool = False,
        spec: Spec | None = None,
        data: Data | None = None,
    ) -> None:
        """A refresher starts from weights that the same model learnt from much the same data.

        A worker in a cluster is given the chief's `spec`, and a search's trials share `data`.
        """
        record = read_record(folder)
        self.config = config = keeping_as_before(config, record)
        self.plugins, self.folder, self.seed = plugins, folder, config.seed or 0
        self.export_dir = writable_folder(config.export_dir or folder / "export", "export_dir")
        self.checkpoints = Checkpoints(folder, config.keep_checkpoints or DEFAULT_KEPT)
        self.on_evaluation: Callable[[Record], None] = lambda record: None
        latest = self.checkpoints.latest()
        # The record of the weights that the folder already holds.
        self.earlier = record if latest else None
        self._check_folder(record, latest, to_train)
        self._run_config = new_run_config(
            model_dir=str(folder),
            tf_random_seed=self.seed,
            # TrainingHook does these three jobs.
            save_checkpoints_secs=None,
            save_summary_steps=0,
            log_step_count_steps=None,
        )
        source = (
            find_source(absolute_path(config.warm_start))
            if config.warm_start and not latest
            else None
        )
        self.data = data or open_data(
            plugins,
            config,
            self._run_config,
            spec=Spec.from_json(self.earlier.spec) if self.earlier else spec,
            to_train=to_train,
            lineage=_inheriting(lineage or PriorSchema(), source),
        )
        if self.data.eval:
            check_evaluable(self.data.eval, config.eval_steps)
        asked_for = config.train_steps or steps_to_train(config, plugins, self.data, is_refresher)
        # As Estimator does, train nothing where the old code got further than is asked for now.
        self.train_steps = max([asked_for, *filter(None, self.checkpoints.inherited.values())])
        if latest and not record:
            self.earlier = self._record_of_inherited_weights()
        self._build(source)

    @property
    def beyond_the_record(self) -> dict[str, Any]:
        """The settings that may be Python objects."""
        return {"model": self.config.model, "params": self.plugins.params}

    def new_record(self) -> Record:
        config, plugins = self.config, self.plugins
        export_dir = str(self.export_dir)
        if self.export_dir.is_relative_to(self.folder):  # So that the folder can move.
            export_dir = os.path.relpath(export_dir, self.folder)
        settings: dict[str, Any] = {
            "model": plugins.model.name,
            "input": plugins.input.name,
            "eval_input": config.eval_input and plugins.eval_input and plugins.eval_input.name,
            "plugins": list(dict.fromkeys([*config.plugin_sources, *plugins.sources()])),
            "params": plugins.params,
            "batch_size": self.data.batch_size,
            "seed": self.seed,
            "train_steps": self.train_steps,
            "export_dir": export_dir,
        } | {name: getattr(config, name) for name in _RECORDED_AS_GIVEN}
        if not self.earlier:
            settings["warm_start"] = self._warm_start_path()
        elif "warm_start" in self.earlier.settings:  # Where the weights came from does not change.
            settings["warm_start"] = self.earlier.settings["warm_start"]
        for name in ("data", "eval_data"):
            if not all(isinstance(item, str) for item in settings[name]):
                settings[name] = {PYTHON_OBJECT: "a table in memory"}
        fingerprints = {
            "code": plugins.code_fingerprint(),
            "data": self.data.train.fingerprint() if self.data.train else None,
        }
        return Record(
            settings=recordable(settings),
            spec=self.data.spec.to_json(),
            fingerprints=fingerprints,
            inherited=self.checkpoints.inherited,
        )

    def _check_folder(self, record: Record | None, latest: str | None, to_train: bool) -> None:
        if not record:
            check_takes_up_the_latest(self.folder, latest)
            wait_for_new_event_names(self.folder)
        if self.earlier:
            check_same_model(self.earlier, self.plugins.model.name, self.folder)
            check_same_columns(self.earlier, self.config, self.folder)
        elif not (to_train or latest):
            raise ConfigError(f"{self.folder} has no checkpoint yet. Train there first.")

    def _build(self, source: Source | None) -> None:
        run_config, spec = self._run_config, self.data.spec
        self.model = self._model_for(spec)
        self.model.guard_hooks = functools.partial(
            with_safe_saving, checkpoints=self.checkpoints, is_chief=run_config.is_chief
        )
        self.notes = self.data.notes + self._try_graphs(self.model.estimator(run_config))
        if source:
            start = WarmStart(source, spec, self._model_for, run_config)
            self.model.load_first_weights = start.load
            self.notes.append(start.report())
        elif self.earlier and self._warm_start_path() not in (
            None,
            self.earlier.settings.get("warm_start"),
        ):
            self.notes.append("--warm_start was not used, as this run has weights of its own.")
        graph = self.model.built[_MODES.PREDICT].graph
        threads = session_config(graph, self.data.batch_size, self.config.threads)
        self.estimator = self.model.estimator(run_config.replace(session_config=threads))

    def _model_for(self, spec: Spec) -> Model:
        supplied = {
            "batch_size": self.data.batch_size,
            "seed": self.seed,
            "train_steps": self.train_steps,
            "spec": spec,
        }
        return Model(self.plugins.model, self.plugins.params | supplied, self._run_config)

    def _record_of_inherited_weights(self) -> Record:
        """Takes the user's word that this model made them. `check_fit` tests what it can."""
        if self.data.spec.rows is not None:
            raise ConfigError(
                f"{self.folder} holds checkpoints but no {FILE_NAME}, so the vocabularies and "
                "means that they were trained with are not known. Name the input_fn that trained "
                "them with --input, or use a new --model_dir."
            )
        record = self.new_record()
        record.settings["warm_start"] = None
        return dataclasses.replace(record, global_step=self.checkpoints.step())

    def _warm_start_path(self) -> str | None:
        given = self.config.warm_start
        return str(absolute_path(given)) if given else None

    def _try_graphs(self, estimator: tf.estimator.Estimator) -> list[str]:
        """Returns notes on what the export will leave out."""
        with self.model.explaining_failures():
            serving = try_serving_graph(estimator, self.data.spec)
            if self.data.eval:
                with tf.Graph().as_default():
                    tf.compat.v1.train.create_global_step()
                    features, labels = self.data.eval.one_pass().input_fn()
                    estimator.model_fn(features, labels, _MODES.EVAL, estimator.config)
        self.checkpoints.check_fit(self.model.built)
        self.signatures = {name: each.signature for name, each in serving.bindings.items()}
        return serving.notes


def _inheriting(lineage: PriorSchema, source: Source | None) -> PriorSchema:
    """A warm start holds out the rows that its source did."""
    return dataclasses.replace(lineage, spec=lineage.spec or (source.spec if source else None))
