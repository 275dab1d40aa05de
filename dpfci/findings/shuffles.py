"""Random permutations of the records' groups, the same on every machine and in bounded memory."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from dpfci.compiled.hashing import GOLDEN, mix
from dpfci.compiled.jit import kernel

Tile = tuple[int, NDArray[np.uint8]]
"""A tile is a first record, and a row for each record from there: its true group, then its shuffled ones."""

_TILE_CELLS = 1 << 23
_KEPT_CELLS = 1 << 28


class Shuffles:
    def __init__(self, groups: NDArray[np.uint8], permutations: int, seed: int) -> None:
        self._groups, self._seed = groups, seed
        self.sizes, self.width = np.bincount(groups), 1 + permutations
        self._kept = list(self._drawn()) if len(groups) * self.width <= _KEPT_CELLS else None

    def __iter__(self) -> Iterator[Tile]:
        return iter(self._kept or self._drawn())

    def _drawn(self) -> Iterator[Tile]:
        left, height = np.tile(self.sizes, (self.width, 1)), max(_TILE_CELLS // self.width, 1)
        for first in range(0, len(self._groups), height):
            groups = self._groups[first : first + height]
            tile = np.empty((len(groups), self.width), np.uint8)
            tile[:, 0] = groups
            _draw(self._seed, len(self._groups) - first, left, tile)
            yield first, tile


@kernel
def _draw(seed: int, records: int, left: NDArray[np.int64], tile: NDArray[np.uint8]) -> None:
    """Fill a tile. Each record takes one of the places left in a permutation, all equally likely."""
    for row in range(len(tile)):
        stream = mix(mix(seed + GOLDEN) + (records - row) * GOLDEN)
        scale = (records - row) * 2.0**-52
        for permutation in range(1, tile.shape[1]):
            place, group = int((mix(stream + permutation * GOLDEN) & (1 << 52) - 1) * scale), 0
            for other in range(left.shape[1] - 1):
                place -= left[permutation, other]
                group += place >= 0
            left[permutation, group] -= 1
            tile[row, permutation] = group
