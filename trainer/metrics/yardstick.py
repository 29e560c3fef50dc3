"""What an evaluation rests on, beside the weights."""

from typing import Any

from estimator_base.failpoints import failpoint
from estimator_base.fingerprints import code_fingerprint
from trainer.feeding.feed import Feed
from trainer.plugins import Plugins
from trainer.runs.record import Record


def yardstick_of(record: Record, plugins: Plugins, feed: Feed, eval_steps: int | None) -> list[Any]:
    """Its hash is the record's `compared_on`, and with the weights' it is `metrics_of`."""
    failpoint("evaluation.start")
    assert plugins.eval_input is not None
    return [
        code_fingerprint(plugins.model.function, plugins.eval_input.function),
        feed.fingerprint() or record.settings["eval_data"],
        eval_steps,
    ]
