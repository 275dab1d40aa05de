"""One node of the search. Its branches are its candidates, by rising expected support."""

from __future__ import annotations

from typing import Any

from dpfci.compiled.arena import take
from dpfci.compiled.jit import inlined, kernel, routine
from dpfci.compiled.pointers import as_int32s, pointer
from dpfci.compiled.sorting import sort_in_place
from dpfci.engines.kinds import CLOSED, FREQUENT, MAXIMAL, SUPPORT_CLOSED
from dpfci.engines.row_buffer import add_row
from dpfci.engines.support import absorbers
from dpfci.engines.support.absorbers import ALWAYS, NOTHING, allowed_loss
from dpfci.engines.support.blocks import extend, loss
from dpfci.engines.support.closedness import report_if_unabsorbed
from dpfci.engines.support.frequency import needed_mean, probabilistic_support, value_at
from dpfci.engines.support.projection import open_projection
from dpfci.engines.support.state import (
    MARGIN,
    SupportNode,
    SupportWalk,
    are_rivals,
    as_support_walk,
    candidate,
    slot_in,
)
from dpfci.engines.tails import poisson
from dpfci.engines.tails.decisions import TAIL_ACCURACY
from dpfci.engines.thresholds import EXPECTED, POISSON
from dpfci.engines.traversal import depth_first


@routine
def _open(walk: SupportWalk, parent_depth: int) -> float:
    """Make a node from its parent's branch. Return its `value_at` for `min_support`, or -1 if pruned."""
    goal, projection = walk.goal, walk.projection
    parent, node = walk.path + parent_depth, walk.path + (parent_depth + 1)
    parent.position = parent.branch
    if parent_depth == 0:
        if projection.branch != parent.branch and (projection.branch < 0 or not projection.whole):
            open_projection(walk, parent.branch)
        parent.position = walk.data.first_rank + parent.branch if projection.whole else 0
    slot = slot_in(parent.candidates[parent.position])
    code = walk.projection.codes[slot]
    node.width, node.length, node.missing = 0, parent.length + 1, parent.missing - goal.included[code]
    walk.spent += 20
    if node.length + node.missing > goal.max_length:
        return -1.0
    extend(walk, parent, slot, node)
    probability, _ = value_at(walk, node, goal.min_support, TAIL_ACCURACY)
    if probability < goal.threshold or node.mean < goal.floor_mean:
        return -1.0
    node.itemset = as_int32s(take(walk.arena, parent.length + parent.candidate_count - parent.position >> 1))
    for i in range(parent.length):
        node.itemset[i] = parent.itemset[i]
    node.itemset[parent.length] = code
    return probability


@routine
def _enter(walk: SupportWalk, parent_depth: int, reporting: bool) -> bool:
    """Make and report a node of a kind that supports define. Return False if its subtree is pruned."""
    goal, depth, probability = walk.goal, parent_depth + 1, _open(walk, parent_depth)
    if probability < 0.0:
        return False
    parent, node = walk.path + parent_depth, walk.path + depth
    target, needed, outcome = goal.min_support, needed_mean(walk, node), NOTHING
    if goal.keeping:
        target, enough = probabilistic_support(walk, node)
        if target < goal.floor_support:
            return False
        needed = max(needed, enough)
    limit = allowed_loss(node, needed)
    if goal.absorbing:
        # Most nodes are not maximal because of a later item, which is cheaper to find.
        outcome = absorbers.try_earlier(walk, depth, node, target, limit if goal.keeping else 0.0)
        if outcome == ALWAYS:
            return False

    if not _branch_out(walk, parent, node):
        return False
    wanted = reporting and node.missing == 0 and node.length >= goal.min_length and outcome == NOTHING
    if goal.absorbing:
        if absorbers.all_later(walk, node, target, needed):
            # The only answer that can lie below is the union, at the end of the first branch.
            union = node + 1
            lives = absorbers.try_earlier(walk, depth, union, target, allowed_loss(union, needed)) == NOTHING
            node.width, wanted = int(lives and node.width > 0), False
        wanted = wanted and not absorbers.any_later(walk, node, target, limit)
        if wanted and not goal.keeping:
            wanted = absorbers.try_earlier(walk, depth, node, target, limit) == NOTHING
    if wanted:
        _report(walk, node, probability, target)
    return True


