"""What the other packages stand on. Importing it does not import TensorFlow."""

from estimator_base.bridge.enable import enable_estimator
from estimator_base.errors import EstimatorTrainerError, TryAgainLater

__all__ = ["EstimatorTrainerError", "TryAgainLater", "enable_estimator"]
