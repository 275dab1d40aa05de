"""Random permutations of the units' levels, drawn in pieces and the same on every machine.

Each block of the data has a *piece* of the design: its records, and the units that lie wholly within it. The
units that *span* several blocks make one more piece. Where a class lies in several pieces, each is first
dealt its *quota* of each level, as from an urn. It then shuffles that quota among its own units. Together the
two steps make every permutation of the whole class equally likely.

One pass over the data serves a *run* of permutations. A piece takes those in *strips* that suit the caches.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dpfci.compiled.hashing import GOLDEN, mix
from dpfci.compiled.jit import inlined, kernel, routine
from dpfci.compiled.threads import shares
from dpfci.database.arrays import offsets_of
from dpfci.findings.design import LEFT_OUT, Codes, Design

Tile = tuple[int, NDArray[np.uint8]]
"""A tile is a first unit, and a row for each unit from there: its level in each of some permutations."""

_TILE_UNITS = 1 << 13
_KEPT_BYTES = 1 << 28
_SUMS_IN_A_RUN, _SUMS_IN_A_STRIP, _NARROWEST_STRIP = 1 << 14, 1024, 64


class Shuffles(NamedTuple):
    design: Design
    permutations: int
    seed: int


@dataclass
class ShufflePiece:
    design: Design
    """Its own units are numbered from 0. The numbers of all the spanning units follow theirs."""
    spanning: int
    run: slice
    seed: int
    countdown: int
    """This piece and the later ones have so many units. That gives each unit a random stream of its own."""
    dealt: NDArray[np.intp]
    quotas: Codes
    """Each class in `dealt` has here, for each permutation of the run, its number of units of each level."""
    _kept: dict[int, list[Tile]] = field(default_factory=dict)

    def strips(self) -> Iterator[tuple[slice, list[Tile]]]:
        """Yield each strip's place in the run, and its tiles. They are drawn only once."""
        width = self.run.stop - self.run.start
        for strip in shares(width, width + 1, _strip_width(self.design)):
            if strip.start not in self._kept:
                self._kept[strip.start] = list(self._drawn(strip))
            yield strip, self._kept[strip.start]

    def _drawn(self, strip: slice) -> Iterator[Tile]:
        levels, classes, quotas = self.design.levels, self.design.units.strata, self.quotas[:, strip].copy()
        rows, depth = np.full(self.design.units.count, -1), (quotas.shape[2] - 1).bit_length()
        rows[self.dealt] = np.arange(len(self.dealt))
        urns = _Urns(levels, classes, offsets_of(np.bincount(classes)), rows, quotas, depth)
        left = np.empty((quotas.shape[1], 1 << depth), np.int32)
        for first in range(0, len(levels), _TILE_UNITS):
            tile = np.empty((min(_TILE_UNITS, len(levels) - first), len(left)), np.uint8)
            _draw(self.seed, self.countdown, self.run.start + strip.start + 1, first, urns, left, tile)
            yield first, tile


class _Urns(NamedTuple):
    levels: NDArray[np.uint8]
    classes: Codes
    starts: NDArray[np.int64]
    rows: NDArray[np.int64]
    """This gives each class's row of `quotas`, or -1 if it shuffles the levels that its units have."""
    quotas: Codes
    depth: int


