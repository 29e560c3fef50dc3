"""The model registry, and the parts of the built-in models. Importing it enables Estimator."""

from estimator_base import enable_estimator

enable_estimator()

from estimator_base.errors import ModelError
from model_fns.head import Head
from model_fns.layers import Layers
from model_fns.optimizers import Optimizer
from model_fns.preprocessing import Preprocessed, embed_bag, preprocess
from model_fns.registry import batches_of, epochs, register_estimator, register_model

__all__ = [
    "Head",
    "Layers",
    "ModelError",
    "Optimizer",
    "Preprocessed",
    "batches_of",
    "embed_bag",
    "epochs",
    "preprocess",
    "register_estimator",
    "register_model",
]
