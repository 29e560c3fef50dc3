"""Spares Python's garbage collector from walking TensorFlow's million lasting objects in vain."""

import atexit
import contextlib
import functools
import gc
from collections.abc import Iterator


@contextlib.contextmanager
def importing_quickly() -> Iterator[None]:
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
    """For a command of ours, whose memory the system is about to take back anyway."""
    atexit.register(gc.freeze)
