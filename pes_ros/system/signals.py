"""Handling of SIGINT, SIGTERM and SIGHUP, and critical sections that defer them."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

STOP_SIGNALS = [signal.SIGINT, signal.SIGTERM]
# Closing the terminal also stops the process, except under nohup.
if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
    STOP_SIGNALS.append(signal.SIGHUP)


@contextmanager
def defer_stop_signals() -> Iterator[None]:
    """Delay a stop signal that arrives inside the block until the block ends."""
    received_signals: list[int] = []
    try:
        with handle_signals(lambda number, _frame: received_signals.append(number), *STOP_SIGNALS):
            yield
    finally:
        if received_signals:
            signal.raise_signal(received_signals[0])


@contextmanager
def handle_signals(handler: Callable[[int, Any], object], *signal_numbers: int) -> Iterator[None]:
    """Install `handler` for the duration of the block.

    Python delivers signals only to the main thread, so this has no effect in another thread.
    """
    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            for number in signal_numbers:
                previous_handler = signal.signal(number, handler)
                stack.callback(signal.signal, number, previous_handler)
        yield
