"""Many itemsets as codes of one database, and how a result's labels become those codes."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from dpfci.compiled.jit import kernel
from dpfci.database.arrays import offsets_of, to_numpy
from dpfci.results.batches import coded_lists, split_lists

MISSING = -1
"""An item that the data lacks has this code."""


class Itemsets(NamedTuple):
    """Itemset `i` is the codes `items[offsets[i]:offsets[i + 1]]`. The offsets start at 0."""

    offsets: NDArray[np.int64]
    items: NDArray[np.int32]

    @property
    def size(self) -> int:
        return len(self.offsets) - 1

    @property
    def lengths(self) -> NDArray[np.int64]:
        return np.diff(self.offsets)

    @property
    def owners(self) -> NDArray[np.int64]:
        """Return the itemset that each entry belongs to."""
        return np.repeat(np.arange(self.size), self.lengths)

    def between(self, start: int, stop: int) -> Itemsets:
        offsets = self.offsets[start : stop + 1]
        return Itemsets(offsets - offsets[0], self.items[offsets[0] : offsets[-1]])

    def take(self, chosen: NDArray[np.integer]) -> Itemsets:
        offsets = offsets_of(self.offsets[chosen + 1] - self.offsets[chosen])
        taken = Itemsets(offsets, np.empty(offsets[-1], np.int32))
        _copy(self.items, self.offsets[chosen], taken)
        return taken

    def sorted(self) -> Itemsets:
        """Return the itemsets with the codes of each in ascending order."""
        keys = self.owners << 32 | self.items
        return Itemsets(
            self.offsets, (keys if (keys[1:] > keys[:-1]).all() else np.sort(keys)).astype(np.int32)
        )

    def recoded(self, items: NDArray[np.int32]) -> Itemsets:
        """Return the itemsets with other codes in their entries, ascending. An entry with MISSING goes."""
        kept = items != MISSING
        return Itemsets(offsets_of(kept)[self.offsets], items[kept]).sorted()

    def union(self, other: Itemsets) -> Itemsets:
        """Return each itemset together with the one at the same place among the others."""
        keys = np.sort(np.append(self.owners << 32 | self.items, other.owners << 32 | other.items))
        keys = keys[np.diff(keys, prepend=-1) > 0]
        return Itemsets(offsets_of(np.bincount(keys >> 32, minlength=self.size)), keys.astype(np.int32))

    def with_rivals(self, rival_groups: NDArray[np.int32]) -> NDArray[np.int64]:
        """Return the itemsets that hold two rival labels. A code outside the labels has no rival."""
        groups = np.append(rival_groups, -1)[np.minimum(self.items, len(rival_groups))]
        keys = np.sort((self.owners << 32 | groups)[groups >= 0])
        return keys[1:][keys[1:] == keys[:-1]] >> 32

    def labelled(self, labels: pa.Array) -> pa.ListArray:
        return coded_lists(self.offsets, self.items, labels)


def matched(lists: pa.ListArray, labels: pa.Array, rival_groups: NDArray[np.int32] | None) -> Itemsets:
    """Return a column of itemsets in the codes of other data. One that no record can hold becomes empty.

    An integer and its digits name the same item.
    """
    offsets, codes, used = split_lists(lists)
    if used.type != labels.type:
        used, labels = used.cast(pa.string()), labels.cast(pa.string())
    items = to_numpy(pc.index_in(used, value_set=labels), np.int32, MISSING).take(codes)
    itemsets = Itemsets(offsets.astype(np.int64), items)
    owners, possible = itemsets.owners, np.ones(itemsets.size, bool)
    possible[owners[items == MISSING]] = False
    if rival_groups is not None:
        possible[itemsets.with_rivals(rival_groups)] = False
    return Itemsets(offsets_of(itemsets.lengths * possible), items[possible[owners]]).sorted()


def runs(weights: NDArray[np.integer], most: int) -> Iterator[slice]:
    """Cut a list into runs of neighbours that weigh about `most` together."""
    before = np.cumsum(weights, dtype=np.int64) - weights
    starts = np.flatnonzero(np.diff(before // most, prepend=-1)).tolist()
    return map(slice, starts, [*starts[1:], len(weights)])


@kernel
def _copy(items: NDArray[np.int32], starts: NDArray[np.int64], taken: Itemsets) -> None:
    for place in range(len(starts)):
        shift = starts[place] - taken.offsets[place]
        for entry in range(taken.offsets[place], taken.offsets[place + 1]):
            taken.items[np.uint64(entry)] = items[np.uint64(entry + shift)]
