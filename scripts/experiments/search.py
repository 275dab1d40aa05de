"""ProbFC (Fig. 3 of the paper, corrected), with a switch for each pruning.

dpfci's own walk has its prunings built in, so this one is separate, and borrows the mathematics alone.
Items go in the order of their labels, as in the paper.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numba
import numpy as np
from numpy.typing import NDArray

from dpfci.engines.rows.single_itemset import (
    ACCURACY,
    closed_bounds,
    load_itemset,
    lowest_bit,
    popcount,
    sample_absorbed,
    tail_by_recurrence,
)


class System(NamedTuple):
    """A system is a row of the paper's Table VII."""

    chernoff: bool = True
    superset: bool = True
    subset: bool = True
    bounds: bool = True
    depth_first: bool = True


COUNTERS = (
    "nodes",
    "chernoff_prunings",
    "superset_prunings",
    "subset_prunings",
    "bound_prunings",  # Itemsets that the bounds rejected, or gave a value.
    "recurrences",  # Frequent probabilities computed.
    "sampled",
    "samples",
)
_NODES, _CHERNOFF, _SUPERSET, _SUBSET, _BOUND, _RECURRENCES, _SAMPLED, _SAMPLES = range(len(COUNTERS))
_ROOT = -1


class Problem(NamedTuple):
    """A problem holds the database, the parameters, and the rows of the current itemset."""

    state: NDArray[np.int64]
    """This is the `state` of an `ItemsetContext`."""
    holders: NDArray[np.int64]
    """Each item has words with a bit for each row that holds it."""
    lacks: NDArray[np.int64]
    """Each row has words with a bit for each item that it lacks."""
    probabilities: NDArray[np.float64]
    min_support: int
    threshold: float
    chernoff_mean: float
    samples_per_event: float
    counters: NDArray[np.int64]
    cancel: NDArray[np.int32]

    holding: NDArray[np.int64]
    """This masks the rows that hold the itemset. `rows` lists them, and `chances` their probabilities."""
    rows: NDArray[np.int64]
    chances: NDArray[np.float64]
    counts: NDArray[np.int64]
    """This gives the count of the itemset with each item added."""


# Not cached: a cache would not notice a change to dpfci's kernels.
_compiled = numba.njit(nogil=True, error_model="numpy")


@_compiled
def _find_rows(problem: Problem, itemset: NDArray[np.int32]) -> tuple[int, float]:
    """Fill in the itemset's rows. Return their count, and its expected support."""
    count, mean = 0, 0.0
    for word in range(len(problem.holding)):
        bits = -1
        for place in range(len(itemset)):
            bits &= problem.holders[itemset[place], word]
        problem.holding[word] = bits
        while bits:
            row, bits = 64 * word + lowest_bit(bits), bits & bits - 1
            problem.rows[count], problem.chances[count] = row, problem.probabilities[row]
            count, mean = count + 1, mean + problem.probabilities[row]
    return count, mean


@_compiled
def _count_extensions(problem: Problem, itemset: NDArray[np.int32]) -> None:
    """Fill `problem.counts`, with 0 for the itemset's own items."""
    for item in range(len(problem.counts)):
        count = 0
        for word in range(len(problem.holding)):
            count += popcount(problem.holding[word] & problem.holders[item, word])
        problem.counts[item] = count
    for item in itemset:
        problem.counts[item] = 0


@_compiled
def _frequent(
    problem: Problem, itemset: NDArray[np.int32], chernoff: bool, superset: bool
) -> tuple[int, float]:
    """Return the itemset's count, and its frequent probability or 0 if its subtree is pruned."""
    count, mean = _find_rows(problem, itemset)
    if count < problem.min_support:
        return count, 0.0
    if chernoff and mean <= problem.chernoff_mean:
        problem.counters[_CHERNOFF] += 1
        return count, 0.0
    _count_extensions(problem, itemset)
    for item in range(itemset[0] if superset else 0):
        if problem.counts[item] == count:
            problem.counters[_SUPERSET] += 1
            return count, 0.0
    # By the recurrence, as in the paper. dpfci's faster ways start with a Chernoff bound of their own.
    problem.counters[_RECURRENCES] += 1
    return count, tail_by_recurrence(problem.state, problem.chances[:count])


@_compiled
def _closed(
    problem: Problem, itemset: NDArray[np.int32], count: int, frequent: float, use_bounds: bool
) -> float:
    """Return the frequent closed probability by Lemma 4.4, or else by ApproxFCP (Fig. 2) over all events."""
    events = load_itemset(
        problem.state, itemset, problem.rows[:count], problem.lacks, problem.counts, problem.cancel
    )
    if use_bounds:
        lower, upper = closed_bounds(problem.state)
        if upper <= problem.threshold or upper - lower <= 2.0 * ACCURACY:
            problem.counters[_BOUND] += 1
            return 0.5 * (lower + upper)
    if events == 0:
        return frequent
    absorbed, worlds = sample_absorbed(problem.state, math.ceil(events * problem.samples_per_event))
    problem.counters[_SAMPLED] += 1
    problem.counters[_SAMPLES] += worlds
    return frequent - absorbed


@_compiled
def search(problem: Problem, system: System) -> tuple[list[tuple[int, int]], list[float]]:
    """Return the search tree as (parent, last item), and each node's value, or 0 if it was pruned.

    Setting `problem.cancel[0]` ends the search, and its result is then of no use.
    """
    items = np.empty(len(problem.counts), np.int32)  # The last item first.
    tree = [(_ROOT, 0)][:0]
    for item in range(len(items)):
        items[0] = item
        if _frequent(problem, items[:1], system.chernoff, False)[1] > problem.threshold:
            tree.append((_ROOT, item))
    candidates, values = len(tree), [0.0] * len(tree)

    # Breadth first takes the nodes in the order of the tree, and depth first from a stack.
    stack, visited = list(range(candidates)), 0
    while visited < len(tree) and not problem.cancel[0]:
        current = stack.pop() if system.depth_first else visited
        visited, ancestor, length = visited + 1, current, 0
        while ancestor != _ROOT:
            ancestor, items[length] = tree[ancestor]
            length += 1
        count, frequent = _frequent(problem, items[:length], system.chernoff, system.superset)
        if frequent <= problem.threshold:
            continue
        for candidate in range(candidates):
            item = tree[candidate][1]
            if item > items[0] and problem.counts[item] >= problem.min_support:
                stack.append(len(tree))
                tree.append((current, item))
                values.append(0.0)
                if system.subset and problem.counts[item] == count:
                    problem.counters[_SUBSET] += 1
                    break
        else:
            values[current] = _closed(problem, items[:length], count, frequent, system.bounds)
    problem.counters[_NODES] = visited
    return tree, values
