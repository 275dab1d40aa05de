"""The tails of many supports at once, each from the list of its records' probabilities."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dpfci.compiled.jit import inlined, kernel
from dpfci.compiled.pointers import Floats, pointer
from dpfci.compiled.records import Pins, Record
from dpfci.database.lists import Lists
from dpfci.engines.tails import float_sums, series
from dpfci.engines.tails.recurrence import PADDING
from dpfci.engines.tails.verdicts import moments, normal_quantile, support_finder, tail_judge

_ACCURACY = 1e-7


class Tails(NamedTuple):
    mean: NDArray[np.float64]
    probability: NDArray[np.float64]
    """Of reaching `min_support`."""
    support: NDArray[np.int64]
    """The greatest that is reached with the threshold's probability."""


class _Goal(Record):
    threshold: float
    min_support: int
    normal_quantile: float


class _Room(Record):
    """Both the walk and the node, as `verdicts` knows them."""

    goal: _Goal
    frequencies: Floats
    lanes: Floats
    masses: Floats
    lowest: int
    band: int
    convolved: int
    spent: int
    chances: Floats
    count: int
    mean: float
    sums: Floats
    slack: float


_as_room = _Room.viewer()


def tails_of(held: Lists, min_support: int | None, threshold: float | None) -> Tails:
    """What is not asked for, by a `min_support` or a `threshold`, is left at 0."""
    size, longest = len(held.offsets) - 1, np.diff(held.offsets).max(initial=0) + PADDING
    tails, pins = Tails(np.zeros(size), np.zeros(size), np.zeros(size, np.int64)), Pins()
    room = pins.record(
        _Room,
        goal=pins.record(
            _Goal,
            threshold=-1.0 if threshold is None else threshold,
            normal_quantile=normal_quantile(threshold or 0.0),
        ),
        frequencies=np.zeros(series.KEPT_WORDS),
        lanes=np.empty(float_sums.SCRATCH_WORDS),
        masses=np.zeros(longest),
        chances=np.empty(longest),
        sums=np.empty(float_sums.WORDS),
    )
    _fill(held, min_support or 0, room.view(np.int64), tails)
    return tails


@inlined
def _chances_of(room: _Room, _: _Room) -> Floats:
    return room.chances


@inlined
def _order_of(_: _Room) -> int:
    return float_sums.ORDER


_tail_at = tail_judge(_chances_of, _order_of)
_highest_reached = support_finder(_tail_at)


@kernel
def _fill(held: Lists, min_support: int, state: Any, tails: Tails) -> None:
    room = _as_room(pointer(state))
    for place in range(len(tails.mean)):
        start, count = held.offsets[place], held.offsets[place + 1] - held.offsets[place]
        for entry in range(count):
            room.chances[entry] = (pointer(held.chances) + start)[entry]
        float_sums.clear(room)
        float_sums.add_listed(room, room, room.chances, count, 1.0)
        room.count, room.convolved = count, 0
        room.mean = tails.mean[place] = room.sums[0]
        if 0 < min_support <= count:
            tails.probability[place] = _tail_at(room, room, min_support, _ACCURACY)[0]
        if room.goal.threshold >= 0.0:
            variance, skew = moments(room)
            tails.support[place] = _highest_reached(room, room, variance, skew, count)[0]
