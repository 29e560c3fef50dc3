"""Lets `mlflow.pyfunc.load_model` predict with a version. Logged models name this module."""

from typing import Any

import numpy as np

from estimator_base.tf_logging import tensorflow_logging


class _Pyfunc:
    def __init__(self, path: str) -> None:
        with tensorflow_logging("error"):
            from export.predictor import load_predictor

            self._predictor = load_predictor(path)

    def predict(self, model_input: Any, params: Any = None) -> Any:
        """A dict of arrays gives a dict of arrays, and a DataFrame a DataFrame."""
        outputs = {key: _as_text(each) for key, each in self._predictor(model_input).items()}
        if not hasattr(model_input, "columns"):
            return outputs
        columns = {k: (v[:, 0] if v.shape[1:] == (1,) else v).tolist() for k, v in outputs.items()}
        return type(model_input)(columns, index=model_input.index)


def _as_text(values: Any) -> Any:
    if not values.dtype.hasobject:
        return values
    return np.char.decode(values.astype(bytes), errors="backslashreplace")


def _load_pyfunc(path: str) -> _Pyfunc:
    return _Pyfunc(path)
