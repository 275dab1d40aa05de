"""Every part sends some rows to every goal. A task for each pair would be too many, so it takes stages.

A stage cuts each value into a few ranges of goals, and joins the pieces of a few neighbours:

    parts  a b c d   ->   goals 0-1: ab cd   ->   goal 0: ab, cd     goal 2: ab, cd
                          goals 2-3: ab cd        goal 1: ab, cd     goal 3: ab, cd

Dask's own shuffles do not keep the rows' order, on which the bits depend, and have no form for a local store.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

from dpfci.storage.part_store import PartFuture, PartStore

FAN_OUT = 16
"""With no more parts, or no more goals, than this, one stage does it all."""


def exchange(
    store: PartStore,
    values: Sequence[PartFuture],
    goals: range,
    split: Callable[..., Sequence[Any]],
    join: Callable[..., Any],
    *first: Any,
) -> list[list[PartFuture]]:
    """Return each goal's pieces, in the order of the values that they came from.

    `split(*first, cuts, value)` gives a piece for the goals between each two cuts, and `join(*pieces)` makes
    one value of several pieces.
    """
    stages = math.ceil(math.log(max(min(len(values), len(goals)), 2), FAN_OUT) - 1e-9)
    ranges, group = (math.ceil(len(own) ** (1 / stages) - 1e-9) for own in (goals, values))
    cuts = tuple(goals.start + len(goals) * at // ranges for at in range(ranges + 1))
    by_range = zip(*(store.submit_many(ranges, split, *first, cuts, value) for value in values), strict=True)
    arrivals: list[list[PartFuture]] = []
    for low, high, pieces in zip(cuts, cuts[1:], by_range, strict=False):
        if high - low == 1:
            arrivals.append(list(pieces))
        else:
            joined = [store.submit(join, *pieces[at : at + group]) for at in range(0, len(pieces), group)]
            arrivals += exchange(store, joined, range(low, high), split, join, *first)
    return arrivals
