"""ProbFC (Fig. 3 of the paper, corrected), with a switch for each pruning.

dpfci's own walk has its prunings built in, so this one is separate, and borrows the mathematics alone.
Items go in the order of their labels, as in the paper.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numba

from dpfci.jit import routine
from dpfci.kernels.arena import take
from dpfci.kernels.closed.bounds import bounds
from dpfci.kernels.closed.closedness import ACCURACY
from dpfci.kernels.closed.gaps import collect_gaps, list_gaps
from dpfci.kernels.closed.records import LOG, ROW_WORDS, Node, Work, as_work
from dpfci.kernels.closed.sampling import draw_worlds, new_sampler
from dpfci.kernels.closed.spectrum import row_probabilities, transform
from dpfci.kernels.closed.units import close_units, new_units
from dpfci.kernels.lanes import lowest_bit, popcount
from dpfci.kernels.memory import Floats, Int64s, Record, address, as_floats, as_int32s, is_set, pointer
from dpfci.kernels.recurrence import PADDING, convolve


class System(NamedTuple):
    """A row of the paper's Table VII."""

    chernoff: bool = True
    superset: bool = True
    subset: bool = True
    bounds: bool = True
    depth_first: bool = True


class Counters(Record):
    nodes: int
    chernoff_prunings: int
    superset_prunings: int
    subset_prunings: int
    bound_prunings: int
    """Itemsets that the bounds rejected, or gave a value."""
    recurrences: int
    """Frequent probabilities computed."""
    sampled: int
    samples: int


class Problem(Record):
    """The database and the parameters, and the rows of the itemset in hand."""

    items: int
    words: int
    columns: Int64s
    """For each item, `words` words with a bit for each row that holds it."""
    planes: int
    lacks: Int64s
    """For each row, `planes` words with a bit for each item that it lacks."""
    probabilities: Floats
    row_words: Int64s
    chernoff_mean: float
    """An itemset whose expected support is at most this is too rarely frequent (Lemma 4.1)."""
    samples_per_event: float
    counters: Counters

    holding: Int64s
    """A bit for each row that holds the itemset; `rows` lists them, and `chances` their probabilities."""
    rows: Int64s
    chances: Floats
    counts: Int64s
    """The count of the itemset with each item added."""


_as_problem = Problem.viewer()
_ROOT = -1


@routine
def _find_rows(problem: Problem, node: Node) -> float:
    """Fill in the rows and count of the node's itemset. Return its expected support."""
    count, mean = 0, 0.0
    for word in range(problem.words):
        bits = -1
        for place in range(node.length):
            bits &= problem.columns[node.itemset[place] * problem.words + word]
        problem.holding[word] = bits
        while bits:
            row, bits = 64 * word + lowest_bit(bits), bits & bits - 1
            problem.rows[count], problem.chances[count] = row, problem.probabilities[row]
            count, mean = count + 1, mean + problem.probabilities[row]
    node.count = count
    return mean


@routine
def _count_extensions(problem: Problem, node: Node) -> None:
    """Fill `problem.counts`, with 0 for the itemset's own items."""
    holding = problem.holding
    for item in range(problem.items):
        column, count = problem.columns + item * problem.words, 0
        for word in range(problem.words):
            count += popcount(holding[word] & column[word])
        problem.counts[item] = count
    for place in range(node.length):
        problem.counts[node.itemset[place]] = 0


@routine
def _frequent_probability(work: Work, problem: Problem, node: Node) -> float:
    """By the recurrence, as in the paper. dpfci's faster ways start with a Chernoff bound of their own."""
    problem.counters.recurrences += 1
    masses = as_floats(take(work.arena, node.count + PADDING))
    lowest, size = convolve(problem.chances, node.count, masses)
    frequent = 0.0
    for place in range(max(work.goal.min_support - lowest, 0), size):
        frequent += masses[place]
    return frequent


@routine
def _weigh(work: Work, problem: Problem, node: Node, chernoff: bool, superset: bool) -> float:
    """The node's frequent probability, or 0 if its subtree is pruned."""
    work.arena.top = node.top
    mean = _find_rows(problem, node)
    if node.count < work.goal.min_support:
        return 0.0
    if chernoff and mean <= problem.chernoff_mean:
        problem.counters.chernoff_prunings += 1
        return 0.0
    _count_extensions(problem, node)
    for item in range(node.itemset[0] if superset else 0):
        if problem.counts[item] == node.count:
            problem.counters.superset_prunings += 1
            return 0.0
    return _frequent_probability(work, problem, node)


