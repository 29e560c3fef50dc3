"""A model plugin as an Estimator, and where that runs."""

from estimator_base import enable_estimator

enable_estimator()
