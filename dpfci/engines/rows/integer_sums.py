"""The sums that a unit carries, and the tail that `series` makes of them.

They are integers, so they come out the same in any order: neither merging rows nor cutting the search changes
a bit, and a row that is taken out again leaves no rounding behind. With w = 4p(1-p) and d = 2p-1:

    word         0      1           2     3    4     5     6      7    8 … 15
    a row        TALLY  LOG         MEAN  p, as a float
    merged rows  TALLY  LOG         MEAN  Σw   Σdw   Σw²   Σdw²   Σw³  Σdw³, Σw⁴, … Σdw⁶, Σw⁷

    p = 0.9      .9|1   2.30        0.9   0.9                      each times its scale, and rounded
    p = 0.5      .5|1   0.69        0.5   0.5
    both         1.4|2  3.00        1.4   1.36 0.288 1.13  0.104  …

TALLY has the count in its low bits and a coarse upper bound on the mean above them, so that one comparison
tests both. LOG is -ln(1-p): the chance that some rows are all absent is e to the minus their sum. A row keeps
only p, since that is a quarter of the size, and its powers are soon worked out.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from dpfci.compiled.elementary import log1p, nearest_int
from dpfci.compiled.hashing import bucket_of
from dpfci.compiled.jit import inlined, kernel, routine
from dpfci.compiled.lanes import LANES, as_bits, as_float, load, splat, store, to_float, where
from dpfci.compiled.pointers import Floats, Int64s, as_floats, pointer
from dpfci.engines.rows.state import (
    LOG,
    MEAN,
    PROBABILITY,
    ROW_WORDS,
    SUM_WORDS,
    TALLY,
    RowsGoal,
    RowsWalk,
    length_of,
)
from dpfci.engines.tails import series

ORDER = 7
_KNOWN_BITS = 10
KNOWN_WORDS = (SUM_WORDS + 2 << _KNOWN_BITS) + SUM_WORDS

# Lanes, as bits with lane 0 on the right. Words 0 to 7 are the low lanes, and words 8 to 15 the high ones.
_COPIED, _LOW_W2, _LOW_W3 = 0b00000111, 0b01100000, 0b10000000
_HIGH_W4, _HIGH_W5, _HIGH_W6, _HIGH_W7 = 0b00000110, 0b00011000, 0b01100000, 0b10000000
_TIMES_D = 0b01010101
_as_goal = RowsGoal.viewer()


@inlined
def write_row(goal: RowsGoal, p: float, sums: Int64s) -> None:
    log = min(-log1p(-p), goal.most_log) if p < 1.0 and goal.ignored_length else goal.most_log
    sums[TALLY] = int(np.ceil(p * goal.tally_scale)) << goal.count_bits | 1
    sums[LOG] = int(np.rint(log / goal.quantum))
    sums[MEAN], sums[PROBABILITY] = int(np.rint(p * goal.sum_scale)), as_bits(p)


@kernel
def fill_pool(goal_record: Any, weights: Any, patterns: Any, words: Any, lengths: Any) -> None:
    """Write each row's sums, or add them and its length to its pattern's. The last unit is scratch."""
    goal, pool = _as_goal(pointer(goal_record)), pointer(words)
    scratch = pool + (len(words) - SUM_WORDS)
    for row in range(len(weights)):
        if not len(patterns):
            write_row(goal, weights[row], pool + row * ROW_WORDS)
            continue
        write_row(goal, weights[row], scratch)
        (low, high), target = all_sums(scratch, 0, goal.sum_scale), pool + patterns[row] * SUM_WORDS
        lengths[patterns[row]] += length_of(goal, scratch)
        store(target, load(target) + low)
        store(target + LANES, load(target + LANES) + high)


@inlined
def all_sums(sums: Int64s, merged: int, scale: float) -> tuple[Any, Any]:
    """Return a unit's sixteen sums as two sets of lanes. For a single row they are computed from p."""
    if merged:
        return load(sums), load(sums + LANES)
    p = as_float(sums[PROBABILITY])
    w, d = 4.0 * p * (1.0 - p), 2.0 * p - 1.0
    w2 = w * w
    w3 = w2 * w
    low = where(_LOW_W3, w3, where(_LOW_W2, w2, w))
    over_w3 = where(_HIGH_W7, w2 * w2, where(_HIGH_W6, w3, where(_HIGH_W5, w2, where(_HIGH_W4, w, 1.0))))
    factor = where(_TIMES_D, splat(d * scale), scale)
    return where(_COPIED, load(sums), nearest_int(low * factor)), nearest_int(over_w3 * w3 * factor)


@inlined
def slack_of(goal: RowsGoal, rows: int) -> float:
    """Return a bound on each sum's rounding: that of the integers, and of the floats they came from."""
    return rows * (0.5 * goal.sum_quantum + 2e-15)


@inlined
def write_floats(goal: RowsGoal, sums: Int64s, floats: Floats) -> None:
    """Convert the sums to floats. From word MEAN on, they are what `series.tail` takes."""
    store(floats, to_float(load(sums)) * goal.sum_quantum)
    store(floats + LANES, to_float(load(sums + LANES)) * goal.sum_quantum)


@routine
def _find_tail(walk: RowsWalk, sums: Int64s, answer: Floats) -> None:
    goal, floats = walk.goal, as_floats(walk.support.known + (KNOWN_WORDS - SUM_WORDS))
    count, answer[0], answer[1] = sums[TALLY] & goal.count_mask, 0.0, 0.0
    if count >= goal.min_support:
        write_floats(goal, sums, floats)
        slack = slack_of(goal, count)
        answer[0], answer[1] = series.tail(floats + MEAN, ORDER, goal.min_support, slack, walk.frequencies)


@inlined
def tail_of_sums(walk: RowsWalk, sums: Int64s) -> tuple[float, float]:
    """Return P(support ≥ min_support) for the rows with these sums, and a bound on its error.

    One itemset's terms are often those of its neighbours, or their own tails. So the latest are kept.
    """
    known, bucket = walk.support.known, bucket_of(sums[MEAN], _KNOWN_BITS)
    entry, answer = known + bucket * SUM_WORDS, as_floats(known + (SUM_WORDS << _KNOWN_BITS) + 2 * bucket)
    low, high = load(sums), load(sums + LANES)
    if (low ^ load(entry) | high ^ load(entry + LANES) == 0) != 0xFF:
        store(entry, low)
        store(entry + LANES, high)
        _find_tail(walk, sums, answer)
    walk.spent += 40
    return answer[0], answer[1]
