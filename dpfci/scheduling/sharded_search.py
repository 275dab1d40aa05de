"""One tree whose subtrees lie in shards, each with a search of its own.

root ─┬─ 0 ─────────────┐ shard 0        starts = (0,), (1, 2), (3,)
      ├─ 1 ─┬─ 0, 1 ────┘
      │     └─ 2, 3 ────┐ shard 1        The root and the node (1,) are *shared*: their branches
      ├─ 2 ─────────────┘                lie in several shards.
      └─ 3 ────────────── shard 2
"""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from dpfci.engines.protocol import Fork, Ordering, Prefix, Search, Stretch, WalkResult


class InOtherShard(Exception):
    """The node lies in a shard that this task does not have. The only argument is that shard's index."""


@dataclass
class ShardedSearch:
    """A `Search` that knows the shared nodes, and the other nodes of at most one shard."""

    top: Search
    """The search that gives the forks of shared nodes. It only ever walks an empty stretch."""
    starts: list[Prefix]
    shard: Search | None = None
    """The search of the task's own shard, whose prefixes are those of the whole tree."""
    ordering: Ordering = field(init=False)

    def __post_init__(self) -> None:
        self.ordering = self.top.ordering

    @property
    def width(self) -> int:
        return self.top.width

    def walk(self, stretch: Stretch, budget: int, cancel: NDArray[np.int32]) -> WalkResult:
        return (self.top if self.shard is None else self.shard).walk(stretch, budget, cancel)

    def fork(self, path: Prefix) -> Fork | None:
        if not path or bisect_right(self.starts, path) < bisect_left(self.starts, (*path[:-1], path[-1] + 1)):
            return self.top.fork(path)
        if self.shard is None:
            raise InOtherShard(bisect_right(self.starts, path) - 1)
        return self.shard.fork(path)
