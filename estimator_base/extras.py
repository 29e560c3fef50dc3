"""Features that need one of the package's extras."""

import importlib.util

from estimator_base.errors import ConfigError


def require_extra(extra: str, feature: str, *modules: str) -> None:
    if not all(map(importlib.util.find_spec, modules)):
        raise ConfigError(f"{feature} needs an extra: pip install 'estimator-trainer[{extra}]'.")
