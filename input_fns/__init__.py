"""Feature specs, the input registry and the built-in inputs."""

from estimator_base.errors import DataError
from input_fns.arrays import Arrays, Chunks
from input_fns.features import Feature, Spec
from input_fns.registry import register_input

__all__ = ["Arrays", "Chunks", "DataError", "Feature", "Spec", "register_input"]
