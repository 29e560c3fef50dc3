"""A model plugin as an Estimator: seeded, held to account, and with its graphs kept in view."""

import contextlib
import copy
import dataclasses
import itertools
import re
from collections.abc import Callable, Iterator
from typing import Any

import tensorflow as tf

from estimator_base.bridge.internals import keep_keras_compile_args, warm_start_settings
from estimator_base.errors import DataError, ModelError
from estimator_base.user_code import failed_op_name, op_error_text, users_frames, wrap_user_errors
from export.saved_model.receivers import with_optional_features
from input_fns.padding import restore_layout
from model_fns.registry import ModelPlugin
from trainer.amendments import forgotten_updates, starting_with, with_keys, with_loss_by_row
from trainer.cluster.placement import local_sessions
from trainer.feeding.conformance import CHECK_SCOPE
from trainer.seeding import seeded


@dataclasses.dataclass(frozen=True)
class Built:
    """One call of the model_fn."""

    graph: tf.Graph
    spec: tf.estimator.EstimatorSpec
    has_own_saver: bool


class _Params(dict[str, Any]):
    """Has the param that TPUEstimator adds, for a model_fn that asks."""

    def __missing__(self, name: str) -> bool:
        if name != "use_tpu":
            raise KeyError(name)
        return False


def mode_name(mode: str) -> str:
    return "predict" if mode == tf.estimator.ModeKeys.PREDICT else mode


class Model:
    def __init__(
        self, plugin: ModelPlugin, params: dict[str, Any], config: tf.estimator.RunConfig
    ) -> None:
        self.name = plugin.name
        self._plugin, self._params = plugin, params
        # The latest build in each mode.
        self.built: dict[str, Built] = {}
        # Replaces the first weights of a run that has no checkpoint.
        self.load_first_weights: Callable[[tf.compat.v1.Session], None] | None = None
        self.has_forgotten_updates = False
        # Has the last word on the hooks of a training graph.
        self.guard_hooks: Callable[[tf.estimator.EstimatorSpec], Any] = lambda spec: spec
        is_factory = plugin.is_factory or not any(map(plugin.takes, ("features", "labels", "mode")))
        self._canned = self._make_canned(config) if is_factory else None

    def estimator(self, config: tf.estimator.RunConfig) -> tf.estimator.Estimator:
        warm_start = self._canned and warm_start_settings(self._canned)
        return tf.estimator.Estimator(
            self._model_fn, config=config, params=self._params, warm_start_from=warm_start
        )

    @contextlib.contextmanager
    def explaining_failures(self) -> Iterator[None]:
        """Turns a failed op, or an exception from a hook, into an error with the user's frames."""
        with wrap_user_errors(ModelError, f"The model {self.name!r}"):
            try:
                yield
            except tf.errors.OpError as error:
                raise self._explain(error) from error

    def _model_fn(
        self, features: Any, labels: Any, mode: str, params: dict[str, Any], config: Any
    ) -> tf.estimator.EstimatorSpec:
        given = with_optional_features(features, params["spec"])
        features = restore_layout(given, params["spec"])
        with self._running_plugin(f"in {mode_name(mode)} mode"):
            if self._canned:
                spec = self._canned.model_fn(features, labels, mode, config)
            else:
                spec = self._plugin.call(
                    features=features,
                    labels=labels,
                    mode=mode,
                    params=_Params(params),
                    config=config,
                )
            if hasattr(spec, "as_estimator_spec"):  # A TPUEstimatorSpec.
                spec = spec.as_estimator_spec()
        if not isinstance(spec, tf.estimator.EstimatorSpec) or spec.mode != mode:
            got = f"one for {spec.mode}" if hasattr(spec, "mode") else type(spec).__name__
            raise ModelError(
                f"The model {self.name!r} must return tf.estimator.EstimatorSpec(mode, ...) in "
                f"{mode_name(mode)} mode; got {got}. For an Estimator use register_estimator."
            )
        if spec.training_hooks or spec.training_chief_hooks or spec.evaluation_hooks:
            # A feed loads only what is used, and a hook may fetch any feature.
            tf.identity_n(list(given.values()))
        if mode == tf.estimator.ModeKeys.PREDICT:
            spec = with_keys(spec, {name: given[name] for name in params["spec"].of_kind("key")})
        if mode == tf.estimator.ModeKeys.TRAIN:
            spec = self._for_training(spec)
        graph = tf.compat.v1.get_default_graph()
        saver = spec.scaffold.saver or graph.get_collection(tf.compat.v1.GraphKeys.SAVERS)
        self.built[mode] = Built(graph, spec, has_own_saver=bool(saver))
        if mode == tf.estimator.ModeKeys.EVAL:
            rows = tf.shape(labels if tf.is_tensor(labels) else next(iter(given.values())))[0]
            spec = with_loss_by_row(spec, rows)
        return spec

    def _for_training(self, spec: tf.estimator.EstimatorSpec) -> Any:
        if updates := forgotten_updates(spec):
            spec = spec._replace(train_op=tf.group(spec.train_op, *updates))
            self.has_forgotten_updates = True
        if self.load_first_weights:
            spec = starting_with(spec, self.load_first_weights)
        return self.guard_hooks(spec)

    def _make_canned(self, config: tf.estimator.RunConfig) -> tf.estimator.Estimator:
        with self._running_plugin("while making its Estimator"), local_sessions():
            estimator = self._plugin.call(
                config=config, params=copy.deepcopy(self._params), model_dir=config.model_dir
            )
        if not isinstance(estimator, tf.compat.v1.estimator.Estimator):
            raise ModelError(
                f"The factory {self.name!r} must return an Estimator; got "
                f"{type(estimator).__name__}. For a model_fn use register_model, and name its "
                "first argument `features`."
            )
        keep_keras_compile_args(estimator)
        return estimator

    @contextlib.contextmanager
    def _running_plugin(self, when: str) -> Iterator[None]:
        with (
            wrap_user_errors(ModelError, f"The model {self.name!r}, {when},"),
            seeded(self._params["seed"]),
        ):
            yield

    def _explain(self, error: tf.errors.OpError) -> DataError | ModelError:
        cause, op = op_error_text(error), error.op
        for built in self.built.values() if op is None else ():
            with contextlib.suppress(KeyError, TypeError):
                op = built.graph.get_operation_by_name(failed_op_name(error))
        if "label value" in cause or "Labels must" in cause:
            cause = re.split(r"  Label values|\] \[Condition", cause)[0]
            cause = cause.removeprefix("assertion failed: [").rstrip(".")
            return DataError(f"A label is out of range: {cause}. Check the data and class count.")
        if op and (op.type.startswith(("Iterator", "MakeIterator")) or CHECK_SCOPE in op.name):
            return DataError(f"The input failed: {cause}")
        stack = op.traceback if op else []
        frames = users_frames(itertools.dropwhile(lambda frame: frame.filename != __file__, stack))
        return ModelError(f"The model {self.name!r} failed while running: {cause}{frames}")
