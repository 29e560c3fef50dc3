"""Every setting of the trainer, declared once for flags, keywords and help."""

import dataclasses
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

from estimator_base.cli.settings import (
    Settings,
    Tag,
    data_items,
    one_of,
    setting,
    switch,
    text,
    texts,
    whole_number,
)
from estimator_base.errors import ConfigError
from estimator_base.plugins.loader import is_file_source
from estimator_base.plugins.params import parse_params
from estimator_base.plugins.registry import PluginRef
from estimator_base.storage.data_files import absolute_location
from estimator_base.storage.folder import PathLike
from export.settings import PublishSettings
from trainer.objective import objective_text

Paths: TypeAlias = PathLike | Sequence[PathLike]
# Paths; or in Python a pandas DataFrame or a dict of arrays.
DataSource: TypeAlias = Paths | Any

DEFAULT_BATCH_SIZE = 100
DEFAULT_TRAIN_STEPS = 1000
DEFAULT_KEPT = 5
CHECKPOINT_SECONDS = 600

_count = whole_number(1)


def _plugin(value: Any) -> PluginRef:
    if not callable(value) and not (isinstance(value, str) and value):
        raise ValueError("a name, some.module:function or a function (see also register_estimator)")
    return value


def _checkpoint_step(value: Any) -> int:
    """Also takes a checkpoint's name, such as model.ckpt-100."""
    return _count(str(value).rpartition("model.ckpt-")[2].partition(".")[0])


def _json_object(value: Any) -> dict[str, Any]:
    if isinstance(value, Mapping):
        return {
            name: getattr(item, "to_json", lambda item=item: item)() for name, item in value.items()
        }
    try:
        is_inline = text(value).lstrip().startswith("{")
        return dict(json.loads(value if is_inline else Path(value).read_bytes()))
    except (OSError, ValueError, TypeError, RecursionError) as error:
        raise ValueError(f"a JSON object, or a file that holds one ({error})") from None


def _sources(value: Any) -> tuple[str, ...]:
    return tuple(absolute_location(each) if is_file_source(each) else each for each in texts(value))


@dataclasses.dataclass(frozen=True, kw_only=True)
class PluginConfig(Settings):
    """The settings of `list`. Each class below adds those of one more command."""

    plugins: Paths = setting(
        (), _sources, "Model", "Files or modules that register plugins.", "A.py,B"
    )
    tf1: bool | None = setting(None, switch, "Model", "The plugins are TensorFlow 1 source.")

    @property
    def plugin_sources(self) -> tuple[str, ...]:
        return _sources(self.plugins)


