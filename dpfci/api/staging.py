"""Some calls mine and then go on. Their options are sorted and checked here, before any data is read."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from dpfci.api.mining import check_destination, mine
from dpfci.api.request import CHECKS, READING, Request, labels, refuse_unknown
from dpfci.api.table import PatternTable
from dpfci.errors import InputError

MINING = tuple(name for name in inspect.signature(mine).parameters if name not in ("data", "reading"))
"""These are the options of `mine`, without those of `read`."""


class Staged(NamedTuple):
    mining: dict[str, Any]
    reading: dict[str, Any]
    deliver: Callable[[Any], Any]
    """This writes what the call gives in the end to any output, and returns it."""


def stage(
    function: Callable[..., Any], inputs: list[Any], options: dict[str, Any], own: Iterable[str] = ()
) -> Staged:
    """`own` names the function's further options, which are not among these."""
    refuse_unknown(function, options, (*own, *MINING, *READING))
    mining = {name: options[name] for name in MINING if options.get(name) is not None}
    for name in mining.keys() & {"include", "exclude"}:  # An iterator can be read only once.
        mining[name] = labels(name, mining[name])
    Request.of(**{name: mining[name] for name in CHECKS if name in mining})
    output, title = mining.pop("output", None), mining.pop("title", None)
    check_destination([*inputs, options.get("truth")], output, mining.get("checkpoint"), title)

    def deliver(table: PatternTable) -> PatternTable:
        if output is not None:
            table.write(output, title=title)
        return table

    return Staged(mining, {name: options[name] for name in READING if name in options}, deliver)


def check_rounds(mining: dict[str, Any]) -> None:
    """Refuse the lengths that a search with no threshold cannot give."""
    from dpfci.findings.candidates import LONGEST

    if mining.get("max_length", 2) < 2:
        raise InputError("`max_length` must be 2 or more, since a pattern has two items at least")
    if max(mining.get("min_length", 1), len(set(mining.get("include", ())))) > LONGEST:
        raise InputError(
            f"a search with no threshold finds patterns of {LONGEST} items at most: ask for fewer, or use "
            "mine or rules with a `min_support`"
        )
