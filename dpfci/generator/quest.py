"""The IBM Quest model of shopping baskets (Agrawal and Srikant 1994): rows made of overlapping patterns."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dpfci.compiled.hashing import GOLDEN, mix
from dpfci.compiled.jit import inlined, kernel
from dpfci.database import arrays
from dpfci.database.limits import check_size
from dpfci.errors import InputError

_PATTERNS = 2000
_CORRELATION = 0.5
"""The mean share of a pattern's items that come from the pattern before it."""
_CORRUPTION_MEAN, _CORRUPTION_VARIANCE = 0.5, 0.1
_LONGEST = 10_000
_CHUNK = 1 << 20
"""The number of items in the rows that are made at a time."""
_MOST_IDLE_PATTERNS = 200
"""A row ends early after this many patterns that add nothing to it."""
_CORRECTION_ROWS = 16
"""Whole patterns miss a row's length. About this many later rows make up for it, to keep the mean."""


class Shape(NamedTuple):
    row_length: float
    pattern_length: float
    rows: int
    items: int

    @classmethod
    def named(cls, name: str) -> Shape:
        length, count = r"([0-9]{1,9}(?:\.[0-9]+)?)", r"([0-9]{1,12}(?:\.[0-9]+)?[KM]?)"
        match = re.fullmatch(rf"T{length}\.?I{length}\.?D{count}(?:\.?[PN]{count})?", str(name).upper())
        if not match:
            raise InputError(
                f"{name!r} is not a name like T20I10D30KP40: T is the mean row length, I the mean pattern "
                "length, D the number of rows and P the number of items (1000 if left out)"
            )
        rows, items = (
            round(float(text.replace("K", "e3").replace("M", "e6"))) for text in (match[3], match[4] or "1K")
        )
        shape = cls(float(match[1]), float(match[2]), rows, items)
        if min(shape) < 1 or max(shape[:2]) > min(items, _LONGEST):
            raise InputError(
                f"{name}: every number must be at least 1, "
                f"and T and I at most the number of items and {_LONGEST:,}"
            )
        check_size(rows, "transactions")
        check_size(items, "distinct items")
        check_size(round(rows * shape.row_length), "items in all transactions")
        return shape


class _Patterns(NamedTuple):
    offsets: NDArray[np.int64]
    items: NDArray[np.int32]
    cumulative_weights: NDArray[np.float64]
    guide: NDArray[np.int64]
    """`guide[i]` is the first pattern whose cumulative weight is above `i / len(guide)`."""
    corruption: NDArray[np.float64]


class RowMaker:
    """A generator of rows of codes. Code `c` stands for the item `numbers[c]`, and `numbers` ascends."""

    def __init__(self, shape: Shape, random: np.random.Generator) -> None:
        self._shape, self._random = shape, random
        patterns = [np.empty(0, np.int64)]
        for length in self._lengths(shape.pattern_length, _PATTERNS, shape.items):
            share = min(random.exponential(_CORRELATION), 1)
            shared = random.permutation(patterns[-1])[: round(share * length)]
            drawn = random.choice(shape.items, length, replace=False)
            patterns.append(np.concatenate([shared, drawn[~np.isin(drawn, shared)]])[:length])
        self.numbers, codes = np.unique(np.concatenate(patterns) + 1, return_inverse=True)
        if len(self.numbers) < shape.row_length:
            raise InputError(f"the patterns hold only {len(self.numbers):,} items: lower T, or raise I or P")
        weights = np.cumsum(random.exponential(size=_PATTERNS))
        weights /= weights[-1]
        self._patterns = _Patterns(
            offsets=np.cumsum([len(pattern) for pattern in patterns]),
            items=codes.astype(np.int32),
            cumulative_weights=weights,
            guide=np.searchsorted(weights, np.arange(_PATTERNS) / _PATTERNS, "right"),
            corruption=random.normal(_CORRUPTION_MEAN, _CORRUPTION_VARIANCE**0.5, _PATTERNS),
        )

    def _lengths(self, mean: float, count: int, most: int) -> NDArray[np.int64]:
        return np.minimum(1 + self._random.poisson(mean - 1, count), most)

    def chunks(self) -> Iterator[tuple[NDArray[np.int64], NDArray[np.int32]]]:
        """Yield the offsets and the ascending codes of some rows at a time."""
        step = int(_CHUNK / self._shape.row_length)
        for first in range(0, self._shape.rows, step):
            wanted = self._lengths(
                self._shape.row_length, min(step, self._shape.rows - first), len(self.numbers)
            )
            offsets = arrays.offsets_of(wanted)
            entries = np.empty(
                offsets[-1] + len(wanted) + (_CORRECTION_ROWS + 1) * len(self.numbers), np.int64
            )
            state = self._random.integers(2**63, size=1, dtype=np.uint64).view(np.int64)
            _fill_rows(self._patterns, wanted, state, np.full(len(self.numbers), -1), offsets, entries)
            yield offsets, np.sort(entries[: offsets[-1]]).astype(np.int32)


@inlined
def _uniform(state: NDArray[np.int64]) -> float:
    """Draw a number in [0, 1) by SplitMix64."""
    state[0] += GOLDEN
    return (mix(state[0]) >> 11 & (1 << 53) - 1) * 2.0**-53


@inlined
def _draw_pattern(patterns: _Patterns, state: NDArray[np.int64]) -> tuple[int, int]:
    """Pick a pattern by weight, drop an item for each draw below its corruption, and return its range."""
    draw = _uniform(state)
    pattern = patterns.guide[int(draw * len(patterns.guide))]
    while patterns.cumulative_weights[pattern] <= draw:
        pattern += 1
    start, stop = patterns.offsets[pattern], patterns.offsets[pattern + 1]
    while stop > start + 1 and _uniform(state) < patterns.corruption[pattern]:
        dropped = start + int(_uniform(state) * (stop - start))
        stop -= 1
        patterns.items[dropped], patterns.items[stop] = patterns.items[stop], patterns.items[dropped]
    return start, stop


@kernel
def _fill_rows(
    patterns: _Patterns,
    wanted: NDArray[np.int64],
    state: NDArray[np.int64],
    last_rows: NDArray[np.int64],
    offsets: NDArray[np.int64],
    entries: NDArray[np.int64],
) -> None:
    """Write `row << 32 | code` for each item of each row.

    A pattern that does not fit goes in all the same in half the cases, and else opens the next row.
    """
    filled = shortfall = 0
    start, stop = _draw_pattern(patterns, state)
    for row in range(len(wanted)):
        first, idle = filled, 0
        length = wanted[row] + shortfall // _CORRECTION_ROWS
        goal = first + (length if length > 1 else 1)
        while filled < goal and idle < _MOST_IDLE_PATTERNS:
            new = 0
            for position in range(start, stop):
                new += last_rows[patterns.items[position]] != row
            fits = filled + new <= goal or (length > 0 and _uniform(state) < 0.5)
            if not fits and filled > first:
                break
            for position in range(start, stop):
                item = patterns.items[position]
                if last_rows[item] != row and (fits or filled < goal):
                    last_rows[item] = row
                    entries[filled] = row << 32 | item
                    filled += 1
            idle += new == 0
            start, stop = _draw_pattern(patterns, state)
        shortfall += wanted[row] - (filled - first)
        offsets[row + 1] = filled