@dataclasses.dataclass(frozen=True, kw_only=True)
class EvaluateConfig(PluginConfig):
    model: PluginRef | None = setting(
        None, _plugin, "Model", "A registered model, or some.module:function.", "NAME"
    )
    params: str | Mapping[str, Any] | None = setting(
        None,
        parse_params,
        "Model",
        "Params of the model and input; JSON works too.",
        "a=1,b=x",
        Tag.CLUSTER,
    )
    input: PluginRef | None = setting(
        None,
        _plugin,
        "Data",
        "A registered input, or some.module:function. Default: the model's own.",
        "NAME",
        Tag.WEIGHTS,
    )
    eval_input: PluginRef | None = setting(
        None, _plugin, "Data", "The input to evaluate on. Default: --input, in eval mode.", "NAME"
    )
    data: DataSource = setting(
        (),
        data_items,
        "Data",
        "Files, folders or globs to train on.",
        "PATHS",
        Tag.DATA | Tag.UNHASHED,
    )
    eval_data: DataSource = setting(
        (),
        data_items,
        "Data",
        "Files, folders or globs to evaluate on.",
        "PATHS",
        Tag.DATA | Tag.UNHASHED,
    )
    columns: str | Sequence[str] = setting(
        (), texts, "Data", "The names of the columns of a file that has no header.", "A,B", Tag.DATA
    )
    batch_size: int | None = setting(
        None,
        _count,
        "Data",
        f"Rows a step. Default: the model's, or {DEFAULT_BATCH_SIZE}.",
        "N",
        Tag.WEIGHTS | Tag.CLUSTER | Tag.SEARCHABLE,
    )
    eval_steps: int | None = setting(
        None, _count, "Data", "Evaluate on at most N batches. Default: all of them.", "N"
    )
    model_dir: PathLike | None = setting(
        None,
        text,
        "Folders",
        "The run's folder; a run resumes there. Default: a new one under runs/<model>/.",
        "DIR",
        Tag.TRANSIENT | Tag.UNHASHED,
    )
    checkpoint: int | None = setting(
        None,
        _checkpoint_step,
        "Folders",
        "For evaluate and export: which one. Default: the best, or else the latest.",
        "STEP",
        Tag.TRANSIENT,
    )
    threads: int | None = setting(
        None,
        whole_number(1, 4096),
        "Machine",
        "Threads for TensorFlow's ops. Default: one for a tiny model, else one a core.",
        "N",
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class ExportConfig(PublishSettings, EvaluateConfig):
    export_dir: PathLike | None = setting(
        None,
        text,
        "Folders",
        "Where versions are published. Default: <model_dir>/export.",
        "DIR",
        Tag.UNHASHED | Tag.HOUSEKEEPING,
    )
    tags: str | Sequence[str] = setting(
        (), texts, "Export", "The graph's tags. Default: serve.", "A,B", Tag.EXPORT
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class Config(ExportConfig):
    """The settings of a run."""

    label: str | None = setting(
        None,
        text,
        "Columns",
        "The column to predict. Default: one named label, labels, target, class or y.",
        "NAME",
        Tag.DATA | Tag.SCHEMA,
    )
    exclude: str | Sequence[str] = setting(
        (), texts, "Columns", "Columns to leave out.", "A,B", Tag.DATA | Tag.SCHEMA
    )
    weight: str | None = setting(
        None, text, "Columns", "A column that weights each row.", "NAME", Tag.DATA | Tag.SCHEMA
    )
    key: str | None = setting(
        None,
        text,
        "Columns",
        "A column to pass through to the predictions, not to learn from.",
        "NAME",
        Tag.DATA | Tag.SCHEMA,
    )
    feature_spec: PathLike | Mapping[str, Any] | None = setting(
        None,
        _json_object,
        "Columns",
        'Overrides what is inferred: a JSON file, or JSON such as {"zip": "category"}.',
        "FILE",
        Tag.DATA | Tag.SCHEMA,
    )
    train_steps: int | None = setting(
        None,
        _count,
        "Training",
        f"The step to train up to, in total. Default: the model's, or {DEFAULT_TRAIN_STEPS}.",
        "N",
        Tag.CLUSTER | Tag.SEARCHABLE,
    )
    epochs: int | None = setting(
        None,
        _count,
        "Training",
        "Passes over the data, in place of --train_steps.",
        "N",
        Tag.TRANSIENT | Tag.CLUSTER | Tag.SEARCHABLE,
    )
    seed: int | None = setting(
        None,
        whole_number(0, 2**31 - 2),
        "Training",
        "Fixes the first weights, the shuffling and dropout. Default: 0.",
        "N",
        Tag.WEIGHTS | Tag.CLUSTER,
    )
    eval_every: int | None = setting(
        None, _count, "Training", "Also save and evaluate at each multiple of N steps.", "N"
    )
    checkpoint_every: int | None = setting(
        None,
        _count,
        "Training",
        f"Save at each multiple of N steps. Default: every {CHECKPOINT_SECONDS // 60} minutes.",
        "N",
    )
    early_stopping: int | None = setting(
        None,
        _count,
        "Training",
        "Stop after N evaluations in a row with no new best.",
        "N",
        Tag.CLUSTER,
    )
    best: str | None = setting(
        None,
        objective_text,
        "Training",
        "Export the checkpoint that is best by this metric, rather than the last.",
        "METRIC",
        Tag.STICKY,
    )
    warm_start: PathLike | None = setting(
        None, text, "Training", "Start from the weights of this run, export or checkpoint.", "DIR"
    )
    keep_checkpoints: int | None = setting(
        None,
        _count,
        "Training",
        f"How many checkpoints to keep. Default: as before, or {DEFAULT_KEPT}.",
        "N",
        Tag.STICKY | Tag.HOUSEKEEPING,
    )
    strategy: str | None = setting(
        None,
        one_of("mirrored", "multi_worker"),
        "Machine",
        "Train in step on several devices: mirrored or multi_worker.",
        "NAME",
        Tag.WEIGHTS | Tag.CLUSTER,
    )
    stall_seconds: int = setting(
        600,
        _count,
        "Machine",
        "In a cluster: exit with 75 after so long without progress.",
        "N",
        Tag.HOUSEKEEPING,
    )
    summary_every: int = setting(
        100,
        _count,
        "Training",
        "Write TensorBoard summaries at each multiple of N steps.",
        "N",
        Tag.HOUSEKEEPING,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.train_steps and self.epochs:
            raise ConfigError("--train_steps and --epochs both say how long to train.", "Give one.")

    def recorded(self) -> dict[str, Any]:
        """Returns the settings that run.json stores."""
        transient = self.names_tagged(Tag.TRANSIENT)
        return {name: value for name, value in vars(self).items() if name not in transient}

    def for_run(self, **changes: Any) -> "Config":
        """Returns a run's settings alone, from those of a command that has more."""
        settings = {field.name: getattr(self, field.name) for field in dataclasses.fields(Config)}
        return Config(**settings | changes)
