"""The reading options that take more than a name, each checked into a form that cannot change."""

from __future__ import annotations

import itertools
import math
import numbers
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from dpfci.errors import InputError

Groups = tuple[tuple[Any, ...], ...]
Cut = int | tuple[float, ...]
"""A number of bins of equal counts, or the edges. False makes each value an item."""

MOST_BINS = 10_000
_NO_LEVEL = re.compile(r"(Unnamed: [0-9]+_level_[0-9]+)?")


@dataclass(frozen=True, eq=False)
class PerRow:
    """One value for each row, given in place of a column's name."""

    values: Any


def column_name(name: Any) -> str | int:
    """A frame's name for a column, as the readers know it. The levels `(name, value)` give `name=value`."""
    if isinstance(name, tuple):
        return "=".join(level for level in map(str, name) if not _NO_LEVEL.fullmatch(level))
    return name if isinstance(name, str | int) else str(name)


def _is_list(value: Any) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping)


def several(names: Any) -> tuple[Any, ...]:
    return tuple(names) if isinstance(names, Iterable) and not isinstance(names, str) else (names,)


def name_or_values(value: Any, names: bool = True) -> Any:
    if isinstance(value, bool | PerRow) or (names and isinstance(value, str)):
        return value
    if names and isinstance(value, numbers.Integral):
        return int(value)
    return PerRow(list(value) if isinstance(value, Iterator) else value)


def groups(value: Any) -> Groups | bool:
    """A flat list of labels is one group."""
    if isinstance(value, bool):
        return value
    if _is_list(value):
        value = list(value)
        found = tuple(map(tuple, value)) if all(map(_is_list, value)) else (tuple(value),)
        if all(isinstance(label, str | numbers.Integral) for group in found for label in group):
            for group in found:
                if len(set(group)) < 2:
                    raise InputError(f"a group of `exclusive` needs two labels or more, not {list(group)}")
            return found
    raise InputError(
        f"`exclusive` must be True, False or groups of labels, such as [['cat', 'dog']], not {value!r:.60}"
    )


def cuts(value: Any) -> int | tuple[tuple[Any, Cut], ...]:
    if isinstance(value, Mapping):
        return tuple((column_name(name), _cut(cut, f" for {name!r}")) for name, cut in value.items())
    if _is_list(value):
        raise InputError("`bins` gives edges by column, as in {'speed': [0, 30, 60]}")
    return int(cut) if (cut := _cut(value, "")) else False  # type: ignore[arg-type]


def _cut(value: Any, column: str) -> Cut:
    if value is False:
        return False
    if isinstance(value, numbers.Integral) and 2 <= int(value) <= MOST_BINS:
        return int(value)
    if not _is_list(value):
        raise InputError(
            f"`bins`{column} must be a number from 2 to {MOST_BINS:,} or edges, not {value!r:.60}"
        )
    edges = list(value)
    if not (
        0 < len(edges) <= MOST_BINS
        and all(isinstance(edge, numbers.Real) and not math.isnan(edge) for edge in edges)
        and all(low < high for low, high in itertools.pairwise(edges))
    ):
        raise InputError(f"`bins`{column} must have edges that are rising numbers, not {edges!r:.60}")
    return tuple(float(edge) for edge in edges if math.isfinite(edge))


def deviations(value: Any) -> tuple[tuple[Any, float | str], ...]:
    """By column, a standard deviation or the name of the column that holds it."""
    if not isinstance(value, Mapping):
        raise InputError(
            f"`errors` gives standard deviations by column, as in {{'speed': 2}}, not as {value!r:.60}"
        )

    def deviation(name: Any, given: Any) -> float | str:
        if isinstance(given, str | tuple):
            return str(column_name(given))
        if isinstance(given, numbers.Real) and not isinstance(given, bool) and 0 <= float(given) < math.inf:
            return float(given)
        raise InputError(f"`errors` for {name!r} must be a number from 0 up or a column, not {given!r:.60}")

    return tuple((column_name(name), deviation(name, given)) for name, given in value.items())
