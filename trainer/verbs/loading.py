from collections.abc import Mapping
from typing import Any

from estimator_base.folders import writable_folder
from estimator_base.plugins.registry import PluginRef
from estimator_base.storage.folder import PathLike
from estimator_base.tf_logging import tensorflow_logging
from trainer.result import Result
from trainer.tuning.log import best_trial_in


def load_run(
    model_dir: PathLike, *, model: PluginRef | None = None, params: Mapping[str, Any] | None = None
) -> Result:
    """Returns the result of the run in a folder, or of a search's best trial. It reads no data.

    Args:
        model_dir: The folder.
        model: For `estimator`, a model that was a function in a notebook or script.
        params: For `estimator`, those of the params that were Python objects.
    """
    folder = writable_folder(model_dir, "model_dir")
    with tensorflow_logging("error"):
        from trainer.stages.reopening import result_of

        return result_of(best_trial_in(folder) or folder, {"model": model, "params": params})
