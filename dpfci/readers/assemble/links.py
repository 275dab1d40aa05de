"""Scored pairs compete: each record on either side has at most one true link.

With the odds o = p / (1 - p), messages pass between the two sides until they settle. This is belief
propagation for a matching (Williams and Lau 2014), and is exact where the pairs form no cycle.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from dpfci.compiled.jit import kernel
from dpfci.database import arrays
from dpfci.readers.codes import Encoded, paired, shown_id
from dpfci.readers.faults import Fault
from dpfci.readers.parts import Parts
from dpfci.readers.rows import PARTNER, RECORD, WEIGHT, RawRows, plain_type

Floats = NDArray[np.float64]

_MOST_ROUNDS, _SETTLED = 300, 1e-9
_LEAST_DOUBT = 1e-20
"""A probability of 1 falls short by this much, so that two such links of one record can share it."""


class _Side(NamedTuple):
    """Record `i` of a side is in the pairs `pairs[offsets[i]:offsets[i + 1]]`."""

    offsets: NDArray[np.int64]
    pairs: NDArray[np.intp]


def compete(parts: Parts) -> None:
    """Replace each pair's score by its probability given all the others. Only the ids and scores travel."""
    found = parts.ask(_pairs_in)
    left, right, scores = (pa.concat_arrays(own) for own in zip(*found, strict=True))
    ends, chances = [Encoded.of(left), Encoded.of(right)], arrays.to_numpy(scores, np.float64)
    pairs = paired(ends[0].codes, ends[1].codes)
    for row in np.flatnonzero(pairs != np.arange(len(pairs)))[:1]:
        pair = f"{shown_id(left[row])!r} and {shown_id(right[row])!r}"
        raise Fault(None, f"the pair of {pair} comes twice, but `links` needs each pair once")
    sides = [
        _Side(arrays.offsets_of(np.bincount(own.codes)), np.argsort(own.codes, kind="stable")) for own in ends
    ]
    odds = chances / np.maximum(1 - chances, _LEAST_DOUBT)
    allowed, rivals = np.ones((2, len(odds)))
    for _ in range(_MOST_ROUNDS):
        _sum_rivals(sides[0], weights := odds * allowed, rivals)
        chances, before = weights / (weights + rivals), allowed
        _sum_rivals(sides[1], odds / rivals, rivals)
        if (abs((allowed := 1 / rivals) - before) <= _SETTLED * before).all():
            break
    cuts = np.cumsum([len(own[0]) for own in found])[:-1]
    parts.update(_weighted, each=np.split(chances, cuts))


def _pairs_in(rows: RawRows) -> list[pa.Array]:
    return [rows.carried[role].cast(plain_type(rows.carried[role])) for role in (RECORD, PARTNER, WEIGHT)]


def _weighted(rows: RawRows, chances: Floats) -> tuple[RawRows, None]:
    rows.carried[WEIGHT] = arrays.to_arrow(chances)
    return rows, None


@kernel
def _sum_rivals(side: _Side, values: Floats, rivals: Floats) -> None:
    """Give each pair 1 plus the values of its record's other pairs. Subtracting would lose small ones."""
    for record in range(len(side.offsets) - 1):
        pairs, before, after = side.pairs[side.offsets[record] : side.offsets[record + 1]], 1.0, 0.0
        for pair in pairs:
            rivals[pair], before = before, before + values[pair]
        for pair in pairs[::-1]:
            rivals[pair], after = rivals[pair] + after, after + values[pair]
