"""The depth-first walk. A node's branches are its candidates, by rising expected support."""

from __future__ import annotations

from typing import Any

from dpfci.jit import inlined, kernel, routine
from dpfci.kernels.arena import sort, take
from dpfci.kernels.memory import is_set
from dpfci.kernels.output import add_row, is_full
from dpfci.kernels.support import absorbers, poisson
from dpfci.kernels.support.absorbers import ALWAYS, NOTHING, affordable
from dpfci.kernels.support.columns import extend, loss
from dpfci.kernels.support.frames import open_frame
from dpfci.kernels.support.judge import ACCURACY, hopeless, probabilistic_support, weigh
from dpfci.kernels.support.state import (
    EXPECTED,
    FREQUENT,
    MARGIN,
    MAXIMAL,
    POISSON,
    SUPPORT_CLOSED,
    Node,
    Work,
    candidate,
    column_of,
)

_as_work = Work.viewer()


@kernel
def walk(state: int, start: Any, stop: Any, budget: int) -> int:
    """Walk from prefix `start` towards `stop`, with the Work at the address `state`.

    Return 0 if it got there. Otherwise the next prefix is the branches of so many nodes of the path.
    """
    work = _as_work(state)
    node, frame, output = work.nodes, work.frame, work.output
    node.branch, depth, replays, visited = start[0], 0, len(start) - 1, False
    work.spent = output.size = 0
    while True:
        while depth and node.branch >= node.width and not replays:
            depth, node = depth - 1, node + -1
            node.branch += 1
        if not replays and (node.branch >= node.width or not _precedes(work, depth + 1, stop)):
            return 0
        if visited and (work.spent >= budget or is_full(output) or is_set(work.cancel)):
            return depth + 1

        if depth == 0 and frame.branch != node.branch and (frame.branch < 0 or not frame.whole):
            open_frame(work, node.branch)
        node.position = node.branch if depth else work.data.first_rank + node.branch if frame.whole else 0
        work.arena.top = node.top
        _visit(work, depth + 1, replays == 0)
        depth, node, visited = depth + 1, node + 1, replays == 0
        node.branch = start[depth] if replays else 0
        if replays:
            replays -= 1
            if not replays:
                # The replay is no progress, so it is not counted, and must stay a small part of the task.
                budget, work.spent = 4 * work.spent if 1 < budget < 4 * work.spent else budget, 0


@inlined
def _precedes(work: Work, depth: int, prefix: Any) -> bool:
    for level in range(min(depth, len(prefix))):
        branch = (work.nodes + level).branch
        if branch != prefix[level]:
            return branch < prefix[level]
    return depth < len(prefix)


@routine
def _visit(work: Work, depth: int, reporting: bool) -> None:
    """Make the path's node at `depth` from its parent's branch, and report it if it is an answer."""
    goal, parent, node = work.goal, work.nodes + (depth - 1), work.nodes + depth
    column = column_of(parent.candidates[parent.position])
    code = work.frame.codes[column]
    node.width, node.length, node.missing = 0, parent.length + 1, parent.missing - goal.included[code]
    work.spent += 20
    if node.length + node.missing > goal.max_length:
        return
    extend(work, parent, column, node)
    probability, _ = weigh(work, node, goal.min_support, ACCURACY)
    if probability < goal.threshold or node.mean < goal.floor_mean:
        return

    target, needed, found = goal.min_support, goal.least_mean, NOTHING
    if goal.kind == SUPPORT_CLOSED:
        target, enough = probabilistic_support(work, node)
        if target < goal.floor_support:
            return
        needed = max(needed, enough)
    limit = affordable(node, needed)
    if goal.kind != FREQUENT:
        # Most nodes are not maximal because of a later item, which is cheaper to find.
        found = absorbers.earlier(work, depth, node, target, 0.0 if goal.kind == MAXIMAL else limit)
        if found == ALWAYS:
            return

    node.itemset = take(work.arena, parent.length + parent.candidate_count - parent.position)
    for i in range(parent.length):
        node.itemset[i] = parent.itemset[i]
    node.itemset[parent.length] = code
    if not _branch_out(work, parent, node):
        return
    wanted = reporting and node.missing == 0 and node.length >= goal.min_length and found == NOTHING
    if goal.kind != FREQUENT:
        if absorbers.all_later(work, node, target, needed):
            # The only answer that can lie below is the union, at the end of the first branch.
            union = node + 1
            lives = absorbers.earlier(work, depth, union, target, affordable(union, needed)) == NOTHING
            node.width, wanted = int(lives and node.width > 0), False
        wanted = wanted and not absorbers.later(work, node, target, limit)
        if wanted and goal.kind == MAXIMAL:
            wanted = absorbers.earlier(work, depth, node, target, limit) == NOTHING
    if wanted:
        _report(work, node, probability, target)


@routine
def _branch_out(work: Work, parent: Node, node: Node) -> bool:
    """Find a node's candidates among its parent's later ones. False if no answer can hold its itemset.

    But for kind frequent, an item that is certain in the node's rows joins its itemset at once.
    """
    goal, codes = work.goal, work.frame.codes
    node.candidates = keys = take(work.arena, parent.candidate_count - parent.position)
    count, limit = 0, affordable(node, goal.least_mean)
    if goal.kind != FREQUENT or node.length < goal.max_length:
        for position in range(parent.position + 1, parent.candidate_count):
            column = column_of(parent.candidates[position])
            lost, variance = loss(work, node, column, limit)
            if lost == 0.0 and goal.kind != FREQUENT:
                node.itemset[node.length] = codes[column]
                node.length, node.missing = node.length + 1, node.missing - goal.included[codes[column]]
            elif lost <= limit and not hopeless(work, node.mean - lost, variance, goal.min_support):
                keys[count] = candidate(node.mean * (1.0 + MARGIN) - lost, column)
                count += 1
    node.candidate_count, node.top = count, work.arena.top
    sort(keys, count)
    sort(node.itemset, node.length)
    work.spent += 5 * (count + node.length)

    # The branches after an included item's would pass over it.
    width, offered = count, 0
    for position in range(count - 1 if node.missing else -1, -1, -1):
        if goal.included[codes[column_of(keys[position])]]:
            width, offered = position + 1, offered + 1
    if offered < node.missing or node.length + node.missing > goal.max_length:
        return False
    if node.length < goal.max_length:
        node.width = max(min(width, node.length + count + 1 - goal.min_length), 0)
    return True


@inlined
def _report(work: Work, node: Node, probability: float, support: int) -> None:
    goal, output, row = work.goal, work.output, add_row(work.output, node.itemset, node.length)
    output.count[row], output.expected_support[row] = node.count, node.mean
    if goal.model == POISSON:
        probability = poisson.at_least(node.mean, goal.min_support)
        work.spent += 200
    if goal.model != EXPECTED:
        output.frequent_probability[row] = probability
    if goal.kind == SUPPORT_CLOSED:
        output.probabilistic_support[row] = support
