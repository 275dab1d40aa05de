"""The rows that a search reads: all of a database's, or some of them with only the items that matter."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dpfci.database import arrays

if TYPE_CHECKING:
    from dpfci.database.lists import Lists


class Excerpt(NamedTuple):
    """List `i` is the codes `items[offsets[i]:offsets[i + 1]]`. The rows keep the database's order."""

    offsets: NDArray[np.int64]
    items: NDArray[np.int32]
    chances: NDArray[np.float64] | None
    """These are the items' probabilities."""
    weights: NDArray[np.float64]
    """These are the rows' probabilities."""
    records: NDArray[np.int32] | None = None
    """This numbers each row's record, in ascending order. It is None if each row is a record."""
    patterns: NDArray[np.int32] | None = None
    """This gives the list that each row holds. It is None if each row has its own."""

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in self if array is not None)

    @property
    def lists(self) -> Lists:
        from dpfci.database.lists import Lists

        chances = np.empty(0) if self.chances is None else self.chances
        return Lists(arrays.read_only(self.offsets), arrays.read_only(self.items), arrays.read_only(chances))

    def holders(self, counts: NDArray[np.int64]) -> Lists:
        """Return each item's ascending rows, up to its number in `counts`, and its probability in each."""
        from dpfci.database.lists import Lists, transpose

        holders = Lists.sized(arrays.offsets_of(counts), self.chances is not None)
        transpose(self.lists, arrays.read_only(self.weights), holders, holders.offsets.copy())
        return holders
