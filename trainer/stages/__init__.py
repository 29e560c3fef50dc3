"""The stages of a run, in their order: training, scoring, publishing."""

from estimator_base import enable_estimator

enable_estimator()
