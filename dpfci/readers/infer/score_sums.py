"""The sums of some labels' probabilities in each row tell whether the labels may be rivals."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dpfci.compiled.jit import inlined, kernel
from dpfci.database import arrays
from dpfci.database.lists import Lists
from dpfci.database.rivalry import FLOAT32, HALF_PRECISION, fit_to_one
from dpfci.readers.rows import RawRows

BY_CHANCE = 1e-4
"""Independent data may look like rivals this seldom."""

_MOST_ROUNDING, _HALF_UNIT = 0.05, 0.005
_RARE, _AT_EACH_END = 5, 40
_SHUFFLED = 2000
"""Few rows are shuffled several times, to give about so many."""
_OVERLAP = 3
"""The runs that are looked at hold an entry at most so many times, on average."""
_ROWS, _MEETINGS, _OVER, _TOTAL = range(4)


class Scores:
    """Row `rows[owners[i]]` gives the value `values[i]` to label number `labels[i]`, of `width`."""

    def __init__(
        self, rows: NDArray[Any], labels: NDArray[Any], values: NDArray[np.float64], width: int
    ) -> None:
        self.labels, self.values, self.width = labels, values, width
        if len(rows) and 8 * len(rows) > rows.max():
            held = np.bincount(rows) > 0
            self.rows, self.owners = np.flatnonzero(held), (np.cumsum(held) - 1)[rows]
        else:
            self.rows, self.owners = np.unique(rows, return_inverse=True)
        self.sums, self.sizes = np.bincount(self.owners, values), np.bincount(self.owners)
        self.meetings = int(np.count_nonzero(self.sizes > 1))
        """So many rows have two of the labels. Only those say anything."""

    @classmethod
    def of(cls, holders: Lists, codes: NDArray[np.intp]) -> Scores:
        entries, offsets = arrays.entries_of(holders.offsets, codes)
        labels = np.repeat(np.arange(len(codes)), np.diff(offsets))
        return cls(holders.numbers[entries], labels, holders.chances[entries], len(codes))

    @classmethod
    def in_rows(cls, rows: RawRows, codes: NDArray[np.intp], labels: int) -> Scores:
        numbers = np.full(labels, -1, np.int32)
        numbers[codes] = np.arange(len(codes))
        own = numbers[rows.items]
        held = slice(None) if len(codes) == labels else own >= 0
        values = np.ones(len(own)) if rows.chances is None else rows.chances
        return cls(
            np.arange(len(rows)).repeat(np.diff(rows.offsets))[held], own[held], values[held], len(codes)
        )

    @functools.cached_property
    def within_one(self) -> bool:
        """Tell whether no sum passes 1 by more than rounding."""
        if self.sums.max(initial=0) > 1 + 2 * _MOST_ROUNDING:
            return False
        over = self.sums > 1 + FLOAT32 * np.minimum(self.sizes, 1000)
        entries = np.flatnonzero(over[self.owners])
        values = self.values[entries[np.argsort(self.owners[entries], kind="stable")]]
        offsets = arrays.offsets_of(self.sizes[over])
        one_group = np.zeros(len(values), np.int32)
        return not len(values) or not fit_to_one(offsets, one_group, values, scale=False)

    @functools.cached_property
    def rounding(self) -> float:
        """Return how far a sum may be off. Values that were rounded to 0 count too."""
        some = self.values[:: len(self.values) // 1000 + 1]
        units = (0.5 / 10**digits for digits in (2, 3, 4) if (abs(some - some.round(digits)) < 1e-7).all())
        return min(self.width * next(units, 0), _MOST_ROUNDING) + HALF_PRECISION

    def misses(self, total: int, rounding: float | None = None) -> NDArray[np.intp]:
        """Return the places in `rows` of those whose sum is not `total`."""
        return np.flatnonzero(abs(self.sums - total) > (rounding or self.rounding))

    def matrix(self, labels: NDArray[np.intp]) -> NDArray[np.float64]:
        """Return the values of some of the labels, with a column for each."""
        columns = np.full(self.width, len(labels))
        columns[labels] = np.arange(len(labels))
        dense = np.zeros((len(self.sums), len(labels) + 1))
        dense[self.owners, columns[self.labels]] = self.values
        return dense[:, :-1]

    def summing_to_one(self) -> NDArray[np.bool_]:
        """Tell which labels are left when least squares takes out those that make the sums pass 1.

        Of many labels, only those at the two ends may go. One too small to matter stays.
        """
        places = np.arange(self.width)
        tried = np.union1d(places[:_AT_EACH_END], places[-_AT_EACH_END:])
        values, excess, penalty = self.matrix(tried), self.sums - 1, 1e-15
        for _ in range(2):
            shares = np.linalg.lstsq(values.T @ values + penalty * np.eye(len(tried)), values.T @ excess)[0]
            penalty += 25 * np.mean((excess - values @ shares) ** 2)
        return ~np.isin(places, tried[shares > 0.5])

    def untangled(self, count: int) -> list[NDArray[np.bool_]]:
        """Find the groups of several softmaxes. A constant sum is a null vector of the covariance."""
        covariance = np.cov(self.matrix(np.arange(self.width)), rowvar=False)
        vectors = np.linalg.eigh(covariance).eigenvectors[:, :count]
        vectors /= np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-300)
        left, groups = np.ones(self.width, bool), []
        while left.any():
            groups.append(left & (vectors @ vectors[left.argmax()] > 0.7))
            groups[-1][left.argmax()] = True
            left &= ~groups[-1]
        return groups

    @functools.cached_property
    def variety(self) -> int:
        """Return the number of different ways in which labels meet, up to a few hundred."""
        squares = np.bincount(self.owners, self.values**2)[self.sizes > 1]
        return len(np.unique(squares[:: len(squares) // 200 + 1].round(12)))

    def kept_within_one(self, tries: int) -> bool:
        """Tell whether sums stay within 1 beyond chance, if so many sets of labels could have been picked.

        Under independence, each label's values could as well be in any other of its rows. Labels too rare for
        that to mix anything share their values.
        """
        if self.meetings < _RARE or self.values.max() * self.sizes.max() <= 1 or not self.within_one:
            return False
        pools = np.where(np.bincount(self.labels)[self.labels] < _RARE, -1, self.labels)
        owners = self.owners[np.argsort(pools, kind="stable")]
        random, rounds = np.random.default_rng(0), min(_SHUFFLED // self.meetings + 1, 20)
        limit, over = max(self.sums.max(), 1) + self.rounding, 0
        for _ in range(rounds):
            values = self.values[np.argsort(pools + random.random(len(pools)))]
            over += int(np.count_nonzero(np.bincount(owners, values) > limit))
        share = over / (rounds * self.meetings + 1)
        return self.meetings * math.log1p(-share) < math.log(BY_CHANCE / tries)


def runs_within_one(
    holders: Lists, order: NDArray[np.intp], rows: int, slips: float, least: float
) -> list[NDArray[np.intp]]:
    """Return the longest runs in `order` with a `least` mean sum, that pass 1 in only `slips` of the rows.

    Sparse labels give many runs that overlap. Those whose mean sums are furthest from 1 are then left out.
    """
    starts, means = np.full(len(order) + 1, -1), np.zeros(len(order) + 1)
    _slide(holders, order, slips, np.zeros((rows, 2)), np.zeros(4), starts, means)
    ends = np.flatnonzero((starts >= 0) & (means >= least))
    before = arrays.offsets_of(np.diff(holders.offsets)[order])
    ends = ends[np.argsort(abs(means[ends] - 1), kind="stable")]
    ends = ends[np.cumsum(before[ends] - before[starts[ends]]) <= _OVERLAP * before[-1]]
    return [order[starts[end] : end] for end in np.sort(ends)]


@inlined
def _count(total: float, size: float, sign: int, tally: NDArray[np.float64]) -> None:
    tally[_ROWS] += sign * (size > 0)
    tally[_MEETINGS] += sign * (size > 1)
    tally[_OVER] += sign * (total > 1 + _MOST_ROUNDING + 1e-9 or total > 1 + size * _HALF_UNIT + 1e-9)
    tally[_TOTAL] += sign * total


@inlined
def _shift(
    holders: Lists, code: int, sign: int, rows: NDArray[np.float64], tally: NDArray[np.float64]
) -> None:
    """Add a label to the run, or take it out. `rows` has each row's sum and its number of terms."""
    for entry in range(holders.offsets[code], holders.offsets[code + 1]):
        row = holders.numbers[entry]
        _count(rows[row, 0], rows[row, 1], -1, tally)
        rows[row, 0] += sign * holders.chances[entry]
        rows[row, 1] += sign
        _count(rows[row, 0], rows[row, 1], 1, tally)


@kernel
def _slide(
    holders: Lists,
    order: NDArray[np.intp],
    slips: float,
    rows: NDArray[np.float64],
    tally: NDArray[np.float64],
    starts: NDArray[np.int64],
    means: NDArray[np.float64],
) -> None:
    """For each end of such a run, write its start and its mean sum."""
    start = 0
    for end in range(len(order) + 1):
        meet = tally[_MEETINGS] > 0.05 * tally[_ROWS]
        means[end] = tally[_TOTAL] / max(tally[_ROWS], 1)
        if end < len(order):
            _shift(holders, order[end], 1, rows, tally)
        if meet and (end == len(order) or tally[_OVER] > slips * tally[_ROWS]):
            starts[end] = start
        while tally[_OVER] > slips * tally[_ROWS]:
            _shift(holders, order[start], -1, rows, tally)
            start += 1
