"""Turns SIGTERM into `TryAgainLater`, so that a job cleans up and says how to go on."""

import contextlib
import signal
import threading
from collections.abc import Iterator

from estimator_base.errors import TryAgainLater

_SECONDS_BEFORE_INSISTING = 3.0


class _Terminated(BaseException):
    """Not an `Exception`, which the code that it interrupts might catch."""


@contextlib.contextmanager
def stoppable() -> Iterator[None]:
    """Ends the block at SIGTERM. A handler that is already there, ours or a host's, stays."""
    is_main_thread = threading.current_thread() is threading.main_thread()
    if not is_main_thread or signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
        yield
        return
    reminders: list[threading.Timer] = []

    def interrupt(number: int, frame: object) -> None:
        # Python drops an exception that lands in a finalizer, so the signal is repeated.
        main_thread = threading.get_ident()
        reminder = threading.Timer(
            _SECONDS_BEFORE_INSISTING, signal.pthread_kill, (main_thread, number)
        )
        reminder.start()
        reminders.append(reminder)
        raise _Terminated

    signal.signal(signal.SIGTERM, interrupt)
    try:
        yield
    except BaseException as error:
        # On its way out through native code the interruption may have become any other error.
        if reminders and not isinstance(error, TryAgainLater):
            raise TryAgainLater("Stopped on request. To go on, run the same again.") from None
        raise
    finally:
        for reminder in reminders:
            reminder.cancel()
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
