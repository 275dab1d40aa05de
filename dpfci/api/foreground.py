"""What every call that may compile owes the person who waits: a notice, and a Ctrl-C that works."""

from __future__ import annotations

import _thread
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from dpfci.compiled.announcement import compile_notice

_SECONDS_TO_LEAVE_CALLBACK = 0.1


@contextmanager
def foreground() -> Iterator[None]:
    """Announce compiling, and raise again a KeyboardInterrupt that Python had to drop.

    The compiler calls back into Python, where an exception cannot pass. A Ctrl-C that lands there would be
    lost, or would come out as the compiler's own RuntimeError.
    """
    previous, again = sys.unraisablehook, list[threading.Timer]()

    def note(dropped: sys.UnraisableHookArgs) -> None:
        if dropped.exc_type is not KeyboardInterrupt:
            previous(dropped)
        elif not again:
            again.append(threading.Timer(_SECONDS_TO_LEAVE_CALLBACK, _thread.interrupt_main))
            again[0].start()

    hears_signals = threading.current_thread() is threading.main_thread()
    if hears_signals:
        sys.unraisablehook = note
    try:
        with compile_notice():
            yield
    finally:
        if hears_signals:
            sys.unraisablehook = previous
        if again:
            again[0].cancel()
            raise KeyboardInterrupt from None
