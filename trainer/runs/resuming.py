"""What a later call may do with a folder that already holds a run."""

import copy
import dataclasses
import json
import os
from pathlib import Path
from typing import Any

from estimator_base.errors import ConfigError, listing
from estimator_base.folders import writable_folder
from estimator_base.plugins.loader import is_file_source
from trainer.config import DEFAULT_KEPT, Config, EvaluateConfig, given_settings
from trainer.runs.kinds import RUN, check_is_for
from trainer.runs.record import FILE_NAME, PYTHON_OBJECT, Record, read_record, recordable

# The settings that shape the weights. The data and the code do too, by their fingerprints.
_SHAPING = ("input", "batch_size", "seed", "strategy")


def recorded_config(given: EvaluateConfig) -> Config:
    """Returns the settings of the run in `given.model_dir`, under those that were given."""
    if not given.model_dir:
        raise ConfigError("Name the run's folder with --model_dir.")
    folder = writable_folder(given.model_dir, "model_dir")
    check_is_for(RUN, folder)
    overrides = given_settings(given)
    if not (record := read_record(folder)):
        return _config_without_a_record(folder, overrides)
    export_dir = folder / record.settings["export_dir"]
    settings: dict[str, Any] = {**record.settings, "export_dir": export_dir, **overrides}
    settings["model_dir"] = folder
    settings["params"] = record.settings["params"] | overrides.get("params", {})
    if "epochs" in overrides:
        settings["train_steps"] = overrides.get("train_steps")
    if "plugins" not in overrides:
        # A file that has moved matters only if a plugin is then not found, which says so.
        sources = record.settings["plugins"]
        settings["plugins"] = [s for s in sources if not is_file_source(s) or os.path.exists(s)]
    for name in ("model", "input", "eval_input"):
        if name not in overrides and (settings[name] or "").startswith("__main__:"):
            raise ConfigError(
                f"This run's {name} was a function of a script or notebook. Pass it as {name}=."
            )
    for name, value in settings["params"].items():
        if _is_python_object(value):
            raise ConfigError(f"The param {name} was a Python object. Pass it again in params=.")
    for name in ("eval_data", "data"):
        if name not in overrides and _is_python_object(settings[name]):
            if name == "eval_data" or not settings["eval_data"] or isinstance(given, Config):
                raise ConfigError(f"This run's {name} was a table in memory. Give it again.")
            settings[name] = ()
    return Config(**settings)


def _config_without_a_record(folder: Path, given: dict[str, Any]) -> Config:
    if not any(folder.glob("*.index")):
        raise ConfigError(
            f"{folder} holds no run, so there is no checkpoint to use. Check the path, or train "
            "there with --model=NAME."
        )
    if "model" not in given:
        raise ConfigError(
            f"{folder} holds checkpoints but no {FILE_NAME}, so their model is not known. Name it "
            "and its input, as in --model=some.module:model_fn --input=some.module:input_fn."
        )
    settings: dict[str, Any] = {"input": given.get("eval_input"), **given, "model_dir": folder}
    return Config(**settings)


def keeping_as_before(config: Config, record: Record | None) -> Config:
    """A flag that is left out must not delete the checkpoints which an earlier call kept."""
    before = record.settings if record and record.global_step else {}
    keep = config.keep_checkpoints or before.get("keep_checkpoints") or DEFAULT_KEPT
    return dataclasses.replace(
        config, keep_checkpoints=keep, best=config.best or before.get("best")
    )


def changes(earlier: Record, now: Record) -> list[str]:
    """Describes each difference that would have led to other weights."""

    def shaping(record: Record) -> dict[str, Any]:
        params = record.settings["params"]
        return params | {f"--{name}": record.settings[name] for name in _SHAPING}

    before, after = shaping(earlier), shaping(now)
    found = [
        f"{name} was {before.get(name)!r} and is now {after.get(name)!r}"
        for name in sorted(before.keys() | after.keys())
        if before.get(name) != after.get(name)
    ]
    return found + [
        f"the {kind} has changed"
        for kind in ("data", "code")
        if earlier.fingerprints[kind] != now.fingerprints[kind]
    ]


def check_same_model(earlier: Record, model: str, folder: Path) -> None:
    if earlier.settings["model"] != model:
        raise ConfigError(
            f"{folder} holds a run of the model {earlier.settings['model']}, not {model}. "
            "Use a new --model_dir."
        )


def check_same_columns(earlier: Record, config: Config, folder: Path) -> None:
    """The spec is fixed with the first weights, so what it was inferred under cannot change."""
    # Of sparse features --feature_spec sets the padding, which the weights never see.
    is_padded = any("layout" in feature for feature in earlier.spec["features"].values())
    for name in ("label", "exclude", "weight", "key", *(() if is_padded else ["feature_spec"])):
        before, now = earlier.settings[name], recordable(getattr(config, name))
        if before != now:
            raise ConfigError(
                f"The run in {folder} has --{name}={before!r:.200}, not {now!r:.200}. "
                "Use a new --model_dir."
            )


def check_same_params(earlier: Record, params: dict[str, Any]) -> None:
    """Other params would make another model of the same weights."""
    for name, value in recordable(params).items():
        trained = earlier.settings["params"].get(name, value)
        if value != trained and not _is_python_object(trained):
            raise ConfigError(
                f"These weights were trained with {name}={trained!r}, not {value!r}. "
                "Leave that param out, or train anew."
            )


def continued(earlier: Record, now: Record, step: int, folder: Path) -> tuple[Record, list[str]]:
    """Returns the record of a run that goes on from `step`, and what has changed for it.

    Settings may change only where there are steps left to train with them.
    """
    changed, last_step = changes(earlier, now), now.settings["train_steps"]
    if step > last_step:
        raise ConfigError(
            f"{folder} is already at step {step:,}, past the {last_step:,} asked for. "
            "Raise --train_steps, or use a new --model_dir."
        )
    reasons = ["train_steps", *(("early_stopping", "best") if earlier.stopped_early else ())]
    stays_stopped = earlier.stopped_at == step and all(
        earlier.settings[name] == now.settings[name] for name in reasons
    )
    is_finished = step == last_step or stays_stopped
    if changed and is_finished:
        raise ConfigError(
            f"{folder} holds a finished run, and since then {listing(changed)}. Use a new "
            f"--model_dir, or raise --train_steps above {last_step:,} to go on from its weights."
        )
    until_now = [{"until_step": step, **earlier.settings}] if changed else []
    # A call that saves no checkpoint deletes none either.
    keep = (earlier if is_finished else now).settings["keep_checkpoints"]
    record = dataclasses.replace(
        copy.deepcopy(earlier),
        settings=now.settings | {"keep_checkpoints": keep},
        spec=now.spec,
        fingerprints=now.fingerprints,
        libraries=earlier.libraries if is_finished else now.libraries,
        global_step=step,
        stopped_at=step if stays_stopped else None,
        stopped_early=earlier.stopped_early and stays_stopped,
        earlier_settings=earlier.earlier_settings + until_now,
    )
    if changed:  # Weights that were made another way must not win in the name of these settings.
        record.compared_steps, record.best_step = [], None
    return record, changed


def _is_python_object(recorded: Any) -> bool:
    return f'"{PYTHON_OBJECT}"' in json.dumps(recorded, default=str)
