"""The notice that tells the user why a first run is slow."""

from __future__ import annotations

import contextlib
import sys

from numba.core import event


class _Listener(event.Listener):
    """This prints the notice once. numba sends its event only when the cache has missed."""

    announced = False

    def on_start(self, compiling: event.Event) -> None:
        if not _Listener.announced and compiling.data["dispatcher"].py_func.__module__.startswith("dpfci."):
            _Listener.announced = True
            print("dpfci: compiling for this machine; later runs start at once", file=sys.stderr, flush=True)

    def on_end(self, compiling: event.Event) -> None:
        pass


def compile_notice() -> contextlib.AbstractContextManager[object]:
    """Return a context in which the process's first compilation is announced on standard error."""
    return event.install_listener("numba:compile", _Listener())
