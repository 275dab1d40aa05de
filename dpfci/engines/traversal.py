"""The depth-first loop of every search: replay a prefix, then visit until a stretch or a budget ends."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from dpfci.compiled.arena import Arena
from dpfci.compiled.jit import inlined, kernel
from dpfci.compiled.pointers import Int32s, is_set, pointer
from dpfci.compiled.records import Record
from dpfci.engines.row_buffer import RowBuffer, is_full
from dpfci.engines.tails.decisions import TailWalk

FINISHED = 0
PRUNED = -1
"""A node has this width if its subtree holds no answer, not even the node itself."""
_REPLAY_SHARE = 4
"""A replay is not counted as work, and a task goes on for at least this many times as long."""


class PathNode(Record):
    """These are the fields of a node that the loop needs. A search adds its own."""

    width: int
    branch: int
    """This branch is being walked."""
    opened_by: int
    """This branch of the parent leads here."""
    top: int
    """The arena's free part starts here while the node is open."""


class Walk(TailWalk):
    """A walk is one thread's state. A search adds its own fields, and `path`: its nodes from the root."""

    arena: Arena
    found: RowBuffer
    cancel: Int32s
    open_depth: int
    """The path down to this depth is still laid out in the arena."""


def depth_first(name: str, as_walk: Any, enter: Callable[[Any, int, bool], bool]) -> Callable[..., int]:
    """Build the kernel that walks one search, under a name of its own. `as_walk` is its `Walk.viewer()`.

    `enter(walk, depth, reporting)` makes the child on the current branch of the node at that depth, sets its
    `width` and `top`, and if `reporting` adds its row. It returns False if the child's subtree is pruned.
    """

    @inlined
    def traverse(walk: Any, start: Any, stop: Any, budget: int, cancel: Any) -> int:
        """Return FINISHED at `stop`, or else how many nodes of the path give the next prefix."""
        node, depth, replays, replayed, visited = walk.path, 0, len(start) - 1, 0, False
        node.branch, walk.cancel = start[0], pointer(cancel)
        walk.spent = walk.found.size = walk.found.borderline_out = 0
        while True:
            if node.branch >= node.width:
                if depth == 0:
                    return FINISHED
                node, depth, replays = node + -1, depth - 1, 0
                node.branch += 1
                continue
            if not replays and not _precedes(walk.path, depth + 1, stop):
                return FINISHED
            if visited and (walk.spent >= budget or is_full(walk.found) or is_set(walk.cancel)):
                return depth + 1

            child = node + 1
            if not (replays and depth < walk.open_depth and child.opened_by == node.branch):
                walk.arena.top = node.top
                if not enter(walk, depth, replays == 0):
                    child.width = PRUNED
                child.opened_by, walk.open_depth = node.branch, depth + 1
            node, depth, visited = child, depth + 1, replays == 0
            node.branch = start[depth] if replays else 0
            if replays:
                replays, replayed, walk.spent = replays - 1, replayed + walk.spent, 0
                budget = max(budget, _REPLAY_SHARE * replayed) if budget > 1 else budget

    def walk_kernel(state: Any, start: Any, stop: Any, budget: int, cancel: Any) -> int:
        return traverse(as_walk(pointer(state)), start, stop, budget, cancel)

    walk_kernel.__name__ = walk_kernel.__qualname__ = name  # The cache tells kernels apart by this.
    return kernel(walk_kernel)


@inlined
def _precedes(path: Any, length: int, prefix: Any) -> bool:
    for level in range(min(length, len(prefix))):
        branch = (path + level).branch
        if branch != prefix[level]:
            return branch < prefix[level]
    return length < len(prefix)
