"""The depth-first search (Fig. 3 of the paper, as LCM's prefix-preserving closure extension).

Only an itemset that is closed with all rows present can be closed in any world. A branch adds one item, and
with it all the commoner items that its rows share; if they share a rarer one, another branch has it.
A low frequent probability prunes a subtree. A low frequent closed probability drops its own itemset alone,
since a superset can be likelier.
"""

from __future__ import annotations

from typing import Any

from dpfci.jit import inlined, kernel
from dpfci.kernels.closed import lists, masks
from dpfci.kernels.closed.closedness import closed_probability
from dpfci.kernels.closed.frequency import weigh
from dpfci.kernels.closed.records import BORDERLINE, SAMPLED, Node, Work, as_work
from dpfci.kernels.memory import is_set, pointer
from dpfci.kernels.output import add_row, is_full

FINISHED = -1


@inlined
def _report(work: Work, node: Node) -> None:
    output, mean, frequent = work.output, work.support.mean, work.support.frequent
    value, error, method = closed_probability(work, node)
    if value <= work.goal.threshold and work.goal.hopeless >= 0.0:
        output.borderline_out += method == BORDERLINE
        return
    # An itemset is closed and frequent no more often than it is frequent; the rougher value gives way.
    frequent = min(max(frequent, value if method < SAMPLED else 0.0, 0.0), 1.0)
    row = add_row(output, node.itemset, node.length)
    output.count[row], output.expected_support[row] = node.count, mean
    output.frequent_probability[row], output.probability[row] = frequent, min(max(value, 0.0), frequent)
    output.error[row], output.method[row] = error, method


@inlined
def _open(work: Work, parent: Node, child: Node, branch: int) -> bool:
    """Lay out and weigh the child on a branch. Return False if its subtree is pruned."""
    if parent.masked:
        if not masks.gather(work, parent, child, branch):
            return False
    else:
        lists.gather(work, parent, child, branch)
    if not weigh(work, child) or not (parent.masked or lists.project(work, parent, child, branch)):
        return False
    if child.masked and not masks.survey(work, child):
        return False
    child.opened_by, child.top = branch, work.arena.top
    return True


@kernel
def walk(state: Any, start: Any, stop: Any, budget: int) -> int:
    """Report the nodes from path `start` up to path `stop`, until the budget is spent or the output is full.

    Return FINISHED, or the depth of the node whose `branch` is the next to visit. Node 0 is the database, and
    its one branch leads to the items that all rows hold. Nodes that an earlier call left open are used again.
    """
    work = as_work(pointer(state))
    node, output, depth, replaying, visited = work.nodes, work.output, 0, len(start) - 1, False
    node.branch, node.on_edge, node.limit = start[0], 1, stop[0] + (len(stop) > 1)
    work.spent = output.size = output.borderline_out = 0
    while True:
        if node.branch >= node.limit:
            if depth == 0:
                return FINISHED
            node, depth, replaying = node + -1, depth - 1, 0
            node.branch += 1
            continue
        if visited and (work.spent >= budget or is_full(output) or is_set(work.cancel)):
            return depth

        child, branch = node + 1, node.branch
        if depth < work.open_depth and child.opened_by == branch:
            work.arena.top = child.top
            opened = replaying > 0 or weigh(work, child)
        else:
            work.arena.top, work.open_depth = node.top, depth
            opened = _open(work, node, child, branch)
        if opened and (replaying == 0 or work.open_depth == depth):
            work.open_depth = depth + 1
        if replaying == 0:
            visited = True
            if opened and child.length >= work.goal.min_length:
                work.spent += 60
                _report(work, child)
        elif budget > 1:
            # The replay is no progress, so it is not counted, and must stay a small part of the task.
            budget, work.spent = max(budget, 4 * work.spent), 0
        if not opened:
            node.branch, replaying = branch + 1, 0
            continue

        depth += 1
        child.branch = start[depth] if replaying else 0
        child.on_edge = node.on_edge != 0 and depth < len(stop) and branch == stop[depth - 1]
        child.limit = (
            min(child.width, stop[depth] + (depth + 1 < len(stop))) if child.on_edge else child.width
        )
        node, replaying = child, max(replaying - 1, 0)
