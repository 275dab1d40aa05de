"""Numbers for distinct itemsets, so that the data is asked once for the expected support of each.

An itemset's key is the exclusive or of its items' two random words, so that of a neighbour, with one item
more or fewer, takes one step. Among a billion itemsets, two share their 128 bits with probability 1e-21.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dpfci.compiled.hashing import GOLDEN, mix
from dpfci.compiled.jit import inlined, kernel
from dpfci.findings.itemsets import MISSING, Itemsets, runs
from dpfci.findings.passes import Passes
from dpfci.results.headroom import MemoryGuard

Numbers = NDArray[np.int32]
EMPTY = 0
"""The empty itemset has this number."""
_BYTES_AT_ONCE = 1 << 24


class _HashIndex(NamedTuple):
    table: NDArray[np.int32]
    """A bucket holds 0, or 1 + an itemset's number. Collisions go to the next free bucket."""
    keys: NDArray[np.int64]
    offsets: NDArray[np.int64]
    items: NDArray[np.int32]


class Catalog:
    def __init__(self, passes: Passes, advice: str) -> None:
        self._measure, self._knowledge, self._growth = passes.supports, passes.knowledge, MemoryGuard(advice)
        self.sample, self.items = passes.sample, passes.items
        self._index = _HashIndex(
            np.array([1 + EMPTY, 0], np.int32),
            np.zeros((1, 2), np.int64),
            np.zeros(2, np.int64),
            np.empty(0, np.int32),
        )
        self._size, self._supports = 1, np.empty(0)

    @property
    def entries(self) -> int:
        return int(self._index.offsets[self._size])

    def add(self, itemsets: Itemsets) -> Numbers:
        """Add itemsets whose codes ascend, and return their numbers."""
        numbers = self._reserve(itemsets.size, len(itemsets.items))
        self._size = _add(self._index, self._size, itemsets, numbers)
        return numbers

    def add_known(self, itemsets: Itemsets, supports: NDArray[np.float64]) -> Numbers:
        """Do `add` for itemsets whose supports are known, so that the data is not asked for them."""
        known = self.supports(np.arange(self._size, dtype=np.int32))
        numbers = self.add(itemsets)
        self._supports = _longer(known, self._size)
        self._supports[numbers] = supports
        return numbers

    def find(self, itemsets: Itemsets) -> Numbers:
        """Return the itemsets' numbers, with -1 for one that has no number yet."""
        numbers = np.empty(itemsets.size, np.int32)
        _find(self._index, itemsets, numbers)
        return numbers

    def toggled(self, numbers: Numbers, items: NDArray[np.int32]) -> Numbers:
        """Return the number of each itemset with its item added, or removed if it has that item."""
        found = self._reserve(len(numbers), int(self.lengths(numbers).sum()) + len(numbers))
        self._size = _toggle(self._index, self._size, numbers, items, found)
        return found

    def union(self, first: Numbers, second: Numbers) -> Numbers:
        return self.add(self.itemsets(first).union(self.itemsets(second)))

    def within(self, part: Numbers, whole: Numbers) -> Numbers:
        """Return itemsets whose supports are those of `part` among the records that know `whole`."""
        if self._knowledge is None:
            return part
        # A knowledge item stands for itself, and an item that is held is known.
        known = np.append(self._knowledge, np.arange(len(self._knowledge), self._knowledge.max() + 1))
        held, all_ = self.itemsets(part), self.itemsets(whole)
        stays = np.isin(all_.owners << 32 | all_.items, held.owners << 32 | held.items)
        return self.add(held.union(all_.recoded(np.where(stays, MISSING, known[all_.items]))))

    def lengths(self, numbers: Numbers) -> NDArray[np.int64]:
        return self._index.offsets[1:].take(numbers) - self._index.offsets.take(numbers)

    def item(self, numbers: Numbers, places: NDArray[np.int64] | int) -> NDArray[np.int32]:
        """Return each itemset's item at the given place."""
        return self._index.items.take(self._index.offsets.take(numbers) + places)

    def itemsets(self, numbers: Numbers) -> Itemsets:
        return Itemsets(self._index.offsets, self._index.items).take(numbers)

    def supports(self, numbers: Numbers) -> NDArray[np.float64]:
        """Return the expected supports. One pass over the data measures all itemsets that are new."""
        if len(self._supports) < self._size:
            new = Itemsets(self._index.offsets, self._index.items).between(len(self._supports), self._size)
            self._supports = np.concatenate([self._supports, self._measure(new)])
            self._growth.add(40 * new.size + new.items.nbytes, f"{self._size:,} itemsets have to be compared")
        return self._supports.take(numbers)

    def checked_counts(self, numbers: Numbers) -> NDArray[np.float64]:
        """Return how many of the checked records truly hold each itemset. They know every item."""
        truth, (distinct, places) = self.sample.words < 0, np.unique(numbers, return_inverse=True)
        bits = np.packbits(np.vstack([truth, np.ones_like(truth[:1])]), axis=1)
        counts = np.empty(len(distinct))
        for run in runs(np.full(len(distinct), bits.shape[1]), _BYTES_AT_ONCE):
            own, lengths = distinct[run], self.lengths(distinct[run])
            holders = np.tile(bits[-1], (len(own), 1))
            for place in range(lengths.max()):
                rows = np.flatnonzero(lengths > place)
                holders[rows] &= bits[np.minimum(self.item(own[rows], place), len(truth))]
            counts[run] = np.bitwise_count(holders).sum(axis=1)
        return counts[places]

    def _reserve(self, itemsets: int, entries: int) -> Numbers:
        """Make space for more itemsets, and return an empty array for their numbers."""
        table, keys, offsets, items = self._index
        size, wanted = self._size, self._size + itemsets
        if wanted >= len(keys):
            keys, offsets = _longer(keys[:size], 2 * wanted), _longer(offsets[: size + 1], 2 * wanted + 1)
        if self.entries + entries > len(items):
            items = _longer(items[: self.entries], 2 * (self.entries + entries))
        overfull = 4 * wanted > 3 * len(table)
        table = np.zeros(1 << (2 * wanted).bit_length(), np.int32) if overfull else table
        self._index = _HashIndex(table, keys, offsets, items)
        if overfull:
            _rehash(self._index, size)
        return np.empty(itemsets, np.int32)


