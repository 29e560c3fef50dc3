"""The model registry and the built-in models. Importing it makes `tf.estimator` exist."""

from estimator_base import enable_estimator

enable_estimator()

from estimator_base.errors import ModelError
from model_fns.preprocessing.preprocessed import Preprocessed, preprocess
from model_fns.registry import register_estimator, register_model

__all__ = ["ModelError", "Preprocessed", "preprocess", "register_estimator", "register_model"]
