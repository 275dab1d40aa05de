"""This measures how cells lie: in columns that mean something, or in any order, as in baskets."""

from __future__ import annotations

import string
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from dpfci.readers.names import plain


class Spread(NamedTuple):
    packed: bool
    """Empty cells come only at the ends of rows."""
    uneven: float
    """This is the share of the rows that do not have the commonest number of filled cells."""
    wandering: float
    """This is the share of the cells whose value is also in another column of another row."""
    doubled: float
    """This is the share of the cells that repeat one in their row."""

    @classmethod
    def of(cls, rows: Sequence[Sequence[str]]) -> Spread:
        filled = [list(filter(None, row)) for row in rows]
        cells = sum(map(len, filled)) or 1
        firsts = (dict(zip(row[::-1], range(len(row), 0, -1), strict=True)).items() for row in rows)
        places = Counter(value for value, _ in set().union(*firsts))
        gaps = sum(not all(row[: len(own)]) for row, own in zip(rows, filled, strict=True))
        return cls(
            packed=50 * gaps <= len(rows),
            uneven=unevenness(map(len, filled)),
            wandering=sum(places[value] > 1 for row in filled for value in row) / cells,
            doubled=sum(len(row) - len(set(row)) for row in filled) / cells,
        )

    @property
    def like_baskets(self) -> bool:
        """Answers such as yes and no wander too, but a basket seldom holds an item twice."""
        return self.packed and self.wandering >= 0.2 and self.doubled <= 0.05


def unevenness(lengths: Iterable[int]) -> float:
    counts = Counter(lengths)
    return 1 - max(counts.values()) / counts.total() if counts else 0


def stem(name: Any) -> str:
    """Return a name without its number: `Item 1` and `item_2` have the same."""
    return plain(name).rstrip(string.digits)


def numbered(names: Sequence[Any]) -> list[int]:
    """Return the places of the most names that differ only in a count, as `Item1` and `Item2` do."""
    groups: dict[str, list[tuple[int, int]]] = {}
    for place, name in enumerate(names):
        if digits := plain(name)[len(own := stem(name)) :]:
            groups.setdefault(own, []).append((int(digits[:18]), place))
    runs = [
        [place for _, place in group]
        for group in map(sorted, groups.values())
        if len(group) > 1
        and all(number == group[0][0] + step <= 2 + step for step, (number, _) in enumerate(group))
    ]
    return max(runs, key=len, default=[])
