"""Metrics of a checkpoint, an export or a stored graph, all through `scores.evaluate`."""

from estimator_base import enable_estimator

enable_estimator()
