"""A call that may compile shows a notice, and still answers to Ctrl-C."""

from __future__ import annotations

import _thread
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from dpfci.compiled.announcement import compile_notice
from dpfci.storage.signals import Terminated, exiting_on_signals

_SECONDS_TO_LEAVE_CALLBACK = 0.1


def progress_bar(name: str, total: int, things: str, progress: bool | None) -> Any:
    """Return a bar for standard error. By default it shows only on a terminal, and after a moment."""
    from tqdm.auto import tqdm

    return tqdm(
        total=total,
        bar_format=f"{name}: {{n:,}} of {{total:,}} {things} |{{bar}}| {{elapsed}}, {{remaining}} left",
        disable=None if progress is None else not progress,
        leave=False,
        delay=0 if progress else 0.3,
        file=sys.stderr,
    )


@contextmanager
def foreground() -> Iterator[None]:
    """Announce compiling, clean up on SIGTERM too, and raise again an interruption that Python had to drop.

    The compiler calls back into Python, where an exception cannot pass. A signal that lands there would be
    lost, or would come out as the compiler's own RuntimeError.
    """
    previous, again = sys.unraisablehook, list[tuple[threading.Timer, BaseException]]()

    def note(dropped: sys.UnraisableHookArgs) -> None:
        if not isinstance(error := dropped.exc_value, KeyboardInterrupt | Terminated):
            previous(dropped)
        elif not again:
            number = error.args[0] - 128 if isinstance(error, Terminated) else signal.SIGINT
            again.append(
                (threading.Timer(_SECONDS_TO_LEAVE_CALLBACK, _thread.interrupt_main, [number]), error)
            )
            again[0][0].start()

    hears_signals = threading.current_thread() is threading.main_thread()
    if hears_signals:
        sys.unraisablehook = note
    try:
        with exiting_on_signals(), compile_notice():
            yield
    finally:
        if hears_signals:
            sys.unraisablehook = previous
        for timer, error in again:
            timer.cancel()
            raise error from None