def _longer(array: np.ndarray, length: int) -> np.ndarray:
    longer = np.empty((length, *array.shape[1:]), array.dtype)
    longer[: len(array)] = array
    return longer


@inlined
def _words(item: int) -> tuple[int, int]:
    return mix((2 * item + 1) * GOLDEN), mix((2 * item + 2) * GOLDEN)


@inlined
def _key(itemsets: Itemsets, place: int) -> tuple[int, int]:
    first = second = 0
    for entry in range(itemsets.offsets[place], itemsets.offsets[place + 1]):
        words = _words(itemsets.items[entry])
        first, second = first ^ words[0], second ^ words[1]
    return first, second


@inlined
def _slot(index: _HashIndex, first: int, second: int) -> int:
    """Return the bucket that holds this key, or the free one where it belongs."""
    table, keys, mask = index.table, index.keys, len(index.table) - 1
    slot = first & mask
    while table[slot] and (keys[table[slot] - 1, 0] != first or keys[table[slot] - 1, 1] != second):
        slot = (slot + 1) & mask
    return slot


@inlined
def _insert(index: _HashIndex, size: int, first: int, second: int) -> int:
    """Return the number that has this key. A new key gets the number `size`."""
    slot = _slot(index, first, second)
    if not index.table[slot]:
        index.table[slot], index.keys[size, 0], index.keys[size, 1] = size + 1, first, second
    return index.table[slot] - 1


@kernel
def _rehash(index: _HashIndex, size: int) -> None:
    for number in range(size):
        _insert(index, number, index.keys[number, 0], index.keys[number, 1])


@kernel
def _find(index: _HashIndex, itemsets: Itemsets, numbers: Numbers) -> None:
    for place in range(len(numbers)):
        first, second = _key(itemsets, place)
        numbers[place] = index.table[_slot(index, first, second)] - 1


@kernel
def _add(index: _HashIndex, size: int, itemsets: Itemsets, numbers: Numbers) -> int:
    for place in range(len(numbers)):
        first, second = _key(itemsets, place)
        numbers[place] = _insert(index, size, first, second)
        if numbers[place] == size:
            end = index.offsets[size]
            for entry in range(itemsets.offsets[place], itemsets.offsets[place + 1]):
                index.items[end], end = itemsets.items[entry], end + 1
            index.offsets[size + 1], size = end, size + 1
    return size


@kernel
def _toggle(index: _HashIndex, size: int, numbers: Numbers, items: NDArray[np.int32], found: Numbers) -> int:
    for place in range(len(numbers)):
        number, item = numbers[place], items[place]
        first, second = _words(item)
        found[place] = _insert(index, size, index.keys[number, 0] ^ first, index.keys[number, 1] ^ second)
        if found[place] == size:
            end, pending = index.offsets[size], True
            for entry in range(index.offsets[number], index.offsets[number + 1]):
                other = index.items[entry]
                if pending and other > item:
                    index.items[end], end = item, end + 1
                pending &= other < item
                if other != item:
                    index.items[end], end = other, end + 1
            if pending:
                index.items[end], end = item, end + 1
            index.offsets[size + 1], size = end, size + 1
    return size
