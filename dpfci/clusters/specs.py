"""Cluster specs: a YAML file names one of Dask's cluster classes, its options and its size."""

from __future__ import annotations

import asyncio
import os
import pkgutil
import signal
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from multiprocessing import resource_tracker
from pathlib import Path
from typing import Any, NamedTuple

import dask
import yaml
from distributed import LocalCluster, Scheduler, SpecCluster, Status

from dpfci.clusters.internals import open_clusters, submit_jobs
from dpfci.clusters.resubmit import Resubmitter
from dpfci.clusters.safety import safe_options
from dpfci.errors import InputError, RunError

_EXTRAS = {
    "dask_jobqueue": "jobqueue",
    "asyncssh": "ssh",
    "dask_kubernetes": "kubernetes",
}
LOW_OVERHEAD = {
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "500ms",
    "distributed.admin.system-monitor.interval": "2s",
    "distributed.scheduler.work-stealing": False,
    "distributed.scheduler.active-memory-manager.start": False,
}
"""These save several percent of a core, spent on an unused dashboard and on tasks that cannot move."""
_SECONDS_TO_CLOSE = 2
_MORE_RETRIES = {"distributed.scheduler.allowed-failures": 10}
"""Time limits may end the tasks that read and route the data more than Dask's default of three times."""


class Spec(NamedTuple):
    path: str
    factory: Any
    options: dict[str, Any]
    """The arguments of the cluster's class."""
    scale: dict[str, Any]
    """The arguments of the cluster's `scale` method."""


def read_spec(path: str | os.PathLike[str]) -> Spec:
    """Parse a spec and import its class."""
    try:
        spec = yaml.safe_load(Path(path).expanduser().read_bytes())
    except (OSError, yaml.YAMLError) as error:
        raise InputError(f"cannot read the cluster spec {path}: {error}") from None
    if not isinstance(spec, dict) or not isinstance(spec.get("class"), str):
        raise InputError(f"{path} needs a line such as 'class: distributed.LocalCluster'")
    if unknown := spec.keys() - {"class", "options", "scale"}:
        raise InputError(f"{path}: a spec has class, options and scale, but not {unknown.pop()!r}")
    options, scale = spec.get("options") or {}, spec.get("scale") or {}
    if not isinstance(options, dict) or not isinstance(scale, dict):
        raise InputError(f"{path}: options and scale must hold names and values, as in 'scale: {{n: 4}}'")
    on_ctrl_c = signal.getsignal(signal.SIGINT)
    try:
        factory = pkgutil.resolve_name(spec["class"])
    except (ImportError, AttributeError, ValueError) as error:
        raise _cannot_import(str(path), error) from None
    if signal.getsignal(signal.SIGINT) != on_ctrl_c:  # dask_jobqueue's import makes it exit with status 0.
        signal.signal(signal.SIGINT, on_ctrl_c)
    return Spec(str(path), factory, options, scale)


def start_cluster(spec: Spec, stack: ExitStack) -> Any:
    """Start the cluster without waiting for queued workers. Closing `stack` shuts it down."""
    stack.enter_context(dask.config.set(LOW_OVERHEAD | _MORE_RETRIES))
    others = open_clusters()
    try:
        options = safe_options(spec.factory, spec.options, stack)
        with _ctrl_c_blocked() if spec.factory is LocalCluster else nullcontext():
            cluster = spec.factory(**options)
            stack.callback(_close, cluster)
        if isinstance(cluster, SpecCluster):
            cluster.sync(_fill, cluster, spec.scale)
            loop = cluster.loop.asyncio_loop  # type: ignore[union-attr]
            stack.callback(asyncio.run_coroutine_threadsafe(Resubmitter(cluster).run(), loop).cancel)
        elif spec.scale:
            cluster.scale(**spec.scale)
    except ImportError as error:
        raise _cannot_import(spec.path, error) from None
    except (TypeError, ValueError) as error:
        raise InputError(f"{spec.path}: {error}") from error
    except Exception as error:
        raise RunError(
            f"the cluster of {spec.path} did not start: {type(error).__name__}: {error}"
        ) from error
    except BaseException:  # Ctrl-C inside the constructor leaves a cluster that nobody holds.
        for orphan in open_clusters() - others:
            stack.callback(orphan.close)
        raise
    return cluster


@contextmanager
def _ctrl_c_blocked() -> Iterator[None]:
    """Block Ctrl-C in the threads that start meanwhile, and in any process that they ever start.

    A worker that died of it while starting would be started again as the cluster closes, and hang that.
    """
    with ExitStack() as stack:
        if hasattr(signal, "pthread_sigmask"):
            resource_tracker.ensure_running()  # Starting it later would undo the mask.
            before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
            stack.callback(signal.pthread_sigmask, signal.SIG_SETMASK, before)
        yield


def _close(cluster: Any) -> None:
    """Close a cluster. If the scheduler's host is gone, Dask would wait, and leave the workers running."""
    if isinstance(cluster, SpecCluster) and not isinstance(cluster.scheduler, Scheduler):
        cluster.scheduler_comm.timeout = _SECONDS_TO_CLOSE
        try:
            cluster.sync(cluster.scheduler_comm.versions, callback_timeout=_SECONDS_TO_CLOSE)
        except OSError:
            cluster.scheduler.status = Status.closed
    cluster.close()


async def _fill(cluster: SpecCluster, scale: dict[str, Any]) -> None:
    if scale:
        cluster.scale(**scale)
    if not cluster.worker_spec:
        raise InputError("it asks for no workers: add a line such as 'scale: {n: 4}'")
    await submit_jobs(cluster)


def _cannot_import(path: str, error: Exception) -> InputError:
    extras = [extra for module, extra in _EXTRAS.items() if module in str(error)]
    advice = (
        f"; install dpfci with its {extras[0]} extra" if extras and isinstance(error, ImportError) else ""
    )
    return InputError(f"{path}: cannot load the cluster's class: {error}{advice}")
