"""One model, its data and its folder, ready to be trained, evaluated or exported."""

import dataclasses
import functools
import math
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import tensorflow as tf

from estimator_base.errors import ConfigError
from estimator_base.files import absolute_path
from estimator_base.folders import writable_folder
from export.building.exporter import try_serving_graph
from input_fns import Spec
from input_fns.lineage import Lineage
from trainer.cluster.placement import batches_a_step, new_run_config
from trainer.config import DATA_SETTINGS, DEFAULT_KEPT, DEFAULT_TRAIN_STEPS, EXPORT_SETTINGS, Config
from trainer.feeding.data import Data, open_data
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

_MODES = tf.estimator.ModeKeys
# With all of its usual steps each time, a model that is retrained from itself comes to overfit.
_SHARE_OF_A_REFRESHER = 0.4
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
        lineage: Lineage | None = None,
        is_refresher: bool = False,
        spec: Spec | None = None,
        data: Data | None = None,
    ) -> None:
        """A refresher starts from weights that the same model learnt from much the same data.

        A worker in a cluster is given the chief's `spec`, and a search's trials share `data`.
        """
        config = keeping_as_before(config, read_record(folder))
        self.config, self.plugins, self.folder = config, plugins, folder
        self.export_dir = writable_folder(config.export_dir or folder / "export", "export_dir")
        self.checkpoints = Checkpoints(folder, config.keep_checkpoints or DEFAULT_KEPT)
        # The record of the weights that the folder already holds.
        latest, record = self.checkpoints.latest(), read_record(folder)
        self.earlier = record if latest else None
        if not record:
            check_takes_up_the_latest(folder, latest)
            wait_for_new_event_names(folder)
        if self.earlier:
            check_same_model(self.earlier, plugins.model.name, folder)
            check_same_columns(self.earlier, config, folder)
        elif not (to_train or latest):
            raise ConfigError(f"{folder} has no checkpoint yet. Train there first.")

        self.on_evaluation: Callable[[Record], None] = lambda record: None
        self.seed = config.seed or 0
        run_config = new_run_config(
            model_dir=str(folder),
            tf_random_seed=self.seed,
            # TrainingHook does these three jobs.
            save_checkpoints_secs=None,
            save_summary_steps=0,
            log_step_count_steps=None,
        )
        spec = Spec.from_json(self.earlier.spec) if self.earlier else spec
        self.data = data or open_data(
            plugins, config, run_config, spec=spec, to_train=to_train, lineage=lineage
        )
        if self.data.eval:
            check_evaluable(self.data.eval, config.eval_steps)
        asked_for = config.train_steps or self._steps_to_train(is_refresher)
        # As Estimator does, train nothing where the old code got further than is asked for now.
        self.train_steps = max([asked_for, *filter(None, self.checkpoints.inherited.values())])
        if latest and not record:
            self.earlier = self._record_of_inherited_weights()

        params = plugins.params | {
            "batch_size": self.data.batch_size,
            "seed": self.seed,
            "train_steps": self.train_steps,
        }

        def model_for(spec: Spec) -> Model:
            return Model(plugins.model, params | {"spec": spec}, run_config)

        self.model = model_for(self.data.spec)
        self.model.guard_hooks = functools.partial(
            with_safe_saving, checkpoints=self.checkpoints, is_chief=run_config.is_chief
        )
        self.notes = self.data.notes + self._try_graphs(self.model.estimator(run_config))
        source = self._warm_start_path()
        if source and not self.earlier:
            start = WarmStart(Path(source), self.data.spec, model_for, run_config)
            self.model.load_first_weights = start.load
            self.notes.append(start.report())
        elif source and self.earlier and source != self.earlier.settings.get("warm_start"):
            self.notes.append("--warm_start was not used, as this run has weights of its own.")
        threads = session_config(
            self.model.built[_MODES.PREDICT].graph, self.data.batch_size, config.threads
        )
        self.estimator = self.model.estimator(run_config.replace(session_config=threads))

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

    def _steps_to_train(self, is_refresher: bool) -> int:
        feed, rule = self.data.train, self.plugins.model.train_steps or DEFAULT_TRAIN_STEPS
        assert feed is not None
        if self.config.epochs:
            batches = self.config.epochs * feed.count_steps()
            return math.ceil(batches / batches_a_step(self.config.strategy))
        known = feed.known_steps() or math.inf
        epoch = int(known) if known < math.inf else 0
        if not epoch:
            return DEFAULT_TRAIN_STEPS if callable(rule) else rule
        usual = rule(epoch) if callable(rule) else rule
        if not is_refresher:
            return usual
        return min(usual, max(epoch, round(_SHARE_OF_A_REFRESHER * usual)))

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
        self.signatures = {name: each.signature for name, each in serving.pairings.items()}
        return serving.notes
