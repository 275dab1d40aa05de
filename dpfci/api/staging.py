"""Some calls mine and then go on. Their options are sorted and checked here, before any data is read."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from dpfci.api.mining import check_destination, mine
from dpfci.api.request import CHECKS, READING, Request, labels, refuse_unknown
from dpfci.results.destinations import Target

MINING = tuple(name for name in inspect.signature(mine).parameters if name not in ("data", "reading"))
"""These are the options of `mine`, without those of `read`."""


class Staged(NamedTuple):
    mining: dict[str, Any]
    reading: dict[str, Any]
    output: Target | None
    """The output is for what the call gives in the end, and not for the itemsets."""


def stage(
    function: Callable[..., Any], inputs: list[Any], options: dict[str, Any], own: Iterable[str] = ()
) -> Staged:
    """`own` names the function's further options, which are not among these."""
    refuse_unknown(function, options, (*own, *MINING, *READING))
    mining = {name: options[name] for name in MINING if options.get(name) is not None}
    for name in mining.keys() & {"include", "exclude"}:  # An iterator can be read only once.
        mining[name] = labels(name, mining[name])
    Request.of(**{name: mining[name] for name in CHECKS if name in mining})
    output = mining.pop("output", None)
    check_destination([*inputs, options.get("truth")], output, mining.get("checkpoint"))
    return Staged(mining, {name: options[name] for name in READING if name in options}, output)
