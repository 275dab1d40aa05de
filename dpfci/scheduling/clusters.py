"""Turns a scheduler's address, its file or a cluster spec into a client, and cleans up after it."""

from __future__ import annotations

import logging
import os
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING

from dpfci.errors import InputError, RunError

if TYPE_CHECKING:
    from distributed import Client

_SECONDS_FOR_FILE = 60


@contextmanager
def connect(
    scheduler: str | None = None,
    scheduler_file: str | os.PathLike[str] | None = None,
    cluster: str | os.PathLike[str] | None = None,
) -> Iterator[Client | None]:
    """Give a client of a running scheduler, or of a cluster started from a spec; None if given neither.

    A cluster that this starts is shut down when the context ends, also by an error, Ctrl-C or SIGTERM.
    """
    given = sum(way is not None for way in (scheduler, scheduler_file, cluster))
    if given > 1:
        raise InputError("give only one of `scheduler`, `scheduler_file` and `cluster`")
    if not given:
        yield None
        return

    from distributed import Client

    from dpfci.scheduling.specs import read_spec, start_cluster

    with ExitStack() as stack:
        stack.enter_context(_exiting_on_signals())
        if cluster is not None:
            where = {"address": start_cluster(read_spec(cluster), stack)}
        elif scheduler_file is not None:
            where = {"scheduler_file": _wait_for_file(os.fspath(scheduler_file))}
        elif scheduler:
            where = {"address": scheduler}
        else:
            raise InputError("`scheduler` is empty: give an address such as tcp://127.0.0.1:8786")
        try:
            client = Client(**where, set_as_default=False)
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(
                f"cannot use {scheduler or scheduler_file or cluster} as a scheduler: {error}"
            ) from error
        except (OSError, RuntimeError) as error:
            raise RunError(
                f"cannot reach the scheduler {scheduler or scheduler_file or cluster}: {error}"
            ) from error
        stack.callback(client.close)
        # What goes wrong is reported once, by the run; the client would add a traceback for each task.
        logger = logging.getLogger("distributed.client")
        stack.callback(logger.setLevel, logger.level)
        logger.setLevel(logging.CRITICAL)
        yield client


def _wait_for_file(path: str) -> str:
    """In a batch script the scheduler may still be starting. Dask would wait for ever, and in silence."""
    from dpfci.scheduling.progress import notice

    if not os.path.isfile(path) and os.path.isdir(os.path.dirname(path) or "."):
        notice(f"waiting for a scheduler to write {path}")
        deadline = time.monotonic() + _SECONDS_FOR_FILE
        while not os.path.exists(path) and time.monotonic() < deadline:
            time.sleep(0.1)
    if not os.path.isfile(path):
        raise InputError(f"`scheduler_file` {path} is not a file: start a Dask scheduler with the same path")
    return path


@contextmanager
def _exiting_on_signals() -> Iterator[None]:
    """Let a batch system's SIGTERM, or a closed terminal, unwind the stack as Ctrl-C does."""

    def leave(number: int, frame: object) -> None:
        raise SystemExit(128 + number)

    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGTERM, getattr(signal, "SIGHUP", signal.SIGTERM)):
                if signal.getsignal(number) == signal.SIG_DFL:  # Not under nohup, or another handler.
                    stack.callback(signal.signal, number, signal.signal(number, leave))
        yield
