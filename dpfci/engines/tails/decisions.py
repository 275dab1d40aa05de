"""Whether a node's support reaches a number with the threshold's probability, and the highest that it does.

Both searches use these. A node has `count`, `mean`, and `sums` up to an `order` with their `slack`. A walk is
a `TailWalk` whose goal has the `threshold`.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from statistics import NormalDist
from typing import Any

from dpfci.compiled.jit import inlined, routine
from dpfci.compiled.lanes import as_bits
from dpfci.compiled.pointers import Floats, address
from dpfci.compiled.records import Record
from dpfci.engines.tails import normal, series
from dpfci.engines.tails.far import far_tail
from dpfci.engines.tails.recurrence import band_total, convolve

TAIL_ACCURACY = 5e-7
"""A reported probability is no further off than this."""
FEW_ROWS = 48
"""Up to this many rows the series is seldom accurate or quicker, so only the first three sums are read."""
_LOG_047 = -0.755
CERTAIN_NATS = 37.0
"""A chance of e^-this is lost in the rounding of 1."""


class TailWalk(Record):
    """These are the fields of a walk that the tails need."""

    spent: int
    """This counts the work done, in the units of a budget."""
    frequencies: Floats
    lanes: Floats
    """`series.tail` keeps its tables in `frequencies`, and `float_sums` uses this as scratch."""
    masses: Floats
    lowest: int
    band: int
    convolved: int
    """`masses` holds the distribution, from `lowest` on, of the node at this address."""


def normal_quantile(threshold: float) -> float:
    """Return the value that a standard normal exceeds with this probability, clipped near 0 and 1."""
    return -NormalDist().inv_cdf(min(max(threshold, 1e-18), 1 - 1e-12))


@routine
def by_series(walk: Any, node: Any, order: int, support: int) -> tuple[float, float]:
    """Return P(S ≥ support) and a bound on its error, from a node's sums up to an order."""
    if node.mean - support > series.tail_radius(0.25 * (node.sums[1] + node.slack), CERTAIN_NATS):
        return 1.0, 1e-16
    walk.spent += 60
    value, error = series.tail(node.sums, order, support, node.slack, walk.frequencies)
    if abs(value - walk.goal.threshold) <= error:
        return far_tail(node.sums, support, node.slack)
    return value, error


def make_tail_at(chances_of: Callable[..., Any]) -> Callable[..., tuple[float, float]]:
    """Build `tail_at`. `chances_of(walk, node)` lists the records' chances, and sizes `walk.masses`."""

    @routine
    def by_recurrence(walk: Any, node: Any, support: int) -> tuple[float, float]:
        if walk.convolved != address(node):
            chances = chances_of(walk, node)
            walk.lowest, walk.band = convolve(chances, node.count, walk.masses)
            walk.convolved = address(node)
            walk.spent += node.count * (3 + walk.band // 8)
        edge = min(max(support - walk.lowest, 0), walk.band)
        below = band_total(walk.masses, edge)
        return (
            band_total(walk.masses + edge, walk.band - edge) if below > 0.5 else 1.0 - below
        ), 1e-15 * node.count

    @inlined
    def tail_at(walk: Any, node: Any, support: int, accuracy: float) -> tuple[float, float]:
        """Return P(S ≥ support) and an error bound that settles its side of the threshold."""
        variance, threshold = 0.25 * node.sums[1], walk.goal.threshold
        if walk.convolved != address(node):
            if variance > normal.LEAST_VARIANCE and accuracy >= 1.0:
                value, error = normal.normal_tail(node.sums, support, node.slack)
                walk.spent += 20
                if abs(value - threshold) > error:
                    return value, error
            if node.count > FEW_ROWS:
                value, error = by_series(walk, node, node.order, support)
                if error <= accuracy and abs(value - threshold) > error:
                    return value, error
        return by_recurrence(walk, node, support)

    return tail_at


@inlined
def moments(node: Any) -> tuple[float, float]:
    """Return the support's variance, and its third cumulant over that; or zeros if the variance is tiny."""
    return (0.25 * node.sums[1], -node.sums[2] / node.sums[1]) if node.sums[1] > 1.0 else (0.0, 0.0)


def make_highest_reached(value_at: Callable[..., tuple[float, float]]) -> Callable[..., tuple[int, float]]:
    @routine
    def highest_reached(walk: Any, node: Any, variance: float, skew: float, most: int) -> tuple[int, float]:
        """Return a frequent node's probabilistic support, and a bound on the chance of one more."""
        goal, z = walk.goal, walk.goal.normal_quantile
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
        return low, beyond

    return highest_reached


@inlined
def max_gap_nats(shortfall: float, variance: float) -> float:
    """Return x such that a superset keeps the probabilistic support only if P(it loses no row) ≥ e^-x.

    It has that support only if the itemset has more, which falls short of the threshold, or has just that and
    loses no row. Given that it loses none, no one support has a probability above 0.47 / σ (Baillon,
    Cominetti and Vaisman). The rows that it lacks have at most as much expected support, and variance, as
    those nats.
    """
    if shortfall <= 0.0:
        return math.inf
    nats = -_below_log(shortfall)
    if variance - nats > 1.0:
        nats += _LOG_047 - 0.5 * _below_log(variance - nats)
    return nats + 1e-6


@inlined
def _below_log(x: float) -> float:
    """Return ln x, or up to 0.06 less, from the chords between the powers of 2."""
    return (as_bits(x) - (1023 << 52)) * (0.6931471805599453 / (1 << 52))
