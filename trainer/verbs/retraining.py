from estimator_base.cli.settings import takes_keywords_of
from trainer.retraining.call import call_job
from trainer.retraining.outcome import Retrained
from trainer.retraining.settings import RetrainConfig


@takes_keywords_of(RetrainConfig)
def retrain(config: RetrainConfig) -> Retrained:
    """Train on the newest data, and publish the model only if it is no worse than the served one.

    A refusal is no exception: see the result's `decision`.
    """
    return call_job(config)
