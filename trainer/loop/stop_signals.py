"""Lets a run finish its step and save when it is told to stop."""

import contextlib
import signal
import threading
from collections.abc import Iterator


class StopRequest:
    made = False


@contextlib.contextmanager
def catching_stop_signals() -> Iterator[StopRequest]:
    """Notes the first SIGINT or SIGTERM. A second one has its usual effect."""
    request = StopRequest()
    on_main_thread = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM) if on_main_thread else ()
    usual = {number: signal.getsignal(number) for number in numbers}

    def restore() -> None:
        for number, handler in usual.items():
            signal.signal(number, handler or signal.SIG_DFL)

    def note(number: int, frame: object) -> None:
        request.made = True
        restore()

    for number, handler in usual.items():
        if handler != signal.SIG_IGN:
            signal.signal(number, note)
    try:
        yield request
    finally:
        restore()
