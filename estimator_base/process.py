"""Process-wide state that we change for a while: the environment and the garbage collector."""

import atexit
import contextlib
import functools
import gc
import os
from collections.abc import Iterator, Mapping


@contextlib.contextmanager
def environment_with(variables: Mapping[str, str | None]) -> Iterator[None]:
    """Sets each variable until the block ends, or unsets it for None."""
    usual = {name: os.environ.get(name) for name in variables}
    try:
        _apply(variables)
        yield
    finally:
        _apply(usual)


def _apply(variables: Mapping[str, str | None]) -> None:
    for name, value in variables.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value


@contextlib.contextmanager
def importing_quickly() -> Iterator[None]:
    """Pauses the collector, which would walk the lasting objects of an import in vain."""
    was_enabled, has_frozen = gc.isenabled(), gc.get_freeze_count()
    gc.disable()
    try:
        yield
    finally:
        if not has_frozen:  # This moves everything to the oldest generation without a walk.
            gc.freeze()
            gc.unfreeze()
        if was_enabled:
            gc.enable()


@functools.cache
def exit_quickly() -> None:
    """Skips the collection at exit. The system is about to take a command's memory back anyway."""
    atexit.register(gc.freeze)
