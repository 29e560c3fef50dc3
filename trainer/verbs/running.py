from estimator_base.cli.settings import takes_keywords_of
from estimator_base.errors import ConfigError
from estimator_base.tf_logging import tensorflow_logging
from trainer.config import Config
from trainer.result import Result
from trainer.runs.resuming import recorded_config


@takes_keywords_of(Config)
def run_experiment(config: Config) -> Result:
    """Train, evaluate, export and verify a model.

    With `model_dir` the run resumes there; given no `model`, it takes its settings from there too.
    """
    if config.checkpoint:
        raise ConfigError(
            "--checkpoint is for the verbs evaluate and export. A run goes on from the latest."
        )
    if config.model_dir and not config.model:
        config = recorded_config(config)
    with tensorflow_logging(config.verbosity):
        from trainer.stages.calls import run

        return run(config)