@routine
def _enter_closed(walk: SupportWalk, parent_depth: int, reporting: bool) -> bool:
    """Do `_enter` for kind closed. A low value drops only its own itemset: a superset can be likelier."""
    goal, parent, node = walk.goal, walk.path + parent_depth, walk.path + (parent_depth + 1)
    if _open(walk, parent_depth) < 0.0:
        return False
    if absorbers.try_earlier(walk, parent_depth + 1, node, goal.min_support, goal.rejecting_loss) == ALWAYS:
        return False
    if not _branch_out(walk, parent, node):
        return False
    if reporting and node.missing == 0 and node.length >= goal.min_length:
        report_if_unabsorbed(walk, node)
    return True


@routine
def _branch_out(walk: SupportWalk, parent: SupportNode, node: SupportNode) -> bool:
    """Find a node's candidates among its parent's later ones. Return False if no answer can hold it.

    Where items absorb, one that is certain in the node's rows joins its itemset at once.
    """
    goal, codes = walk.goal, walk.projection.codes
    node.candidates = keys = take(walk.arena, parent.candidate_count - parent.position)
    count, added = 0, node.itemset[parent.length]
    if (goal.absorbing or node.length < goal.max_length) and parent.position + 1 < parent.candidate_count:
        limit = allowed_loss(node, needed_mean(walk, node))
        for position in range(parent.position + 1, parent.candidate_count):
            slot = slot_in(parent.candidates[position])
            if are_rivals(walk.data, added, codes[slot]):
                continue
            lost = loss(walk, node, slot, limit)
            if lost == 0.0 and goal.absorbing:
                node.itemset[node.length] = codes[slot]
                node.length, node.missing = node.length + 1, node.missing - goal.included[codes[slot]]
            elif lost <= limit:
                keys[count] = candidate(node.mean * (1.0 + MARGIN) - lost, slot)
                count += 1
    node.candidate_count, node.top = count, walk.arena.top
    sort_in_place(keys, count)
    sort_in_place(node.itemset, node.length)
    walk.spent += 5 * (count + node.length)

    # The branches after an included item's would pass over it.
    width, offered = count, 0
    for position in range(count - 1 if node.missing else -1, -1, -1):
        if goal.included[codes[slot_in(keys[position])]]:
            width, offered = position + 1, offered + 1
    if offered < node.missing or node.length + node.missing > goal.max_length:
        return False
    if node.length < goal.max_length:
        node.width = max(min(width, node.length + count + 1 - goal.min_length), 0)
    return True


@inlined
def _report(walk: SupportWalk, node: SupportNode, probability: float, support: int) -> None:
    goal, found, row = walk.goal, walk.found, add_row(walk.found, node.itemset, node.length)
    found.count[row], found.expected_support[row] = node.count, node.mean
    if goal.model == POISSON:
        probability = poisson.at_least(node.mean, goal.min_support)
        walk.spent += 200
    if goal.model != EXPECTED:
        found.frequent_probability[row] = probability
    if goal.keeping:
        found.probabilistic_support[row] = support


# Kind closed has a kernel of its own, which the other kinds need not compile.
_walk_closed = depth_first("support_search_closed", as_support_walk, _enter_closed)
_walk_by_supports = depth_first("support_search_by_supports", as_support_walk, _enter)
KERNELS = {CLOSED: _walk_closed} | dict.fromkeys((SUPPORT_CLOSED, FREQUENT, MAXIMAL), _walk_by_supports)


@kernel
def write_support_fork(state: Any, depth: int, codes: Any) -> tuple[int, int]:
    """Write a node's itemset and all its candidates. Answers hold those past its width too, never first."""
    walk = as_support_walk(pointer(state))
    node, data = walk.path + depth, walk.data
    for place in range(node.length):
        codes[place] = node.itemset[place]
    count = node.candidate_count if depth else data.order_size - data.first_rank
    for branch in range(count):
        if depth:
            codes[node.length + branch] = walk.projection.codes[slot_in(node.candidates[branch])]
        else:
            codes[branch] = data.order[data.first_rank + branch]
    return node.length, count
