"""Ctrl-C and SIGTERM during a search."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager


@contextmanager
def stop_on_signal(stop: Callable[[], None]) -> Iterator[None]:
    """The first signal calls `stop`, and a second raises `KeyboardInterrupt`."""
    stopping = False

    def handle(*_: object) -> None:
        nonlocal stopping
        if stopping:
            raise KeyboardInterrupt
        stopping = True
        stop()

    with ExitStack() as handlers:
        # Python gives signals to the main thread alone, and cannot restore a handler set from C.
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                if signal.getsignal(number) is not None:
                    handlers.callback(signal.signal, number, signal.signal(number, handle))
        yield
