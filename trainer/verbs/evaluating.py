from estimator_base.cli.settings import takes_keywords_of
from estimator_base.tf_logging import tensorflow_logging
from trainer.config import EvaluateConfig
from trainer.result import Result
from trainer.runs.resuming import recorded_config


@takes_keywords_of(EvaluateConfig)
def evaluate_run(given: EvaluateConfig) -> Result:
    """Score the best or latest checkpoint in --model_dir, with the settings in its record."""
    config = recorded_config(given)
    with tensorflow_logging(config.verbosity):
        from trainer.stages.calls import evaluate

        return evaluate(config)
