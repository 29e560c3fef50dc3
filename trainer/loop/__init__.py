"""The hooks that drive `Estimator.train` and `Estimator.evaluate`."""

from estimator_base import enable_estimator

enable_estimator()
