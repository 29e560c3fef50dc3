from estimator_base import enable_estimator
from estimator_base.cli.settings import takes_keywords_of
from estimator_base.errors import require_extra
from estimator_base.tf_logging import tensorflow_logging
from trainer.tuning.outcome import Tuned
from trainer.tuning.settings import TuneConfig


@takes_keywords_of(TuneConfig)
def tune(config: TuneConfig) -> Tuned:
    """Search for the best params, and export the best trial."""
    require_extra("tune", "tune", "optuna")
    with tensorflow_logging(config.verbosity):
        enable_estimator()
        from trainer.tuning.search import run_search

        return run_search(config)
