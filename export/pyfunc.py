"""Lets `mlflow.pyfunc.load_model` predict with a version. Logged models name this module."""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from estimator_base.tf_logging import tensorflow_logging


@dataclasses.dataclass(frozen=True)
class _Pyfunc:
    """A predictor with the interface that MLflow asks for."""

    predictor: Callable[[Any], dict[str, NDArray[Any]]]

    def predict(self, model_input: Any, params: object = None) -> Any:
        """A dict of arrays gives a dict of arrays, and a DataFrame a DataFrame."""
        outputs = {key: _as_text(values) for key, values in self.predictor(model_input).items()}
        if not hasattr(model_input, "columns"):
            return outputs
        columns = {k: (v[:, 0] if v.shape[1:] == (1,) else v).tolist() for k, v in outputs.items()}
        return type(model_input)(columns, index=model_input.index)


def _as_text(values: NDArray[Any]) -> NDArray[Any]:
    if not values.dtype.hasobject:
        return values
    return np.char.decode(values.astype(bytes), errors="backslashreplace")


def _load_pyfunc(path: str) -> _Pyfunc:
    with tensorflow_logging("error"):
        from export.predictor import load_predictor

        return _Pyfunc(load_predictor(path))
