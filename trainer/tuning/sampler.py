"""What Optuna makes of the trials so far: which to try next, and whether to end one early."""

import itertools
import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import optuna
from optuna.distributions import BaseDistribution
from optuna.trial import TrialState

from estimator_base.errors import ConfigError
from estimator_base.plugins.params import parse_params, resolve_params
from trainer.objective import Objective
from trainer.run_dir.metadata import recordable
from trainer.tuning.config import MAX_TRIALS, Range, SearchSpace
from trainer.tuning.study import COMPLETE, Trial

_RANDOM_TRIALS, _TRIALS_BEFORE_PRUNING = 6, 4


class Sampler:
    """It is told everything anew for each trial, so a search that was killed goes on the same."""

    def __init__(
        self,
        space: SearchSpace,
        values: Mapping[str, Any],
        defaults: Mapping[str, Any],
        objective: Objective,
        seed: int,
    ) -> None:
        """`values` are the params as given, and `defaults` as declared. Only their types matter."""
        self._distributions = {k: _distribution(k, space[k], values.get(k)) for k in space}
        self._defaults = defaults
        self._sign, self._seed = (1 if objective.is_higher_better else -1), seed

    def next_choices(self, earlier: list[Trial]) -> dict[str, Any] | None:
        """Never repeats a trial, which would only give the same again. None if all are tried."""
        tried = [trial.params for trial in earlier]
        choices = self._ask(earlier)
        if self.as_params(choices) not in tried:
            return choices
        random = np.random.default_rng([self._seed, len(earlier)])
        for choices in _in_random_order(self._distributions, random):
            if self.as_params(choices) not in tried:
                return self._ask(earlier, choices)
        return None

    def as_params(self, choices: Mapping[str, Any]) -> dict[str, Any]:
        """Returns them as the model gets them, and as the log holds them."""
        texts = ",".join(f"{name}={value}" for name, value in choices.items())
        defaults = {name: self._defaults.get(name) for name in choices}
        return recordable(resolve_params(parse_params(texts), defaults))

    def _ask(self, earlier: list[Trial], fixed: dict[str, Any] | None = None) -> dict[str, Any]:
        usual = optuna.logging.get_verbosity()
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        study = optuna.create_study(
            direction="maximize",
            sampler=optuna.samplers.TPESampler(
                seed=(self._seed + 7919 * len(earlier)) % 2**32, n_startup_trials=_RANDOM_TRIALS
            ),
            # A high learning rate starts badly, so the first evaluation never decides.
            pruner=optuna.pruners.MedianPruner(_TRIALS_BEFORE_PRUNING, n_warmup_steps=1),
        )
        optuna.logging.set_verbosity(usual)
        study.add_trials(map(self._as_optuna_trial, earlier))
        if fixed:
            study.enqueue_trial(fixed)
        self._trial = study.ask(self._distributions if earlier else {})
        self._reported = 0
        return dict(self._trial.params)

    def should_prune(self, progress: list[float | None]) -> bool:
        """Takes the metric at each evaluation of the trial that it has just chosen."""
        for index, value in list(enumerate(progress))[self._reported :]:
            self._trial.report(self._score(value), index)
        self._reported = len(progress)
        return bool(self._trial.should_prune())

    def _as_optuna_trial(self, trial: Trial) -> optuna.trial.FrozenTrial:
        """A failed trial counts as pruned, since the sampler would learn nothing from a failure."""
        return optuna.trial.create_trial(
            state=TrialState.COMPLETE if trial.state == COMPLETE else TrialState.PRUNED,
            value=self._score(trial.value) if trial.state == COMPLETE else None,
            params=trial.choices,
            distributions={name: self._distributions[name] for name in trial.choices},
            intermediate_values=dict(enumerate(map(self._score, trial.progress))),
        )

    def _score(self, value: float | None) -> float:
        return math.nan if value is None else self._sign * value


def _in_random_order(
    distributions: Mapping[str, BaseDistribution], random: np.random.Generator
) -> Iterator[dict[str, Any]]:
    """Yields every point of a small space. Of a larger one, more than a search can have tried."""

    def values(distribution: Any) -> list[Any]:
        if isinstance(distribution, optuna.distributions.CategoricalDistribution):
            choices = distribution.choices
            return [choices[index] for index in random.permutation(len(choices))]
        if isinstance(distribution, optuna.distributions.FloatDistribution):
            return random.uniform(distribution.low, distribution.high, MAX_TRIALS).tolist()
        count = distribution.high - distribution.low + 1
        offsets = random.choice(count, min(count, MAX_TRIALS), replace=False)
        return (distribution.low + offsets).tolist()

    for point in itertools.product(*map(values, distributions.values())):
        yield dict(zip(distributions, point, strict=True))


def _distribution(name: str, values: Range | tuple[str, ...], default: Any) -> BaseDistribution:
    if not isinstance(values, Range):
        for choice in values:  # So that a wrong one is refused before any trial.
            resolve_params(parse_params(f"{name}={choice}"), {name: default})
        return optuna.distributions.CategoricalDistribution(values)
    like = default[0] if isinstance(default, list | tuple) and default else default
    if isinstance(like, str | bool):
        problem = f"In --search, {name} is no number."
        raise ConfigError(problem, f"Give its choices, as in {name}=A|B.")
    if not (isinstance(like, int) or (like is None and values.looks_whole)):
        return optuna.distributions.FloatDistribution(values.low, values.high, log=values.is_log)
    low, high = math.ceil(values.low), math.floor(values.high)
    if low > high:
        raise ConfigError(f"In --search, the range of {name} has no whole number.", "Widen it.")
    return optuna.distributions.IntDistribution(low, high, log=values.is_log)
