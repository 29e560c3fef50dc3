"""What SIGTERM and SIGINT do: end a command in good order, or wait for a step to be saved."""

import contextlib
import signal
import threading
from collections.abc import Callable, Iterable, Iterator
from types import FrameType
from typing import Self

from estimator_base.errors import TryAgainLater

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
_SECONDS_BEFORE_REPEATING = 3.0
# One for each SIGTERM that the running command has had.
_repeat_timers: list[threading.Timer] = []


class _Terminated(BaseException):
    """Not an `Exception`, which the code that it interrupts might catch."""


@contextlib.contextmanager
def handling_signals(
    numbers: Iterable[int], handler: Callable[[int, FrameType | None], None]
) -> Iterator[None]:
    """Installs a handler until the block ends. Off the main thread it can install none."""
    earlier = {number: signal.signal(number, handler) for number in numbers if _is_main_thread()}
    try:
        yield
    finally:
        for number, earlier_handler in earlier.items():
            signal.signal(number, earlier_handler or signal.SIG_DFL)


@contextlib.contextmanager
def stoppable() -> Iterator[None]:
    """Ends the block with `TryAgainLater` at SIGTERM. A handler that a host has installed stays."""
    with contextlib.ExitStack() as stack:
        if _is_main_thread() and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:
            stack.enter_context(handling_signals([signal.SIGTERM], _terminate))
            stack.callback(_cancel_repeats)
        try:
            yield
        except BaseException as error:
            # On its way out through native code the interruption may have become any other error.
            if _repeat_timers and _is_main_thread() and not isinstance(error, TryAgainLater):
                raise stopped_on_request() from None
            raise


def stopped_on_request() -> TryAgainLater:
    return TryAgainLater("Stopped on request.", "To go on, run the same again.")


class StopRequest:
    """Within its block it notes the first SIGINT or SIGTERM. A second one has its usual effect."""

    def __init__(self) -> None:
        self.is_set = False
        self._handlers = contextlib.ExitStack()

    def __enter__(self) -> Self:
        numbers = [number for number in STOP_SIGNALS if signal.getsignal(number) != signal.SIG_IGN]
        self._handlers.enter_context(handling_signals(numbers, self._note))
        return self

    def __exit__(self, *exception: object) -> None:
        self._handlers.close()

    @contextlib.contextmanager
    def suspended(self) -> Iterator[None]:
        """Gives signals their usual effect, for work that has nothing to save."""
        self._handlers.close()
        yield
        self.__enter__()

    def _note(self, number: int, frame: FrameType | None) -> None:
        self.is_set = True
        self._handlers.close()


def _terminate(number: int, frame: FrameType | None) -> None:
    # Python drops an exception that lands in a finalizer, so the signal is repeated.
    arguments = threading.get_ident(), number
    timer = threading.Timer(_SECONDS_BEFORE_REPEATING, signal.pthread_kill, arguments)
    _repeat_timers.append(timer)
    timer.start()
    raise _Terminated


def _cancel_repeats() -> None:
    while _repeat_timers:
        _repeat_timers.pop().cancel()


def _is_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()
