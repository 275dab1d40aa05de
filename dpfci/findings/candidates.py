"""The itemsets that may have a high leverage, from ordinary searches at falling supports.

An itemset's leverage is at most its share, and so is that of its rules. So each *round* searches down to a
lower share, until the caller has enough patterns whose leverage no itemset below that share can reach.

Dense data has too many itemsets for that to end. Past a limit, only the commonest are therefore taken, and
the rounds go on with pairs alone, up to a higher limit. That depends on counts, and not on the workers.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dpfci.database.base import AnyDatabase
from dpfci.database.census import Census
from dpfci.engines.options import Options
from dpfci.engines.protocol import Found
from dpfci.findings.itemsets import Itemsets
from dpfci.findings.passes import Passes
from dpfci.scheduling.task import ExecutorFactory
from dpfci.scheduling.top_k import best
from dpfci.shards.searching import finds_of

LONGEST = 10
"""No itemset has more items, since each further one doubles the ways to split it."""
MOST_ITEMSETS, MOST_PAIRS = 40_000, 300_000
MOST_SUBSETS = 1 << 22
"""Long itemsets count for more, since all their subsets have to be looked at."""
_MANY_ROWS, _MOST_CUT = 100_000, 8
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
    search = partial(_commonest, database, executor_factory)
    # Shorter itemsets than those asked for count against the limit too, since the search must visit them.
    shortest = max(len(options.include), 2)
    longest = max(min(options.max_length or LONGEST, LONGEST, labels), shortest)
    wants_pairs, has_all, has_pairs = max(options.min_length, shortest) == 2, True, True
    # A share among the few records that know an itemset can be high at any support.
    least = _FIRST_SHARE if passes.knowledge is None else 0.0
    while True:
        least = least if least * records > 1 and (has_all or (has_pairs and wants_pairs)) else 0.0
        options = replace(options, min_expected_support=max(math.floor(least * records * _MARGIN), 1))
        too_common = every_split & (shares > 0.5) & (shares * (1 - shares) <= max(least * _MARGIN, 1e-12))
        excluded = set(np.flatnonzero(too_common).tolist()).difference(options.include).union(options.exclude)
        own = replace(options, min_length=shortest, max_length=longest, exclude=tuple(sorted(excluded)))
        if has_all:
            found, has_all = search(own, _most_itemsets(database.census))
            if len(fitting := _within_subsets(found)) < len(found.offsets) - 1:
                found, has_all = found.take(fitting), False
            least_length = max(options.min_length, 2 if has_all else 3)
            pieces = [found.take(np.flatnonzero(np.diff(found.offsets) >= least_length))]
        if wants_pairs and has_pairs and not has_all:
            pairs, has_pairs = search(replace(own, max_length=2), MOST_PAIRS)
            pieces[1:] = [pairs]
        limits = [] if has_pairs else [f"pairs were sought among the {MOST_PAIRS:,} commonest"]
        if not has_all and longest > 2:
            limits.append(f"longer patterns were sought among the {len(fitting):,} commonest itemsets")
        yield Round(Found.joined(pieces[::-1]), options, least, "; ".join(limits))
        if not least:
            return
        least /= _STEP


def _most_itemsets(census: Census) -> int:
    """Dense scores cost every itemset a pass over all rows, so with many rows fewer are searched."""
    cut = min(max(census.rows / _MANY_ROWS, 1), _MOST_CUT) if census.is_full_of_scores else 1
    return int(MOST_ITEMSETS / cut)


def _within_subsets(found: Found) -> NDArray[np.intp]:
    """Return the ascending rows of the commonest itemsets that have MOST_SUBSETS subsets at most."""
    order = np.argsort(-found.columns["expected_support"], kind="stable")
    return np.sort(order[np.cumsum(2 ** np.diff(found.offsets)[order]) <= MOST_SUBSETS])


def _commonest(
    database: AnyDatabase, executor_factory: ExecutorFactory, options: Options, most: int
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
