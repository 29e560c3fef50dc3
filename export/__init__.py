"""Builds, verifies, publishes, inspects and calls SavedModels."""

import lazy_loader

# The names are in __init__.pyi. Each loads on first use, so that --help needs no TensorFlow.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
