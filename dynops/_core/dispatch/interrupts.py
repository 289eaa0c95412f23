"""Keeping a Ctrl-C out of TensorFlow's tracing, which does not always recover from one.

It can leave the thread in graph mode. And TensorFlow's C++ code keeps the answer to each first `isinstance`, where an
exception counts as yes, after which every `tf.function` of the process fails.
"""

import _thread
import contextlib
import signal
import threading
from collections.abc import Iterator
from typing import Any

PATIENCE = 2.0  # seconds; none of our own fallbacks takes that long to trace


@contextlib.contextmanager
def held_back() -> Iterator[None]:
    """A signal is handled at the end of this block; or sooner if it comes again, or has waited long enough."""
    numbers = signal.valid_signals() if threading.current_thread() is threading.main_thread() else ()
    handlers = {number: handler for number in numbers if callable(handler := signal.getsignal(number))}
    waiting: dict[Any, threading.Timer] = {}

    def handle(number: Any, frame: Any) -> None:
        if reminder := waiting.pop(number, None):
            reminder.cancel()
            handlers[number](number, frame)
        else:
            waiting[number] = threading.Timer(PATIENCE, _thread.interrupt_main, [number])
            waiting[number].start()

    try:
        for number in handlers:
            signal.signal(number, handle)
        yield
    finally:
        for number, handler in handlers.items():
            if signal.getsignal(number) is handle:
                signal.signal(number, handler)
        for reminder in waiting.values():
            reminder.cancel()
        for number in waiting:
            handlers[number](number, None)
