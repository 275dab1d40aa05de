"""A `Design` says what a contrast compares, and what it may shuffle.

A *unit* is shuffled as a whole: a record, or a block of records. Units change places only within their
*class*, which is their stratum. A block whose group varies cannot move as a whole, so it becomes a stratum of
its own, and its units are its records of each group; or for an outcome, those above its mean and the rest.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

LEFT_OUT = -1
SCORE_BITS = 12
"""An outcome's scores are whole numbers that take so many bits, with their sign."""
_LEVELS = 256

Codes = NDArray[np.int32]


class Cells(NamedTuple):
    """Each record or unit lies in a stratum, and adds its weight to a *line*: its group, or the outcome."""

    strata: Codes
    lines: Codes
    weights: NDArray[np.float64]
    count: int  # type: ignore[assignment]
    """This is the number of strata in the whole data."""

    def take(self, chosen: slice | NDArray[np.integer]) -> Cells:
        return Cells(self.strata[chosen], self.lines[chosen], self.weights[chosen], self.count)


class Design(NamedTuple):
    records: Cells
    """A record that is not compared has the stratum LEFT_OUT."""
    units: Cells
    """Their strata are the classes, and ascend. An outcome's weights are its scores here."""
    unit_of: Codes
    levels: NDArray[np.uint8]
    """These are what is shuffled. Each unit has its group here, or the number of its score."""
    scores: NDArray[np.float64]
    """An outcome has each level's score here. It is empty for groups."""
    has_blocks: bool
    varied_blocks: int
    sides: int
    """An itemset can stand out in so many ways: in each group, or by a high or a low outcome."""

    @property
    def lines(self) -> int:
        return 1 if len(self.scores) else self.sides

    def part(self, records: slice, units: NDArray[np.integer], unit_of: Codes) -> Design:
        """Return the design of some records and some ascending units, which `unit_of` numbers anew."""
        cells = self.records.take(records), self.units.take(units)
        return self._replace(records=cells[0], units=cells[1], unit_of=unit_of, levels=self.levels[units])

    @classmethod
    def of(cls, values: NDArray[Any], strata: Codes, blocks: Codes | None) -> Design:
        """`values` are the codes of groups, or an outcome's floats. `strata` has LEFT_OUT where it must."""
        is_outcome, kept = values.dtype.kind == "f", np.flatnonzero(strata != LEFT_OUT)
        own, within, varies = values[kept], _numbered(strata[kept]), np.zeros(0, bool)
        units = np.arange(len(kept), dtype=np.int32)
        if blocks is not None:
            units = _numbered(blocks[kept])
            varies = np.bincount(units, own != own[_firsts(units)][units]) > 0
            within = _numbered(within, (units + 1) * varies[units])
            side = own > _means(within, own)[within] if is_outcome else own
            units = _numbered(units, (_numbered(within, side) + 1) * varies[units])
        classes = np.full(units.max() + 1, within.max(), np.int32)
        np.minimum.at(classes, units, within)
        classes = _numbered(classes)
        order = np.argsort(classes, kind="stable")
        units, classes = np.argsort(order).astype(np.int32)[units], classes[order]

        def by_record(some: NDArray[Any], other: int) -> NDArray[Any]:
            every = np.full(len(values), other, some.dtype)
            every[kept] = some
            return every

        if is_outcome:
            levels, scores = _scored(_means(units, own), classes)
            of_records = np.zeros(len(values), np.int32), by_record(own, 0)
            of_units, sides = (np.zeros(len(levels), np.int32), scores[levels]), 2
        else:
            levels, scores = own[_firsts(units)].astype(np.uint8), np.empty(0)
            of_records = by_record(own, 0), np.ones(len(values))
            of_units, sides = (levels.astype(np.int32), np.ones(len(levels))), int(levels.max()) + 1
        records = Cells(by_record(within, LEFT_OUT), *of_records, int(within.max()) + 1)
        cells, unit_of = Cells(classes, *of_units, int(classes[-1]) + 1), by_record(units, LEFT_OUT)
        return cls(records, cells, unit_of, levels, scores, blocks is not None, int(varies.sum()), sides)


def _numbered(first: NDArray[Any], second: NDArray[Any] | None = None) -> Codes:
    """Number the different values, or pairs of values, from 0 up in ascending order."""
    keys = first if second is None else first.astype(np.int64) << 32 | second
    return np.unique(keys, return_inverse=True)[1].astype(np.int32)


def _firsts(codes: Codes) -> NDArray[np.intp]:
    return np.unique(codes, return_index=True)[1]


def _means(codes: Codes, values: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return each code's mean. That of equal values is exactly that value."""
    first = values[_firsts(codes)]
    return first + np.bincount(codes, values - first[codes]) / np.bincount(codes)


def _scored(outcome: NDArray[np.float64], classes: Codes) -> tuple[NDArray[np.uint8], NDArray[np.float64]]:
    """Return each unit's level, and the levels' scores. With too many values, neighbours share their mean."""
    centred = outcome - _means(classes, outcome)[classes]
    edges = np.unique(centred)
    if len(edges) > _LEVELS:
        edges = np.sort(centred)[np.arange(_LEVELS) * len(centred) // _LEVELS]
    levels = _numbered(np.searchsorted(edges, centred, "right"))
    means = _means(levels, centred)
    return levels.astype(np.uint8), np.rint(means / (abs(means).max() or 1) * 2.0 ** (SCORE_BITS - 1))
