"""The client for a scheduler's address, its file or a cluster spec, and the cleaning up after it."""

from __future__ import annotations

import json
import logging
import os
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from dpfci.errors import InputError, RunError
from dpfci.storage.signals import exiting_on_signals

if TYPE_CHECKING:
    from distributed import Client

_SECONDS_FOR_FILE = 60
_CONNECTION_LOGS = tuple(f"distributed.{name}" for name in ("client", "batched", "comm", "core", "utils"))
"""Which of these notices a broken connection first is a matter of timing."""


@contextmanager
def connect(
    scheduler: str | None = None,
    scheduler_file: str | os.PathLike[str] | None = None,
    cluster: str | os.PathLike[str] | None = None,
) -> Iterator[Client | None]:
    """Yield a client of a running scheduler, or of a cluster started from a spec; None if given neither.

    A cluster that this starts is shut down when the context ends, also by an error, Ctrl-C or SIGTERM.
    """
    given = sum(way is not None for way in (scheduler, scheduler_file, cluster))
    if given > 1:
        raise InputError("give only one of `scheduler`, `scheduler_file` and `cluster`")
    if not given:
        yield None
        return

    from distributed import Client

    from dpfci.clusters.specs import read_spec, start_cluster

    with ExitStack() as stack:
        stack.enter_context(exiting_on_signals())
        closing = _shorten_log(stack)
        if cluster is not None:
            address = start_cluster(read_spec(cluster), stack)
        else:
            address = scheduler if scheduler_file is None else _address_in(os.fspath(scheduler_file))
        if not address:  # Dask would start a cluster of its own.
            raise InputError("the scheduler's address is empty: give one such as tcp://127.0.0.1:8786")
        # In two steps, since a client that failed to start hangs the process's exit unless it is closed.
        client = Client.__new__(Client)
        stack.callback(client.close)
        try:
            Client.__init__(client, address, set_as_default=False)
        except OSError as error:
            raise RunError(f"cannot reach the scheduler: {error}") from error
        except (ValueError, TypeError, RuntimeError) as error:
            raise InputError(f"cannot use the scheduler at {address}: {error}") from error
        stack.callback(closing.set)
        yield client


def _shorten_log(stack: ExitStack) -> threading.Event:
    """Drop tracebacks and broken connections from Dask's log here, since the run reports its own error.

    Setting the returned event drops all further records. Closing `stack` restores the log.
    """
    closing = threading.Event()

    def is_shown(record: logging.LogRecord) -> bool:
        record.exc_info = None
        return not closing.is_set() and not record.name.startswith(_CONNECTION_LOGS)

    for handler in logging.getLogger("distributed").handlers:
        handler.addFilter(is_shown)
        stack.callback(handler.removeFilter, is_shown)
    return closing


def _address_in(path: str) -> str:
    """Read the address from a scheduler file. Wait for it: in a batch script, it may not be written yet."""
    from dpfci.scheduling.progress import notice

    file = Path(path).expanduser()
    if not file.exists() and file.parent.is_dir():
        notice(f"waiting for a scheduler to write {path}")
        deadline = time.monotonic() + _SECONDS_FOR_FILE
        while not (file.exists() and file.stat().st_size) and time.monotonic() < deadline:
            time.sleep(0.1)
    try:
        return str(json.loads(file.read_bytes())["address"])
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(
            f"`scheduler_file` {path} holds no address ({error!r}): start a Dask scheduler with the same path"
        ) from None
