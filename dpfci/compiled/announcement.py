"""Tells the user why a first run is slow."""

from __future__ import annotations

import contextlib
import sys

from numba.core import event


class _Listener(event.Listener):
    """numba sends this event only when its cache has missed."""

    announced = False

    def on_start(self, compiling: event.Event) -> None:
        if not _Listener.announced and compiling.data["dispatcher"].py_func.__module__.startswith("dpfci."):
            _Listener.announced = True
            print("dpfci: compiling for this machine; later runs start at once", file=sys.stderr, flush=True)

    def on_end(self, compiling: event.Event) -> None:
        pass


def compile_notice() -> contextlib.AbstractContextManager[object]:
    """Within this context, the process's first compiling of a kernel is announced on standard error."""
    return event.install_listener("numba:compile", _Listener())
