"""Lets a run finish its step and save when it is told to stop."""

import contextlib
import signal
import threading
from collections.abc import Iterator
from typing import Self


class StopRequest:
    """Within its block it notes the first SIGINT or SIGTERM. A second one has its usual effect."""

    def __init__(self) -> None:
        self.made = False
        on_main_thread = threading.current_thread() is threading.main_thread()
        numbers = (signal.SIGINT, signal.SIGTERM) if on_main_thread else ()
        self._usual = {number: signal.getsignal(number) for number in numbers}

    def __enter__(self) -> Self:
        for number, handler in self._usual.items():
            if handler != signal.SIG_IGN:
                signal.signal(number, self._note)
        return self

    def __exit__(self, *exception: object) -> None:
        for number, handler in self._usual.items():
            signal.signal(number, handler or signal.SIG_DFL)

    @contextlib.contextmanager
    def not_waiting(self) -> Iterator[None]:
        """Gives signals their usual effect, for work that has nothing to save."""
        self.__exit__()
        yield
        self.__enter__()

    def _note(self, number: int, frame: object) -> None:
        self.made = True
        self.__exit__()
