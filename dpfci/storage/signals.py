"""Handlers that let a batch system's SIGTERM, or a closed terminal, unwind the stack as Ctrl-C does.

Without them, the process would end at once, and leave drafts and clusters behind.
"""

from __future__ import annotations

import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager


class Terminated(SystemExit):
    """A signal ended the process. The exit code is 128 plus the signal's number, as in a shell."""


@contextmanager
def exiting_on_signals() -> Iterator[None]:
    def leave(number: int, frame: object) -> None:
        raise Terminated(128 + number)

    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGTERM, getattr(signal, "SIGHUP", signal.SIGTERM)):
                if signal.getsignal(number) == signal.SIG_DFL:  # Not under nohup, or another handler.
                    stack.callback(signal.signal, number, signal.signal(number, leave))
        yield
