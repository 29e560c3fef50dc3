from estimator_base.cli.settings import takes_keywords_of
from estimator_base.tf_logging import tensorflow_logging
from trainer.config import ExportConfig
from trainer.result import Result
from trainer.runs.resuming import recorded_config


@takes_keywords_of(ExportConfig)
def export_run(given: ExportConfig) -> Result:
    """Publish the best or latest checkpoint in --model_dir as a new, verified version."""
    config = recorded_config(given)
    with tensorflow_logging(config.verbosity):
        from trainer.stages.calls import export

        return export(config)
