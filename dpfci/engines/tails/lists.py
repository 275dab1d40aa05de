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
from dpfci.engines.tails.decisions import (
    TailWalk,
    make_highest_reached,
    make_tail_at,
    moments,
    normal_quantile,
)
from dpfci.engines.tails.recurrence import PADDING

_ACCURACY = 1e-7


class Tails(NamedTuple):
    mean: NDArray[np.float64]
    probability: NDArray[np.float64]
    """This is the probability of reaching `min_support`."""
    support: NDArray[np.int64]
    """This is the greatest support that is reached with the threshold's probability."""


class _Goal(Record):
    threshold: float
    min_support: int
    normal_quantile: float


class _Workspace(TailWalk):
    """This record serves as both the walk and the node that `decisions` expects."""

    goal: _Goal
    chances: Floats
    count: int
    mean: float
    sums: Floats
    order: int
    slack: float


_as_workspace = _Workspace.viewer()


def tails_of(held: Lists, min_support: int | None, threshold: float | None) -> Tails:
    """Return each list's tails. A field stays 0 if its `min_support` or `threshold` is None."""
    size, longest = len(held.offsets) - 1, np.diff(held.offsets).max(initial=0) + PADDING
    tails, pins = Tails(np.zeros(size), np.zeros(size), np.zeros(size, np.int64)), Pins()
    work = pins.record(
        _Workspace,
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
        order=float_sums.ORDER,
    )
    _fill(held, min_support or 0, work.view(np.int64), tails)
    return tails


@inlined
def _chances_of(work: _Workspace, _: _Workspace) -> Floats:
    return work.chances


_tail_at = make_tail_at(_chances_of)
_highest_reached = make_highest_reached(_tail_at)


@kernel
def _fill(held: Lists, min_support: int, state: Any, tails: Tails) -> None:
    work = _as_workspace(pointer(state))
    for place in range(len(tails.mean)):
        start, count = held.offsets[place], held.offsets[place + 1] - held.offsets[place]
        for entry in range(count):
            work.chances[entry] = (pointer(held.chances) + start)[entry]
        float_sums.clear(work)
        float_sums.add_listed(work, work, work.chances, count, 1.0)
        work.count, work.convolved = count, 0
        work.mean = tails.mean[place] = work.sums[0]
        if 0 < min_support <= count:
            tails.probability[place] = _tail_at(work, work, min_support, _ACCURACY)[0]
        if work.goal.threshold >= 0.0:
            variance, skew = moments(work)
            tails.support[place] = _highest_reached(work, work, variance, skew, count)[0]
