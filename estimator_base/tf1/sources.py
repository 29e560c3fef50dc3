"""Which modules count as TensorFlow 1 source. Nothing here imports TensorFlow."""

import sys
from collections.abc import Mapping
from typing import Any

from estimator_base.plugins.user_code import is_users_file

# A global of each module that was loaded as TensorFlow 1 source.
MARK = "__tensorflow_1__"
# Installed packages whose names start so are written for TensorFlow 2.
_CURRENT_LIBRARIES = ("tensorflow", "tensorboard", "tf_", "keras", "mlflow")


def may_be_tf1(module_globals: Mapping[str, Any]) -> bool:
    name, file = module_globals.get("__name__", ""), module_globals.get("__file__")
    if not isinstance(file, str):
        return name == "__main__"
    is_current = "-packages" in file and name.startswith(_CURRENT_LIBRARIES)
    return not is_current and is_users_file(file)


def was_loaded_as_tf1(module_name: str) -> bool:
    return MARK in getattr(sys.modules.get(module_name), "__dict__", ())
