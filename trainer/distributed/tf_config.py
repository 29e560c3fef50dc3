"""This process's place in the cluster that `TF_CONFIG` describes."""

import dataclasses
import json
import os
import re
from typing import Any, Self

from estimator_base.cli.settings import Tag
from estimator_base.errors import ConfigError
from estimator_base.fingerprints import fingerprint
from trainer.config import Config

CHIEF, WORKER, PS, EVALUATOR = "chief", "worker", "ps", "evaluator"
_EXAMPLE = (
    '{"cluster": {"chief": ["a:2222"], "ps": ["b:2222"]}, "task": {"type": "ps", "index": 0}}'
)


@dataclasses.dataclass(frozen=True)
class ClusterTask:
    """One process of a cluster."""

    # Addresses by kind of task. There is always a chief, and never an evaluator.
    cluster: dict[str, list[str]]
    kind: str
    index: int
    # As TF_CONFIG has it, before a worker was made the chief.
    given_as: tuple[str, int]

    @classmethod
    def from_environment(cls) -> Self | None:
        """Returns None unless there are other tasks. A master, or else worker 0, is the chief."""
        try:
            given = json.loads(os.environ.get("TF_CONFIG") or "{}")
            return cls._of(given["cluster"], given["task"]) if given.get("cluster") else None
        except (ValueError, TypeError, KeyError, AttributeError) as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else error
            problem = f"TF_CONFIG cannot be used: {cause}."
            raise ConfigError(problem, f"It looks like {_EXAMPLE}.") from None

    @classmethod
    def _of(cls, jobs: dict[str, Any], task: dict[str, Any]) -> Self | None:
        jobs = {kind: addresses for kind, addresses in jobs.items() if addresses}
        kind, index = given_as = task["type"], int(task.get("index", 0))
        for name, addresses in jobs.items():
            if name not in (CHIEF, "master", WORKER, PS, EVALUATOR):
                raise ValueError(f"there is no kind of task {name!r}")
            if not all(re.fullmatch(r".+:\d+", address) for address in addresses):
                raise ValueError(f"{name} is not a list of host:port")
        if kind != EVALUATOR and not 0 <= index < len(jobs.get(kind, ())):
            raise ValueError(f"its cluster has no {kind} {index}")
        has_evaluator = bool(jobs.pop(EVALUATOR, None))
        chiefs, workers = [*jobs.pop(CHIEF, ()), *jobs.pop("master", ())], jobs.pop(WORKER, [])
        if not chiefs:
            chiefs, workers = workers[:1], workers[1:]
            index -= kind == WORKER
        if len(chiefs) != 1:
            raise ValueError("it needs one chief, or else a worker")
        kind, index = (CHIEF, 0) if kind == "master" or index < 0 else (kind, index)
        cluster = {CHIEF: chiefs, **({WORKER: workers} if workers else {}), **jobs}
        is_alone = len(cluster) == 1 and kind == CHIEF and not has_evaluator
        return None if is_alone else cls(cluster, kind, index, given_as)

    @property
    def name(self) -> str:
        return f"{self.kind}-{self.index}"

    @property
    def device(self) -> str:
        return f"/job:{self.kind}/task:{self.index}"

    @property
    def members(self) -> list[str]:
        """The tasks beside the chief that training needs."""
        return [f"{k}-{n}" for k in (WORKER, PS) for n in range(len(self.cluster.get(k, ())))]

    @property
    def trainers(self) -> int:
        return 1 + len(self.cluster.get(WORKER, ()))

    @property
    def rank(self) -> int:
        return self.index + 1 if self.kind == WORKER else 0

    def tf_config(self) -> dict[str, Any]:
        return {"cluster": self.cluster, "task": {"type": self.kind, "index": self.index}}


def cluster_task_for(config: Config) -> ClusterTask | None:
    """Refuses a cluster in which these settings would not train one model."""
    task = ClusterTask.from_environment()
    if task and not config.model_dir:
        raise ConfigError("A cluster needs --model_dir, in a folder that all of its tasks share.")
    if task and task.members:
        suited = None if PS in task.cluster else "multi_worker"
        if suited and config.strategy != suited:
            problem = "TF_CONFIG has workers and no ps."
            raise ConfigError(problem, "Add one, or use --strategy=multi_worker.")
        if config.strategy != suited:
            problem = "TF_CONFIG has a ps, which --strategy does not use."
            raise ConfigError(problem, "Leave out one of them.")
    return task


def config_hash(config: Config) -> str:
    """Returns a hash of the flags that say what to train, and for how long."""
    values = config.tagged(Tag.CLUSTER).values()
    return fingerprint(re.sub(r" at 0x\w+", "", repr(value)) for value in values)
