"""From what an input_fn returns to the batches that Estimator is fed."""

from estimator_base import enable_estimator

enable_estimator()
