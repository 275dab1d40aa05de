"""The itemsets that may have a high leverage, from ordinary searches at falling supports.

An itemset's leverage is at most its share, and so is that of its rules. So each *round* searches down to a
lower share, until the caller has enough patterns whose leverage no itemset below that share can reach.

Dense data has too many itemsets for that to end. Pairs and longer itemsets therefore each have a limit, past
which only the commonest are taken. That depends on counts alone, so any workers give the same answer.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from dpfci.database.base import AnyDatabase
from dpfci.engines.options import Options
from dpfci.engines.protocol import Found
from dpfci.findings.itemsets import Itemsets
from dpfci.findings.passes import Passes
from dpfci.scheduling.task import ExecutorFactory
from dpfci.scheduling.top_k import best
from dpfci.shards.searching import finds_of

LONGEST = 10
"""No itemset has more items, since each further one doubles the ways to split it."""
MOST_PAIRS, MOST_LONGER = 300_000, 30_000
_FIRST_SHARE, _STEP = 1 / 16, 4
_MARGIN = 1 - 1e-9


class Round(NamedTuple):
    found: Found
    options: Options
    """These are the options of the search, with its least expected support."""
    least: float
    """Within the limits, every itemset of this leverage or more has been found."""
    limits: str
    """This says which limits were reached, if any."""


def rounds(
    database: AnyDatabase, options: Options, executor_factory: ExecutorFactory, every_split: bool
) -> Iterator[Round]:
    """Yield ever more itemsets of two or more items. `options` narrow them.

    An itemset that must beat `every_split` has a leverage of at most q·(1 - q), for the share q of any of its
    items. So an item that is nearly everywhere is left out of the early rounds.
    """
    passes, labels = Passes(database), len(database.labels)
    singles = Itemsets(np.append(0, np.arange(labels + 1)), np.arange(labels, dtype=np.int32))
    records, *supports = passes.supports(singles)
    shares = np.array(supports) / (records or 1)
    shortest = max(options.min_length, len(options.include), 2)
    longest = max(min(options.max_length or LONGEST, LONGEST, labels), shortest)
    bands = [("pairs", 2, 2, MOST_PAIRS), ("longer itemsets", max(shortest, 3), longest, MOST_LONGER)]
    bands = [band for band in bands if shortest <= band[1] <= band[2] <= longest]
    found, full = dict[str, Found](), dict[str, str]()
    # A share among the few records that know an itemset can be high at any support.
    least = _FIRST_SHARE if passes.knowledge is None else 0.0
    while True:
        least = least if least * records > 1 and len(full) < len(bands) else 0.0
        options = replace(options, min_expected_support=max(math.floor(least * records * _MARGIN), 1))
        too_common = every_split & (shares > 0.5) & (shares * (1 - shares) <= max(least * _MARGIN, 1e-12))
        excluded = set(np.flatnonzero(too_common).tolist()).difference(options.include).union(options.exclude)
        for name, low, high, most in (band for band in bands if band[0] not in full):
            own = replace(options, min_length=low, max_length=high, exclude=tuple(sorted(excluded)))
            found[name], is_all = _commonest(database, replace(own, top_k=None), executor_factory, most)
            if not is_all:
                full[name] = f"the {most:,} commonest {name}"
        limits = f"only {' and '.join(full.values())} were searched" if full else ""
        yield Round(Found.joined(list(found.values())), options, least, limits)
        if not least:
            return
        least /= _STEP


def _commonest(
    database: AnyDatabase, options: Options, executor_factory: ExecutorFactory, most: int
) -> tuple[Found, bool]:
    """Return a search's itemsets, or the `most` commonest if there are more; and whether those are all."""
    pieces, count = [], 0
    with finds_of(database, options, executor_factory) as tasks:
        for piece in tasks:
            pieces.append(piece)
            if (count := count + len(piece.offsets) - 1) > most:
                break
        else:
            return Found.joined(pieces), True
    options = replace(options, top_k=most)
    finds_above = partial(finds_of, database, options, executor_factory)
    return Found.joined(list(best(database, options, finds_above))), False
