"""Whether an itemset reaches a support, under each model, and which support it reaches."""

from __future__ import annotations

import math

from dpfci.compiled.elementary import exp, log
from dpfci.compiled.jit import inlined, routine
from dpfci.compiled.pointers import address
from dpfci.engines.support.float_sums import ORDER
from dpfci.engines.support.rows import spell, spell_records
from dpfci.engines.support.state import CERTAIN, EXACT, EXPECTED, MARGIN, POISSON, SupportNode, SupportWalk
from dpfci.engines.tails import poisson, series
from dpfci.engines.tails.recurrence import convolve

TAIL_ACCURACY = 5e-7
"""Of a reported probability."""
_NORMAL_ERROR = 1e-7
_FEW_ROWS = 24
"""Up to this many, the recurrence is quicker than the series."""


@routine
def value_at(walk: SupportWalk, node: SupportNode, support: int, accuracy: float) -> tuple[float, float]:
    """A value that reaches `goal.threshold` if and only if the node reaches the support, and its error.

    Under the exact model that is P(S ≥ support): from the series where its bound allows, else from the rows.
    """
    goal = walk.goal
    if node.count == 0:
        return -1.0, 0.0
    if goal.model == EXPECTED:
        if abs(node.mean - goal.threshold) < MARGIN * node.mean:
            node.mean = _compensated_mean(walk, node)
        return node.mean, 0.0
    if goal.model == POISSON:
        reached = support <= goal.transactions and node.mean >= poisson_mean(walk, support)
        return (1.0 if reached else -1.0), 0.0
    if support > node.count:
        return -1.0, 0.0
    if walk.data.uncertainty == CERTAIN:
        return 1.0, 0.0

    if walk.convolved != address(node):
        if node.count > _FEW_ROWS:
            if node.mean - support > series.reach(0.25 * (node.sums[1] + node.slack), 37.0):
                return 1.0, 1e-16
            value, error = series.tail(node.sums, ORDER, support, node.slack)
            walk.spent += 100
            if error <= accuracy and abs(value - goal.threshold) > error:
                return value, error
        spell_records(walk, node)
        walk.lowest, walk.band = convolve(walk.chances, node.count, walk.masses)
        walk.convolved = address(node)
        walk.spent += node.count * (5 + walk.band // 8)
    below = above = 0.0
    for k in range(walk.band):
        if walk.lowest + k < support:
            below += walk.masses[k]
        else:
            above += walk.masses[k]
    return (above if above < 0.5 else 1.0 - below), 1e-15 * node.count


@routine
def _compensated_mean(walk: SupportWalk, node: SupportNode) -> float:
    """The expected support without the rounding of a long sum (Knuth's two-sum), to settle a tie."""
    spell(walk, node)
    mean = residue = 0.0
    for row in range(node.rows):
        before, chance = mean, walk.chances[row]
        mean += chance
        added = mean - before
        residue += (before - (mean - added)) + (chance - added)
    return mean + residue


@routine
def poisson_mean(walk: SupportWalk, support: int) -> float:
    """The table of means. It is filled on demand, since most of a large table is never read."""
    if walk.poisson_means[support] == 0.0:
        walk.poisson_means[support] = poisson.least_mean(
            support, walk.goal.threshold, walk.goal.normal_quantile
        )
        walk.spent += int(100.0 * math.sqrt(support))
    return walk.poisson_means[support]


@routine
def falls_short(walk: SupportWalk, mean: float, variance: float, support: int) -> bool:
    """Whether the Berry-Esseen bound (with Shevtsova's constant) shows that a support is out of reach."""
    if variance < 1.0:
        return False
    deviation = math.sqrt(variance)
    return (
        _normal_tail((support - mean) / deviation) + _NORMAL_ERROR + 0.561 / deviation < walk.goal.threshold
    )


@inlined
def _normal_tail(z: float) -> float:
    """P(a standard normal variable exceeds z), by Abramowitz and Stegun's 26.2.17."""
    t = 1.0 / (1.0 + 0.2316419 * abs(z))
    polynomial = t * (
        0.319381530 + t * (-0.356563782 + t * (1.781477937 + t * (-1.821255978 + t * 1.330274429)))
    )
    tail = 0.3989422804014327 * exp(max(-0.5 * z * z, -700.0)) * polynomial
    return tail if z > 0.0 else 1.0 - tail


@routine
def reaches(walk: SupportWalk, node: SupportNode, support: int) -> bool:
    return value_at(walk, node, support, 1.0)[0] >= walk.goal.threshold


@routine
def probabilistic_support(walk: SupportWalk, node: SupportNode) -> tuple[int, float]:
    """A frequent node's probabilistic support, and the least expected support of a superset that keeps it."""
    goal = walk.goal
    if goal.model == EXACT and walk.data.uncertainty == CERTAIN:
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
        value, error = value_at(walk, node, guess, 1.0)
        if value >= goal.threshold:
            low, guess = guess, guess + step
        else:
            high, guess, beyond = guess, guess - step, value + error
        step = 2 * step if 4 * step < high - low else 1
    if goal.model == POISSON:
        return low, poisson_mean(walk, low)

    # A superset has support `low` or more only if this itemset has more, or has just that and loses no row.
    # If it loses L in expectation, no row is lost with probability at most e^-L, and given that, no one
    # support has probability above 0.47 / σ (Baillon, Cominetti and Vaisman), where σ² ≥ variance - L.
    gap = goal.threshold - beyond
    if gap <= 0.0:
        return low, 0.0
    affordable = -log(gap)
    if variance - affordable > 1.0:
        affordable += log(0.47 / math.sqrt(variance - affordable))
    return low, node.mean - affordable - 1e-6
