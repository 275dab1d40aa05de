"""A node's branches, whatever its layout: which there are, their order, and what a child inherits."""

from __future__ import annotations

from dpfci.compiled.arena import take
from dpfci.compiled.jit import inlined, routine
from dpfci.compiled.lanes import popcount
from dpfci.compiled.pointers import Int32s, Int64s, as_int32s
from dpfci.compiled.sorting import sorted_keys
from dpfci.compiled.words import lowest_bit
from dpfci.engines.rows.state import RowsNode, RowsWalk, planes_of, rejects

_RANK = (1 << 32) - 1


@inlined
def branch_key(walk: RowsWalk, tally: int, rank: int) -> int:
    """Return a key that sorts items into the order of their branches. `rank_in` gives the rank back."""
    return (~tally & walk.goal.count_mask & -walk.goal.by_count) << 32 | rank


@inlined
def rank_in(key: int) -> int:
    return key & _RANK


@inlined
def count_branches(walk: RowsWalk, node: RowsNode) -> bool:
    """Set the width. Return False if an item that never joins has a gap that is too often empty.

    This is superset pruning with probabilities: the gap only shrinks further down, so all of it is out.
    """
    goal, width, rejected = walk.goal, 0, False
    for plane in range(planes_of(node)):
        width += popcount(node.extending[plane])
        others = node.short[plane] & ~node.extending[plane] if goal.rejecting_length >= 0 else 0
        while others:
            rejected, others = (
                rejected | rejects(goal, node, 64 * plane + lowest_bit(others)),
                others & others - 1,
            )
    wanted = node.length < goal.max_length and node.length + width >= goal.min_length
    node.width, node.together, node.closing = width if wanted else 0, 0, goal.absorbing
    node.own_row = node.backwards = 0
    return not rejected


@routine
def list_branches(walk: RowsWalk, node: RowsNode, in_order: bool) -> None:
    """Fill `node.branches`. `in_order` promises that the slots are already in branch order."""
    node.branches = branches = as_int32s(take(walk.arena, node.width >> 1))
    branch = 0
    for plane in range(planes_of(node) if node.width else 0):
        items = node.extending[plane]
        while items:
            branches[branch], branch, items = 64 * plane + lowest_bit(items), branch + 1, items & items - 1
    if in_order or branch < 2:
        return
    keys = take(walk.arena, branch)
    for at in range(branch):
        slot = branches[at]
        keys[at] = branch_key(walk, node.tallies[slot], node.ranks[slot])
        walk.rank_slots[node.ranks[slot]] = slot
    keys = sorted_keys(walk.arena, keys, branch)
    for at in range(branch):
        branches[at] = walk.rank_slots[rank_in(keys[at])]
    walk.spent += 10 + 3 * branch


@inlined
def slots_of(walk: RowsWalk, node: RowsNode, first: int, end: int) -> Int64s:
    """Return a bit mask of the slots of the branches from `first` up to `end`."""
    slots = take(walk.arena, planes_of(node))
    if node.slots <= 64 and not walk.goal.by_count:  # The branches are in the order of their slots.
        slots[0] = (
            node.extending[0]
            & -(1 << node.branches[first])
            & (2 << node.branches[max(end - 1, 0)]) - 1
            & -(end > first)
        )
        return slots
    if node.slots <= 64:
        bits = 0
        for branch in range(first, end):
            bits |= 1 << node.branches[branch]
        slots[0] = bits
        return slots
    for plane in range(planes_of(node)):
        slots[plane] = 0
    for branch in range(first, end):
        slots[node.branches[branch] >> 6] |= 1 << (node.branches[branch] & 63)
    return slots


@inlined
def inherit_slots(walk: RowsWalk, parent: RowsNode, child: RowsNode, at: int) -> None:
    """Give the child on a branch its parent's slots, with the items that may still be live or extend it."""
    child.slots, child.ranks = parent.slots, parent.ranks
    child.extending, child.live = slots_of(walk, parent, 0, at), take(walk.arena, 2 * planes_of(parent))
    child.short = child.live + planes_of(parent)
    for plane in range(planes_of(parent)):
        child.live[plane] = parent.live[plane] if walk.goal.absorbing else child.extending[plane]


@inlined
def move_slot(node: RowsNode, old_ranks: Int32s, old: int, slot: int, extending: int, short: int) -> None:
    """Move a live item to a slot that is no later."""
    node.ranks[slot], node.tallies[slot], node.gap_lengths[slot] = (
        old_ranks[old],
        node.tallies[old],
        node.gap_lengths[old],
    )
    node.live[slot >> 6] |= 1 << (slot & 63)
    node.extending[slot >> 6] |= extending << (slot & 63)
    node.short[slot >> 6] |= short << (slot & 63)
