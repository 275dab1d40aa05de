"""The tails of many supports at once, each from the list of its records' probabilities."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dpfci.compiled.jit import kernel, routine
from dpfci.compiled.lanes import LANES, load, splat, store, total
from dpfci.compiled.pointers import pointer
from dpfci.database.lists import Lists
from dpfci.engines.tails import series
from dpfci.engines.tails.recurrence import PADDING, convolve

_ORDER = 8
_ACCURACY = 1e-7
_FEW = 64
"""Up to this many records, the recurrence is as quick as the series."""
_STRETCH = 1024


class Tails(NamedTuple):
    mean: NDArray[np.float64]
    probability: NDArray[np.float64]
    """Of reaching `min_support`."""
    support: NDArray[np.int64]
    """The greatest that is reached with the threshold's probability."""


class _Room(NamedTuple):
    chances: NDArray[np.float64]
    masses: NDArray[np.float64]
    sums: NDArray[np.float64]
    partial: NDArray[np.float64]
    band: NDArray[np.int64]
    """The lowest support of `masses` and their number, which is 0 until they are needed."""


def tails_of(held: Lists, min_support: int | None, threshold: float | None) -> Tails:
    """What is not asked for, by a `min_support` or a `threshold`, is left at 0."""
    size, longest = len(held.offsets) - 1, np.diff(held.offsets).max(initial=0) + PADDING
    tails = Tails(np.zeros(size), np.zeros(size), np.zeros(size, np.int64))
    room = _Room(
        np.empty(longest),
        np.zeros(longest),
        np.empty(2 * _ORDER),
        np.empty(2 * _ORDER * LANES),
        np.zeros(2, np.int64),
    )
    _fill(held, min_support or 0, -1.0 if threshold is None else threshold, room, tails)
    return tails


@kernel
def _fill(held: Lists, min_support: int, threshold: float, room: _Room, tails: Tails) -> None:
    for place in range(len(tails.mean)):
        start, count = held.offsets[place], held.offsets[place + 1] - held.offsets[place]
        for entry in range(count):
            room.chances[entry] = (pointer(held.chances) + start)[entry]
        store(pointer(room.chances) + count, splat(0.0))
        _add_up(room, count)
        tails.mean[place], room.band[1] = room.sums[0], 0
        if min_support:
            tails.probability[place] = _at_least(room, count, min_support, -1.0)
        reached, missed = 0, count + 1 if threshold >= 0.0 else 1
        while missed - reached > 1:
            support = (reached + missed) // 2
            if _at_least(room, count, support, threshold) >= threshold:
                reached = support
            else:
                missed = support
        tails.support[place] = reached


@routine
def _add_up(room: _Room, count: int) -> None:
    """The sums of the series, a stretch at a time, which keeps their rounding small."""
    chances, partial = pointer(room.chances), pointer(room.partial)
    for k in range(2 * _ORDER):
        room.sums[k] = 0.0
    for first in range(0, count, _STRETCH):
        for k in range(2 * _ORDER):
            store(partial + k * LANES, splat(0.0))
        for entry in range(first, min(first + _STRETCH, count), LANES):
            p = load(chances + entry)
            w, d, power = 4.0 * p * (1.0 - p), 2.0 * p - 1.0, splat(1.0)
            for k in range(_ORDER):
                even, odd = partial + 2 * k * LANES, partial + (2 * k + 1) * LANES
                store(even, load(even) + (d * power if k else p))
                power *= w
                store(odd, load(odd) + power)
        for k in range(2 * _ORDER):
            room.sums[k] += total(load(partial + k * LANES))


@routine
def _at_least(room: _Room, count: int, support: int, threshold: float) -> float:
    """P(S ≥ support), on the right side of the threshold."""
    if support > count:
        return 0.0
    if room.sums[1] == 0.0:  # Every record is certain.
        return 1.0
    if count > _FEW and not room.band[1]:
        slack = 2e-16 * (_STRETCH // LANES + count // _STRETCH) * (room.sums[0] + room.sums[1])
        value, error = series.tail(pointer(room.sums), _ORDER, support, slack)
        if error <= _ACCURACY and abs(value - threshold) > error:
            return value
    if not room.band[1]:
        room.band[0], room.band[1] = convolve(pointer(room.chances), count, pointer(room.masses))
    below = above = 0.0
    for k in range(room.band[1]):
        if room.band[0] + k < support:
            below += room.masses[k]
        else:
            above += room.masses[k]
    return above if above < 0.5 else 1.0 - below
