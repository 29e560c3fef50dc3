"""Decides whether a candidate may replace the served version."""

from estimator_base import enable_estimator

enable_estimator()
