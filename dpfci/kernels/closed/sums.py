"""The integer sums that a unit carries, and the tail that `series` makes of them."""

from __future__ import annotations

from typing import Any

from dpfci.jit import inlined, routine
from dpfci.kernels import series
from dpfci.kernels.closed.records import MEAN, PROBABILITY, Work
from dpfci.kernels.lanes import LANES, as_float, load, splat, store, to_float, to_int, where
from dpfci.kernels.memory import Int64s

ORDER = 7


@inlined
def unit_sums(unit: Int64s, merged: int, scale: float) -> tuple[Any, Any]:
    """TALLY, LOG, MEAN, A₁, B₁, A₂, B₂, A₃ and B₃, A₄, B₄, A₅, B₅, A₆, B₆, A₇, as two sets of lanes."""
    if merged:
        return load(unit), load(unit + LANES)
    p = as_float(unit[PROBABILITY])
    w, d = 4.0 * p * (1.0 - p), 2.0 * p - 1.0
    w2 = w * w
    w3 = w2 * w
    low = where(0b10000000, w3, where(0b01100000, w2, w))
    high = where(0b10000000, w2 * w2, where(0b01100000, w3, where(0b00011000, w2, where(0b00000110, w, 1.0))))
    factor = where(0b01010101, splat(d * scale), scale)
    return where(0b00000111, load(unit), to_int(low * factor)), to_int(high * w3 * factor)


@routine
def tail_of_sums(work: Work, sums: Int64s) -> tuple[float, float]:
    """P(support ≥ min_support) for the rows with these sums, and a bound on its error."""
    goal, scratch = work.goal, work.support.scratch
    count = sums[0] & goal.count_mask
    if count < goal.min_support:
        return 0.0, 0.0
    quantum = 1.0 / goal.sum_scale
    store(scratch, to_float(load(sums)) * quantum)
    store(scratch + LANES, to_float(load(sums + LANES)) * quantum)
    work.spent += 60
    return series.tail(scratch + MEAN, ORDER, goal.min_support, count * quantum)
