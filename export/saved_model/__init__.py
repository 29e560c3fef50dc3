"""From a trained Estimator to a verified version."""

from estimator_base import enable_estimator

enable_estimator()
