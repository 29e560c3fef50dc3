"""A run's training and evaluation data, and the one spec that they share."""

import dataclasses
from collections.abc import Collection
from typing import Any

import tensorflow as tf

from estimator_base.errors import ConfigError
from estimator_base.failpoints import failpoint
from estimator_base.fingerprints import fingerprint
from input_fns import Chunks, Spec
from input_fns.schema.loader import TableLoader
from input_fns.schema.options import LoadOptions, PriorSchema
from trainer.config import DATA_SETTINGS, DEFAULT_BATCH_SIZE, Config
from trainer.feeding.conformance import as_declared, check_features
from trainer.feeding.feed import Feed
from trainer.feeding.opening import Opened
from trainer.feeding.row_feed import RowFeed
from trainer.plugins import Plugins

_MODES = tf.estimator.ModeKeys
_NOT_EVALUATED = (
    "Not evaluated: the input has no `mode` argument, so it gives only training data. "
    "Add one, or use --eval_input."
)


@dataclasses.dataclass(frozen=True)
class Data:
    spec: Spec
    batch_size: int
    train: Feed | None
    eval: Feed | None
    params_read: frozenset[str]

    def fingerprint(self) -> str | None:
        found = [feed.fingerprint() for feed in (self.train, self.eval) if feed]
        return fingerprint(map(str, found)) if all(found) else None

    def reused(self, changed: Collection[str], batch_size: int | None) -> "Data | None":
        """Returns the same rows for a run with other params, unless the input would give others."""
        train, eval = self.train, self.eval
        if not (isinstance(train, RowFeed) and isinstance(eval, RowFeed)):
            return None  # Such an input is called for each graph anyway.
        if self.params_read.intersection(changed):
            return None
        size = batch_size or self.batch_size
        return dataclasses.replace(
            self, batch_size=size, train=train.in_batches_of(size), eval=eval.in_batches_of(size)
        )

    @property
    def real_rows(self) -> Feed:
        """The feed to verify an export on."""
        feed = self.eval or self.train
        assert feed is not None
        return feed

    @property
    def notes(self) -> list[str]:
        notes = [note for feed in (self.train, self.eval) if feed for note in feed.notes]
        return list(dict.fromkeys(notes if self.eval else [*notes, _NOT_EVALUATED]))


def open_data(
    plugins: Plugins,
    config: Config,
    run_config: tf.estimator.RunConfig,
    *,
    spec: Spec | None,
    to_train: bool,
    lineage: PriorSchema | None = None,
) -> Data:
    """`spec` is that of the weights to go on from. Without it, the training data gives one."""
    failpoint("data.load")
    rule = plugins.batch_size
    params: dict[str, Any] = {name: getattr(config, name) for name in DATA_SETTINGS} | {
        "label_kind": plugins.model.label,
        "shared": {},
        **plugins.params,
        "batch_size": DEFAULT_BATCH_SIZE if callable(rule) else rule,
        "seed": run_config.tf_random_seed,
        "spec": spec,
    }
    options = {name: getattr(config, name) for name in DATA_SETTINGS}
    loader = TableLoader(
        LoadOptions(**options, label_kind=plugins.model.label, prior=lineage or PriorSchema())
    )
    source = "the run's spec" if spec else "the training data"
    params_read: set[str] = set()
    train = eval = None
    if to_train or not (plugins.eval_input and spec):
        opened = Opened(plugins.input, _MODES.TRAIN, params, run_config, params_read, loader)
        if callable(rule) and opened.rows:
            params["batch_size"] = rule(opened.rows)
        train = opened.feed()
        inferred = opened.result.spec if isinstance(opened.result, Chunks) else None
        params["spec"] = (
            spec or inferred or Spec(as_declared(plugins.input, train.features), train.label)
        )
    if config.feature_spec and any(each.layout for each in params["spec"].features.values()):
        params["spec"] = _with_paddings(params["spec"], config.feature_spec)
        params_read.add("feature_spec")
    if plugins.eval_input:
        eval = Opened(
            plugins.eval_input, _MODES.EVAL, params, run_config, params_read, loader
        ).feed()
    elif config.eval_data:
        raise ConfigError(
            f"The input {plugins.input.name!r} has no `mode` argument, so it cannot read "
            "--eval_data. Add one, or use --eval_input."
        )

    if to_train:
        plugins.check_param_names(params_read)
    if not any(feed and feed.chunks for feed in (train, eval)):
        for flag in DATA_SETTINGS if to_train else ("eval_data",):
            if getattr(config, flag) and flag not in params_read:
                raise ConfigError(
                    f"The input {plugins.input.name!r} would ignore --{flag}. Make it read "
                    f'params["{flag}"], leave the flag out, or use --input=auto.'
                )
    for feed in filter(None, (train, eval)):
        check_features(feed.name, feed.features, params["spec"].features, source)
    return Data(params["spec"], params["batch_size"], train, eval, frozenset(params_read))


def _with_paddings(spec: Spec, feature_spec: Any) -> Spec:
    features = dict(spec.features)
    for name, fields in feature_spec.items():
        is_padded = name in features and features[name].layout
        if not (is_padded and isinstance(fields, dict) and fields.keys() == {"default"}):
            raise ConfigError(
                "With this input, --feature_spec can set only the padding of a sparse or ragged "
                f'feature, as in {{"ids": {{"default": -999}}}}; got {name}: {fields!r}.'
            )
        features[name] = feature = dataclasses.replace(features[name], **fields)
        try:
            tf.make_tensor_proto(feature.default, feature.dtype)
        except (TypeError, ValueError, OverflowError):
            raise ConfigError(
                f"--feature_spec: the padding of {name} must be {feature.dtype}; got {fields!r}."
            ) from None
    return dataclasses.replace(spec, features=features)