class ShufflePlan:
    """This cuts the shuffles into pieces, and the permutations into runs whose tiles fit in memory.

    Short runs let more itemsets share a pass. `long_runs` suit values that are costly to work out again.
    """

    def __init__(self, shuffles: Shuffles, block_records: int, long_runs: bool = False) -> None:
        design, permutations, self._seed = shuffles
        self.design = design
        starts, units = range(0, len(design.unit_of), block_records), len(design.levels)
        self.blocks = [slice(start, start + block_records) for start in starts]
        self.spanning = _in_several((design.unit_of[block] for block in self.blocks), units)
        self._dealt = _in_several((own.units.strata for own in self._designs()), design.units.count)
        ends, kinds = offsets_of(np.bincount(design.units.strata)), len(design.scores) or design.sides
        counts = [np.bincount(design.levels[ends[own] : ends[own + 1]], None, kinds) for own in self._dealt]
        self._counts = np.array(counts, np.int32).reshape(-1, 1, kinds)
        self.most_units = min(block_records + len(self.spanning), units)
        fitting = max(_KEPT_BYTES // (self.most_units + 4 * self._counts.nbytes), 1)
        longest = _SUMS_IN_A_RUN // (design.sides - 1) if long_runs else _strip_width(design)
        self.runs = shares(permutations, permutations, min(longest, fitting))
        self._most_kept = _KEPT_BYTES // (units + len(starts) * self._counts.nbytes)
        self._kept: dict[int, list[ShufflePiece]] = {}

    def pieces(self, run: slice) -> Iterator[ShufflePiece]:
        """Yield the piece of the spanning units, and then that of each block. Small ones are kept."""
        if run.stop not in self._kept and 0 < run.stop <= self._most_kept:
            self._kept[run.stop] = list(self._dealing(run))
        return iter(self._kept.get(run.stop) or self._dealing(run))

    def _dealing(self, run: slice) -> Iterator[ShufflePiece]:
        left, countdown = self._counts.repeat(run.stop - run.start, axis=1), len(self.design.levels)
        for design in self._designs():
            sizes = np.bincount(design.units.strata, minlength=design.units.count)[self._dealt]
            rows = np.flatnonzero(sizes)
            quotas = np.zeros((len(rows), *left.shape[1:]), np.int32)
            _deal(self._seed, countdown, run.start, rows, sizes, left, quotas)
            yield ShufflePiece(
                design, len(self.spanning), run, self._seed, countdown, self._dealt[rows], quotas
            )
            countdown -= len(design.levels)

    def _designs(self) -> Iterator[Design]:
        design, spanning = self.design, self.spanning
        yield design.part(slice(0), spanning, design.unit_of[:0])
        numbers = np.full(len(design.levels) + 1, LEFT_OUT, np.int32)  # The last serves LEFT_OUT itself.
        for block in self.blocks:
            units = np.sort(design.unit_of[block])
            units = units[(np.diff(units, prepend=LEFT_OUT) > 0) & ~np.isin(units, spanning)]
            numbers[np.append(units, spanning)] = np.arange(len(units) + len(spanning))
            yield design.part(block, units, numbers[design.unit_of[block]])


def _strip_width(design: Design) -> int:
    return max(_SUMS_IN_A_STRIP // (design.sides - 1), _NARROWEST_STRIP)


def _in_several(lists: Iterable[Codes], count: int) -> NDArray[np.intp]:
    """Return those of `count` codes that stand in more than one of the lists, without LEFT_OUT."""
    seen = np.zeros(count + 1, np.int32)
    for codes in lists:
        seen[codes] += 1
    return np.flatnonzero(seen[:-1] > 1)


@kernel
def _deal(
    seed: int,
    countdown: int,
    first_permutation: int,
    rows: NDArray[np.intp],
    sizes: NDArray[np.int64],
    left: Codes,
    quotas: Codes,
) -> None:
    """Move a piece's quotas out of some `rows` of the levels that are `left`, `sizes` units from each."""
    for place, row in enumerate(rows):
        stream = mix(mix(seed + GOLDEN) - (countdown - place) * GOLDEN) + first_permutation * GOLDEN
        for permutation in range(left.shape[1]):
            urn, key, wanted, total = (
                left[row, permutation],
                mix(stream + permutation * GOLDEN),
                sizes[row],
                0,
            )
            for count in urn:
                total += count
            for level in range(len(urn)):
                taken = _hypergeometric(mix(key + level * GOLDEN), int(urn[level]), total, wanted)
                quotas[place, permutation, level], total, wanted = taken, total - urn[level], wanted - taken
                urn[level] -= taken


@routine
def _hypergeometric(stream: int, good: int, total: int, taken: int) -> int:
    """Draw how many of `taken` balls from an urn are good, by the ratio of uniforms (Stadlober 1990)."""
    least, most = max(taken + good - total, 0), min(taken, good)
    if least == most:
        return least
    mean, mode = taken * good / total, (taken + 1) * (good + 1) // (total + 2)
    variance = mean * (total - good) / total * (total - taken) / (total - 1)
    # These are 2√(2/e) and 3 - 2√(3/e), which make the rectangle just wide enough for every urn.
    width = 1.7155277699214135 * math.sqrt(variance + 0.5) + 0.8989161620588988
    while True:
        height, across = 1.0 - _fraction(stream), _fraction(stream + GOLDEN) - 0.5
        point, stream = mean + 0.5 + width * across / height, stream + GOLDEN + GOLDEN
        if least <= point < most + 1:
            count, at, chance = int(point), mode, 1.0  # The chance is relative to that of the mode.
            while at != count and chance >= height * height:
                low = at if at < count else at - 1
                rise = (good - low) * (taken - low) / ((low + 1) * (total - good - taken + low + 1))
                chance, at = (chance * rise, at + 1) if at < count else (chance / rise, at - 1)
            if chance >= height * height:
                return count


@inlined
def _fraction(key: int) -> float:
    return (mix(key) & (1 << 52) - 1) * 2.0**-52


@kernel
def _draw(
    seed: int,
    countdown: int,
    first_permutation: int,
    first_unit: int,
    urns: _Urns,
    left: Codes,
    tile: NDArray[np.uint8],
) -> None:
    """Fill a tile. Each unit takes one of the places that are left in its class, all equally likely.

    The levels are the leaves of a binary tree, and `left` counts the places below each node's first child.
    """
    levels, classes, starts, rows, quotas, depth = urns
    leaves = 1 << depth
    for row in range(len(tile)):
        unit = first_unit + row
        end, dealt = starts[classes[unit] + 1], rows[classes[unit]]
        if unit == starts[classes[unit]]:
            for node in range(leaves):
                left[0, node] = 0
            for other in range(unit, end if dealt < 0 else unit):
                _add_places(left[0], depth, levels[other], 1)
            for permutation in range(1, len(left)):
                for node in range(leaves):
                    left[permutation, node] = left[0, node]
            for permutation in range(0 if dealt < 0 else len(left)):
                for level in range(quotas.shape[2]):
                    _add_places(left[permutation], depth, level, quotas[dealt, permutation, level])
        stream = mix(mix(seed + GOLDEN) + (countdown - unit) * GOLDEN) + first_permutation * GOLDEN
        scale = (end - unit) * 2.0**-52
        for permutation in range(len(left)):
            place, node = int((mix(stream + permutation * GOLDEN) & (1 << 52) - 1) * scale), 1
            for _ in range(depth):
                below = left[permutation, np.uint64(node)]
                second = int(place >= below)
                left[permutation, np.uint64(node)] = below + second - 1
                place, node = place - below * second, 2 * node + second
            tile[row, permutation] = node - leaves


@inlined
def _add_places(tree: Codes, depth: int, level: int, count: int) -> None:
    for up in range(depth):
        node = ((1 << depth) + level) >> up
        tree[node >> 1] += count * (1 - (node & 1))
