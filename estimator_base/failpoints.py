"""Named points at which a test can inject a fault, such as a kill or a full disk."""

import contextlib
from collections.abc import Callable, Iterator

_actions: dict[str, Callable[[], object]] = {}


def failpoint(name: str) -> None:
    """Does nothing, unless a test has enabled this name."""
    if name in _actions:
        _actions[name]()


@contextlib.contextmanager
def enable_failpoint(name: str, action: Callable[[], object]) -> Iterator[None]:
    """Calls `action` each time that the point is reached within the block."""
    _actions[name] = action
    try:
        yield
    finally:
        del _actions[name]
