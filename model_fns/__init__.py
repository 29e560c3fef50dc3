"""The model registry and the built-in models. Importing it makes `tf.estimator` exist."""

from estimator_base import enable_estimator
from estimator_base.errors import ModelError
from model_fns.registry import register_estimator, register_model

enable_estimator()

__all__ = ["ModelError", "register_estimator", "register_model"]
