"""The parts of `tf.contrib` that Estimator code commonly uses."""

import functools
import importlib
import importlib.util
from collections.abc import Sequence
from types import ModuleType
from typing import Any

from estimator_base.errors import ConfigError

# Each part, with the modules that are searched for its names.
_PARTS = {
    "layers": ("tf_slim.layers",),
    "framework": ("tf_slim.ops.arg_scope", "tf_slim.ops.variables"),
    "tpu": ("tensorflow.compat.v1.estimator.tpu", "tensorflow.compat.v1.tpu"),
    "predictor": ("estimator_base.tf1.predictor",),
}


class _Part(ModuleType):
    def __init__(self, name: str, sources: Sequence[str] = ()) -> None:
        super().__init__(f"tensorflow.{name}")
        self._sources = sources

    def __getattr__(self, name: str) -> Any:
        if name == "__all__":
            names = (getattr(module, "__all__", dir(module)) for module in self._modules())
            return [found for listed in names for found in listed if not found.startswith("_")]
        if not name.startswith("_"):
            for module in self._modules():
                if hasattr(module, name):
                    return getattr(module, name)
        raise AttributeError(
            f"{self.__name__}.{name} is not supplied. Of tf.contrib, --tf1 has only layers and "
            "framework (as far as tf-slim has them), tpu and predictor.from_saved_model. Replace "
            "it with its successor in tf.compat.v1 or tf_slim."
        )

    def _modules(self) -> list[ModuleType]:
        needs_slim = any(source.startswith("tf_slim") for source in self._sources)
        if needs_slim and not importlib.util.find_spec("tf_slim"):
            problem = f"{self.__name__} needs tf-slim."
            raise ConfigError(problem, "Install the extra `tf1`, or `pip install tf-slim`.")
        return [importlib.import_module(source) for source in self._sources]


CONTRIB = _Part("contrib")
vars(CONTRIB).update({name: _Part(f"contrib.{name}", part) for name, part in _PARTS.items()})


def import_from_contrib(path: Sequence[str], names: Sequence[str]) -> ModuleType:
    """Looks the names up too, since Python's own error would drop the explanation."""
    try:
        module: ModuleType = functools.reduce(getattr, path, CONTRIB)
        for name in set(names) - {"*"}:
            getattr(module, name)
    except AttributeError as error:
        raise ImportError(str(error)) from None
    return module
