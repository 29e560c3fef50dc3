from estimator_base.cli.settings import takes_keywords_of
from estimator_base.errors import ConfigError
from estimator_base.folders import writable_folder
from estimator_base.tf_logging import tensorflow_logging
from trainer.exports import store_at
from trainer.retraining.outcome import RolledBack
from trainer.retraining.settings import RollbackConfig


@takes_keywords_of(RollbackConfig)
def rollback(config: RollbackConfig) -> RolledBack:
    """Publish the earlier model in --export_dir again, under a higher number."""
    if not config.export_dir:
        raise ConfigError("Name the folder of versions with --export_dir.")
    export_dir = writable_folder(config.export_dir, "export_dir")
    with tensorflow_logging(config.verbosity):
        from export.rollback import roll_back

        version = roll_back(store_at(export_dir), config.to)
    return RolledBack(
        saved_model=str(version), restored=version.original_number, withdrawn=version.withdraws
    )
