"""Ctrl-C, kept out of the moments at which it would leave a lock held, and the program hanging."""

import _thread
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

_LOCKING = "threading", "queue", "concurrent", "multiprocessing", "loky"


@contextmanager
def safe_interrupts() -> Iterator[None]:
    """A handler of the caller's own is left in place."""
    usual = signal.getsignal(signal.SIGINT) is signal.default_int_handler
    if ours := usual and threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGINT, _interrupt)
    try:
        yield
    finally:
        if ours:
            signal.signal(signal.SIGINT, signal.default_int_handler)


def _interrupt(number: int, frame: FrameType | None) -> None:
    locking = frame and frame.f_globals.get("__name__", "").partition(".")[0] in _LOCKING
    if not (frame and locking) or frame.f_code.co_name == "wait":
        raise KeyboardInterrupt
    _thread.start_new_thread(_try_again, ())


def _try_again() -> None:
    time.sleep(0.01)
    if hasattr(signal, "pthread_kill"):  # Only a real signal ends a wait.
        signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)
    else:
        _thread.interrupt_main()
