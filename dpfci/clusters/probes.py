"""Checks of a cluster's processes: whether they can run our code, and can reach each other.

What travels is a nested function, which is sent by value, so a process without dpfci can answer.
"""

from __future__ import annotations

import importlib
import sys
from collections.abc import Callable
from typing import Any

import distributed

from dpfci.clusters.build import search_code_hash
from dpfci.clusters.internals import peer_pinger
from dpfci.version import __version__

LINK_SECONDS = 5.0
"""A process that takes longer than this to answer a ping counts as unreachable, until it answers."""


def python_problem(versions: dict[str, Any]) -> str:
    """Describe a mismatch of Python releases, or return "". Code from one release crashes another."""
    theirs, ours = ".".join(versions["host"]["python"].split(".")[:2]), "{}.{}".format(*sys.version_info)
    return "" if theirs == ours else f"runs Python {theirs}, not {ours}"


async def versions_of(client: distributed.Client, address: str) -> dict[str, Any] | None:
    """Fetch Dask's report of a worker's versions, or None if the scheduler cannot reach the worker."""
    question = client.scheduler.broadcast(msg={"op": "versions"}, workers=[address], on_error="ignore")
    return (await question).get(address)


def inspection() -> Callable[[], str]:
    """Return a task that says what is wrong with a worker's dpfci, if anything."""
    ours, our_code = __version__, search_code_hash()

    def inspect_dpfci() -> str:
        try:
            installed = importlib.import_module("dpfci")
            if (theirs := getattr(installed, "__version__", "of unknown version")) != ours:
                return f"has dpfci {theirs}, not {ours}"
            from dpfci.clusters import build
        except ImportError as error:
            return f"cannot import dpfci ({error})"
        return "" if build.search_code_hash() == our_code else f"has another build of dpfci {ours}"

    return inspect_dpfci


async def peers_out_of_reach(client: distributed.Client, address: str) -> list[str]:
    """Return the workers that this one is fetching data from, and that do not answer it."""
    answers = await client.run(peer_pinger(LINK_SECONDS), workers=[address], on_error="ignore")
    return answers.get(address, [])
