"""Places in a search, described by items, so that they keep their meaning when the search is tuned.

A prefix is branch numbers, and a tighter bound gives a node fewer branches. A *mark* adds what the numbers
stand for: the `Fork` of each node on the path. That says of any itemset on which side of the place it lies.

    when the mark was made    branches  a  b  c |d  e      a tree that drops b and gains f parts the itemsets
    after a tuning            branches  a  c |f  d  e      in the same way: neither is in any answer here

If the items that both trees have are not on the same sides, no prefix parts the itemsets as the mark does.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dpfci.engines.protocol import Fork, Prefix, Search


class Mark(NamedTuple):
    prefix: Prefix
    forks: tuple[Fork, ...]
    """The forks of `prefix[:1]`, `prefix[:2]` and so on. The root's is large, and is stored only once."""


def mark_of(search: Search, prefix: Prefix) -> Mark:
    forks = [search.fork(prefix[:depth]) for depth in range(1, len(prefix))]
    assert None not in forks
    return Mark(prefix, tuple(fork for fork in forks if fork))


def prefix_of(search: Search, root: Fork, mark: Mark) -> Prefix | None:
    """Return the prefix in this search that has the same itemsets before it as the mark, or None."""
    path: Prefix = ()
    for depth, (then, branch) in enumerate(zip((root, *mark.forks), mark.prefix, strict=True)):
        now = search.fork(path)
        if now is None:  # No answer lies in this subtree, on either side.
            break
        if not np.array_equal(now.itemset, then.itemset):
            return None
        before, rest = then.branches[:branch], then.branches[branch:]
        # If the path goes on, its item must be a branch still; otherwise any place between the sides will do.
        inside = depth < len(mark.forks) and bool((now.branches == rest[0]).any())
        place = int(np.argmax(now.branches == rest[0])) if inside else _first_of(now.branches, rest)
        if np.isin(now.branches[place:], before).any() or np.isin(now.branches[:place], rest).any():
            return None
        if depth == 0 and place >= min(len(now.branches), search.width):
            return (search.width,)
        path = (*path, place)
        if not inside:
            break
    return path


def around(search: Search, itemset: NDArray[np.int32]) -> tuple[Prefix, Prefix]:
    """Return the prefixes just before and just after the row of an itemset that the search reports."""
    path: Prefix = ()
    while fork := search.fork(path):
        held = np.flatnonzero(np.isin(fork.branches, itemset))
        if not len(held):
            return (path, (*path, 0)) if path else ((0,), (1,))
        path = (
            *path,
            int(held[0 if search.ordering.decider.split(", then ")[-bool(path)] == "first" else -1]),
        )
    return path, (*path[:-1], path[-1] + 1)


def _first_of(branches: NDArray[np.int32], items: NDArray[np.int32]) -> int:
    found = np.flatnonzero(np.isin(branches, items))
    return int(found[0]) if len(found) else len(branches)
