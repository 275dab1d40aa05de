"""Random permutations of the units' levels, the same on every machine and in bounded memory."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from dpfci.compiled.hashing import GOLDEN, mix
from dpfci.compiled.jit import kernel
from dpfci.compiled.threads import shares
from dpfci.database.arrays import offsets_of
from dpfci.findings.design import Design

Tile = tuple[int, NDArray[np.uint8]]
"""A tile is a first unit, and a row for each unit from there: its level in each of some permutations."""

_TILE_UNITS = 1 << 13
_KEPT_CELLS = 1 << 28
_SUMS_IN_A_RUN, _SHORTEST_RUN = 1024, 64


class Shuffles:
    """The permutations are taken in *runs*, so that the work on one does not depend on how many there are."""

    def __init__(self, design: Design, permutations: int, seed: int) -> None:
        self.design, self.permutations, self._seed = design, permutations, seed
        self.runs = shares(
            permutations, permutations, max(_SUMS_IN_A_RUN // (design.sides - 1), _SHORTEST_RUN)
        )
        self._starts = offsets_of(np.bincount(design.units.strata))
        self._kept: dict[int, list[Tile]] = {}

    def tiles(self, run: slice) -> Iterable[Tile]:
        if run.start not in self._kept and len(self.design.levels) * run.stop <= _KEPT_CELLS:
            self._kept[run.start] = list(self._drawn(run))
        return self._kept.get(run.start) or self._drawn(run)

    def _drawn(self, run: slice) -> Iterator[Tile]:
        levels, classes, width = self.design.levels, self.design.units.strata, run.stop - run.start
        depth = int(levels.max()).bit_length()
        left = np.empty((width, 1 << depth), np.int32)
        for first in range(0, len(levels), _TILE_UNITS):
            tile = np.empty((min(_TILE_UNITS, len(levels) - first), width), np.uint8)
            _draw(self._seed, run.start + 1, first, levels, classes, self._starts, depth, left, tile)
            yield first, tile


@kernel
def _draw(
    seed: int,
    first_permutation: int,
    first_unit: int,
    levels: NDArray[np.uint8],
    classes: NDArray[np.int32],
    starts: NDArray[np.int64],
    depth: int,
    left: NDArray[np.int32],
    tile: NDArray[np.uint8],
) -> None:
    """Fill a tile. Each unit takes one of the places that are left in its class, all equally likely.

    The levels are the leaves of a binary tree, and `left` counts the places below each node's first child.
    """
    leaves = 1 << depth
    for row in range(len(tile)):
        unit = first_unit + row
        end = starts[classes[unit] + 1]
        if unit == starts[classes[unit]]:
            for node in range(leaves):
                left[0, node] = 0
            for other in range(unit, end):
                for up in range(depth):
                    node = (leaves + levels[other]) >> up
                    left[0, node >> 1] += 1 - (node & 1)
            for permutation in range(1, len(left)):
                for node in range(leaves):
                    left[permutation, node] = left[0, node]
        stream = mix(mix(seed + GOLDEN) + (len(levels) - unit) * GOLDEN) + first_permutation * GOLDEN
        scale = (end - unit) * 2.0**-52
        for permutation in range(len(left)):
            place, node = int((mix(stream + permutation * GOLDEN) & (1 << 52) - 1) * scale), 1
            for _ in range(depth):
                below = left[permutation, np.uint64(node)]
                second = int(place >= below)
                left[permutation, np.uint64(node)] = below + second - 1
                place, node = place - below * second, 2 * node + second
            tile[row, permutation] = node - leaves
