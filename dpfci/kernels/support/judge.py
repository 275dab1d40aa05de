"""Whether an itemset reaches a support, under each model, and which support it reaches."""

from __future__ import annotations

import math

from dpfci.jit import routine
from dpfci.kernels import series
from dpfci.kernels.memory import address
from dpfci.kernels.recurrence import convolve
from dpfci.kernels.support import poisson
from dpfci.kernels.support.columns import spell
from dpfci.kernels.support.state import CERTAIN, EXACT, EXPECTED, MARGIN, POISSON, Node, Work
from dpfci.kernels.support.sums import ORDER

ACCURACY = 5e-7
"""Of a reported probability."""
_FEW_ROWS = 24
"""Up to this many, the recurrence is quicker than the series."""


@routine
def weigh(work: Work, node: Node, support: int, accuracy: float) -> tuple[float, float]:
    """A value that reaches `goal.threshold` if and only if the node reaches the support, and its error.

    Under the exact model that is P(S ≥ support): from the series where its bound allows, else from the rows.
    """
    goal = work.goal
    if node.count == 0:
        return -1.0, 0.0
    if goal.model == EXPECTED:
        if abs(node.mean - goal.threshold) < MARGIN * node.mean:
            node.mean = _compensated_mean(work, node)
        return node.mean, 0.0
    if goal.model == POISSON:
        reached = support <= goal.transactions and node.mean >= poisson_mean(work, support)
        return (1.0 if reached else -1.0), 0.0
    if support > node.count:
        return -1.0, 0.0
    if work.data.sort == CERTAIN:
        return 1.0, 0.0

    if work.convolved != address(node):
        if node.count > _FEW_ROWS:
            if node.mean - support > series.reach(0.25 * (node.sums[1] + node.slack), 37.0):
                return 1.0, 1e-16
            value, error = series.tail(node.sums, ORDER, support, node.slack)
            work.spent += 100
            if error <= accuracy and abs(value - goal.threshold) > error:
                return value, error
        spell(work, node)
        work.lowest, work.band = convolve(work.chances, node.count, work.masses)
        work.convolved = address(node)
        work.spent += node.count * (5 + work.band // 8)
    below = above = 0.0
    for k in range(work.band):
        if work.lowest + k < support:
            below += work.masses[k]
        else:
            above += work.masses[k]
    return (above if above < 0.5 else 1.0 - below), 1e-15 * node.count


@routine
def _compensated_mean(work: Work, node: Node) -> float:
    """The expected support without the rounding of a long sum (Knuth's two-sum), to settle a tie."""
    spell(work, node)
    mean = residue = 0.0
    for row in range(node.count):
        before, chance = mean, work.chances[row]
        mean += chance
        added = mean - before
        residue += (before - (mean - added)) + (chance - added)
    return mean + residue


@routine
def poisson_mean(work: Work, support: int) -> float:
    """The table of means. It is filled on demand, since most of a large table is never read."""
    if work.poisson_means[support] == 0.0:
        work.poisson_means[support] = poisson.least_mean(
            support, work.goal.threshold, work.goal.normal_quantile
        )
        work.spent += int(100.0 * math.sqrt(support))
    return work.poisson_means[support]


@routine
def hopeless(work: Work, mean: float, variance: float, support: int) -> bool:
    """Whether the Berry-Esseen bound (with Shevtsova's constant) shows that a support is out of reach."""
    if variance < 1.0:
        return False
    deviation = math.sqrt(variance)
    normal = 0.5 * math.erfc((support - mean) / (math.sqrt(2.0) * deviation))
    return normal + 0.561 / deviation < work.goal.threshold


@routine
def reaches(work: Work, node: Node, support: int) -> bool:
    return weigh(work, node, support, 1.0)[0] >= work.goal.threshold


@routine
def probabilistic_support(work: Work, node: Node) -> tuple[int, float]:
    """A frequent node's probabilistic support, and the least expected support of a superset that keeps it."""
    goal = work.goal
    if goal.model == EXACT and work.data.sort == CERTAIN:
        return node.count, node.mean
    variance, skew, most = node.mean, 1.0, goal.transactions
    if goal.model == EXACT:
        variance, skew, most = 0.0, 0.0, node.count
        if node.sums[1] > 1.0:
            variance, skew = 0.25 * node.sums[1], -node.sums[2] / node.sums[1]
    z = goal.normal_quantile
    guess = int(node.mean + 0.5 + z * math.sqrt(variance) + skew * (z * z - 1.0) / 6.0)  # Cornish-Fisher

    # `low` is reached and `high` is not. Steps from the guess double until they have passed the answer.
    low, high, step, beyond = goal.min_support, most + 1, 1, 0.0
    while high - low > 1:
        guess = min(max(guess, low + 1), high - 1)
        value, error = weigh(work, node, guess, 1.0)
        if value >= goal.threshold:
            low, guess = guess, guess + step
        else:
            high, guess, beyond = guess, guess - step, value + error
        step = 2 * step if 4 * step < high - low else 1
    if goal.model == POISSON:
        return low, poisson_mean(work, low)

    # A superset has support `low` or more only if this itemset has more, or has just that and loses no row.
    # If it loses L in expectation, no row is lost with probability at most e^-L, and given that, no one
    # support has probability above 0.47 / σ (Baillon, Cominetti and Vaisman), where σ² ≥ variance - L.
    gap = goal.threshold - beyond
    if gap <= 0.0:
        return low, 0.0
    affordable = -math.log(gap)
    if variance - affordable > 1.0:
        affordable += math.log(0.47 / math.sqrt(variance - affordable))
    return low, node.mean - affordable - 1e-6
