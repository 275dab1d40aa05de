"""An item in every transaction can make `exclude` or `max_length` hide itemsets. A note says so."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from dpfci.api.request import within_reach
from dpfci.database.base import AnyDatabase
from dpfci.database.plain import PlainDatabase
from dpfci.engines.dispatch import prepare
from dpfci.engines.options import Options
from dpfci.engines.protocol import Stretch
from dpfci.results.labels import show
from dpfci.scheduling.task import MILLISECOND
from dpfci.wording import spelled

_ABSENCES = 0.01
"""An item that is expected to be missing from fewer transactions than this is in every one."""
_PROBES = (MILLISECOND // 10, 5 * MILLISECOND, 100 * MILLISECOND)
_SHOWN = 5


def why_hidden(database: AnyDatabase, options: Options) -> str:
    """Return a note if an item in every transaction made these options hide itemsets, or else ""."""
    if not options.traits.absorption or not (options.exclude or options.max_length):
        return ""
    everywhere = (database.item_expected_supports > database.census.mass - _ABSENCES) & (
        database.item_counts > 0
    )
    universal = set(np.flatnonzero(everywhere).tolist()).difference(options.include)
    if excluded := universal.intersection(options.exclude):
        option, shortest = "exclude", len(universal) + 1
    elif universal and options.max_length:
        option, shortest = "max_length", max(options.max_length, len(universal)) + 1
    else:
        return ""
    relaxed = replace(
        options,
        exclude=tuple(code for code in options.exclude if code not in universal),
        min_length=max(shortest, options.min_length + len(universal)),
        max_length=options.max_length and options.max_length + len(universal),
        top_k=None,
    )
    if (hidden := _finds_any(database, within_reach(relaxed, database))) is False:
        return ""
    items = [database.labels[code].as_py() for code in sorted(excluded or universal)]
    shown = show(items[:_SHOWN]) + (" ..." if len(items) > _SHOWN else "")
    remedy = spelled({"ignore": items}) if len(items) <= _SHOWN else "`ignore`"
    return (
        f"`{option}` {'hid' if hidden else 'may hide'} itemsets that are absorbed by what is in every "
        f"transaction, {shown}: drop that with {remedy}"
    )


def _finds_any(database: AnyDatabase, options: Options) -> bool | None:
    """Return whether any itemset qualifies, or None if a fixed, small amount of work does not tell."""
    if not isinstance(database, PlainDatabase):
        return None
    search = prepare(database, options)
    stretch = Stretch((0,), (search.width,))
    for budget in _PROBES:
        walk_result = search.walk(stretch, budget, np.zeros(1, np.int32))
        if len(walk_result.found.items) or walk_result.reached >= stretch.stop:
            return len(walk_result.found.items) > 0
        stretch = Stretch(walk_result.reached, stretch.stop)
    return None
