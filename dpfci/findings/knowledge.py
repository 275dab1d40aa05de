"""Rules go by the records that know their items. A further item for each column says that it is known.

The support of A among the records that know C is then that of A with the *knowledge items* of C, so every
pass over the data serves unchanged. Column `c` has the code `len(labels) + c`.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dpfci.database.arrays import offsets_of
from dpfci.database.base import Answer
from dpfci.database.lists import Lists
from dpfci.database.plain import PlainDatabase
from dpfci.database.unknown import knowing_rows


class _WithKnowledge(PlainDatabase):
    """The rows of a knowledge item are listed only when a pass asks for them."""

    columns: int

    @cached_property
    def item_rows(self) -> NDArray[np.int64]:
        """A knowledge item counts as being in every row, which is an upper bound."""
        return np.append(self.census.item_rows, np.full(self.columns, len(self.row_probabilities)))

    def holders(self, wanted: NDArray[np.integer]) -> Lists:
        labels, possible = len(self.labels), self.row_probabilities > 0
        own, columns = super().holders(wanted[wanted < labels]), np.unique(wanted[wanted >= labels]) - labels
        known = knowing_rows(self.unknown_marks, len(possible), columns)
        rows, counts = [np.flatnonzero(each & possible) for each in known], np.zeros(self.columns, np.int64)
        counts[columns] = list(map(len, rows))
        return Lists(
            np.append(own.offsets[:-1], own.offsets[-1] + offsets_of(counts)),
            np.concatenate([own.numbers, *rows], dtype=np.int32),
            np.append(own.chances, np.ones(counts.sum())),
        )


def with_knowledge(part: PlainDatabase, columns: int, function: Callable[..., Answer], *given: Any) -> Answer:
    """Run a pass on a part that also has the knowledge items of so many columns."""
    if columns:
        part = _WithKnowledge.sharing(part, census=part.census, columns=columns)
    return function(part, *given)


def knowing_records(part: PlainDatabase, columns: list[int]) -> list[NDArray[np.bool_]]:
    """Tell for each column which records know it in all their versions."""
    known = knowing_rows(part.unknown_marks, len(part.row_probabilities), columns)
    return [np.bincount(part.records[~each], minlength=len(part)) == 0 for each in known]