@routine
def _lay_out(work: Work, problem: Problem, node: Node) -> int:
    """Make it a node of dpfci's dense sort. Return its number of events Cᵢ that can happen."""
    units = new_units(work, node.count, problem.planes, 0)
    for unit in range(node.count):
        row = problem.rows[unit]
        words = problem.row_words + row * ROW_WORDS
        units.sums[unit], units.logs[unit] = address(words), words[LOG]
        for plane in range(problem.planes):
            units.lacks[plane * units.stride + unit] = problem.lacks[row * problem.planes + plane]
    close_units(units, node.count)
    node.units, node.masked, node.slots = units, 1, problem.items
    node.live, node.gap_logs = take(work.arena, problem.planes), take(work.arena, problem.items)
    for plane in range(problem.planes):
        node.live[plane] = 0
    events, absorbed = 0, False
    for item in range(problem.items):
        if problem.counts[item] < work.goal.min_support:
            continue
        events += 1
        # Gaps with no rows are all one event, and the kernels take it once.
        if problem.counts[item] == node.count:
            if absorbed:
                continue
            absorbed = True
        lacks, logs, log = units.lacks + (item >> 6) * units.stride, units.logs, 0
        for unit in range(node.count):
            log += logs[unit] & -(lacks[unit] >> (item & 63) & 1)
        # dpfci ignores a long gap. Capped, it stays in the list for the sampler.
        node.gap_logs[item] = min(log, work.goal.ignored_log - 1)
        node.live[item >> 6] |= 1 << (item & 63)
    return events


@routine
def _check(work: Work, problem: Problem, node: Node, frequent: float, use_bounds: bool) -> float:
    """The frequent closed probability by Lemma 4.4, or else by ApproxFCP (Fig. 2) over all the events."""
    counters, events = problem.counters, _lay_out(work, problem, node)
    keys, listed = list_gaps(work, node)
    if use_bounds:
        collect_gaps(work, node, node.units, keys, listed, ACCURACY)
        probabilities = row_probabilities(work, node.units)
        transform(work, probabilities, node.count, probabilities, 0, 1)
        lower, upper = bounds(work, node.units)
        if upper <= work.goal.threshold or upper - lower <= 2.0 * ACCURACY:
            counters.bound_prunings += 1
            return 0.5 * (lower + upper)
    if events == 0:
        return frequent
    collect_gaps(work, node, node.units, keys, listed, 0.0)
    sampler = new_sampler(work, node, node.units)
    while sampler.worlds < math.ceil(events * problem.samples_per_event) and not is_set(work.cancel):
        draw_worlds(work, sampler)
    counters.sampled += 1
    counters.samples += sampler.worlds
    return frequent - sampler.total / sampler.worlds


# Not cached: a cache would not notice a change to dpfci's kernels.
@numba.njit(nogil=True, error_model="numpy")
def search(
    state: Any, problem_state: Any, system: System, cancel: Any
) -> tuple[list[tuple[int, int]], list[float]]:
    """Return the search tree as (parent, last item), and each node's value, or 0 if it was pruned.

    Setting `cancel[0]` ends the search, and its result is then of no use.
    """
    work, problem = as_work(pointer(state)), _as_problem(pointer(problem_state))
    node, goal, work.cancel = work.nodes, work.goal, pointer(cancel)
    work.arena.top = node.top
    node.itemset = as_int32s(take(work.arena, problem.items))  # The last item first.
    node.top = work.arena.top

    tree = [(_ROOT, 0)][:0]
    for item in range(problem.items):
        node.itemset[0], node.length = item, 1
        if _weigh(work, problem, node, system.chernoff, False) > goal.threshold:
            tree.append((_ROOT, item))
    candidates, values = len(tree), [0.0] * len(tree)

    # Breadth first takes the nodes in the order of the tree, and depth first from a stack.
    stack, visited = list(range(candidates)), 0
    while visited < len(tree) and not is_set(work.cancel):
        current = stack.pop() if system.depth_first else visited
        visited, ancestor, node.length = visited + 1, current, 0
        while ancestor != _ROOT:
            ancestor, node.itemset[node.length] = tree[ancestor]
            node.length += 1
        frequent = _weigh(work, problem, node, system.chernoff, system.superset)
        if frequent <= goal.threshold:
            continue
        for candidate in range(candidates):
            item = tree[candidate][1]
            if item > node.itemset[0] and problem.counts[item] >= goal.min_support:
                stack.append(len(tree))
                tree.append((current, item))
                values.append(0.0)
                if system.subset and problem.counts[item] == node.count:
                    problem.counters.subset_prunings += 1
                    break
        else:
            values[current] = _check(work, problem, node, frequent, system.bounds)
    problem.counters.nodes = visited
    return tree, values
