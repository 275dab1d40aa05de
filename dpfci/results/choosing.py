"""Some of a table's rows are chosen: by their positions, by their rank, or by a condition."""

from __future__ import annotations

import operator
import re
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from dpfci.database.arrays import offsets_of, to_arrow
from dpfci.errors import InputError
from dpfci.results.batches import Rows, decode, is_list, itemsets_of, rebatch, split_lists, unwrap
from dpfci.results.headroom import MemoryGuard

Positions = NDArray[np.intp]
Test = Callable[[pa.RecordBatch], NDArray[np.bool_]]
"""A test tells for each row of a coded batch whether it stays."""

_COMPARISONS = {
    "<=": operator.le,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
    "=": operator.eq,
    "<": operator.lt,
    ">": operator.gt,
}
_CONDITION = re.compile(rf"\s*(\w+)\s*({'|'.join(_COMPARISONS)})\s*(.*?)\s*")


class ChosenRows:
    """These are the rows at some positions of a table. They are fetched once, when they are first read.

    So the first ten rows of a sorted table take only the memory of ten rows and of the sort's keys.
    """

    def __init__(self, rows: Rows, positions: Positions) -> None:
        self._rows: Rows = rows._rows if isinstance(rows, ChosenRows) else rows
        self._positions: Positions = rows._positions[positions] if isinstance(rows, ChosenRows) else positions

    def __call__(self) -> list[pa.RecordBatch]:
        return self._fetched

    @cached_property
    def _fetched(self) -> list[pa.RecordBatch]:
        wanted, places = np.unique(self._positions, return_inverse=True)
        pieces, first, growth = [], 0, MemoryGuard("choose fewer rows")
        for batch in rebatch(self._rows()) if len(wanted) else []:
            start, stop = np.searchsorted(wanted, [first, first + len(batch)])
            if start < stop:
                pieces.append(batch.take(to_arrow(wanted[start:stop] - first)))
                growth.add(3 * pieces[-1].nbytes, f"{len(wanted):,} rows are too many to hold")
            first += len(batch)
            if stop == len(wanted):
                return [pa.concat_batches(pieces).take(to_arrow(places))]
        return []


def passing(rows: Rows, tests: Sequence[Test]) -> Positions:
    """Return the positions of the rows that pass every test."""
    passed = [np.empty(0, bool)]
    for batch in rebatch(rows()):
        passed.append(np.logical_and.reduce([np.ones(len(batch), bool), *(test(batch) for test in tests)]))
    return np.flatnonzero(np.concatenate(passed))


def highest(rows: Rows, columns: Sequence[str], count: int) -> Positions:
    """Return the positions of the rows that are highest in these columns, and among equals the earliest."""
    positions, keys, first = np.empty(0, np.intp), np.empty((len(columns), 0)), 0
    for batch in rebatch(rows()) if count > 0 else []:
        own = np.array([-unwrap(batch[name]) for name in reversed(columns)], np.float64)
        last = min(count, len(batch)) - 1
        near = np.flatnonzero(own[-1] <= np.partition(own[-1], last)[last])
        positions, keys = np.append(positions, first + near), np.hstack([keys, own[:, near]])
        best = np.lexsort(keys)[:count]
        positions, keys, first = positions[best], keys[:, best], first + len(batch)
    return positions


def values_of(batch: pa.RecordBatch, name: str) -> NDArray[Any]:
    """Return a column of numbers as it is, and any other as Python's objects."""
    kind = batch[name].type
    if pa.types.is_integer(kind) or pa.types.is_floating(kind):
        return unwrap(batch[name])
    return np.fromiter(decode(batch.select([name]))[name].to_pylist(), object, len(batch))


def field_named(schema: pa.Schema, name: Any) -> pa.Field:
    if name not in schema.names:
        raise InputError(f"this table has no column {name!r}: its columns are {', '.join(schema.names)}")
    return schema.field(name)


def comparison(schema: pa.Schema, condition: str) -> Test:
    """Return the test that a text such as `lift > 2` or `group = yes` stands for."""
    if not (match := _CONDITION.fullmatch(condition)):
        raise InputError(
            f"the condition {condition!r} is not a column, one of {' '.join(_COMPARISONS)}, and a value: "
            "write it like 'expected_support >= 10'"
        )
    name, sign, text = match.groups()
    field, compare = field_named(schema, name), _COMPARISONS[sign]
    if is_list(field):
        raise InputError(f"{name} holds items, which cannot be compared: choose by `include` or `exclude`")
    value: Any = re.sub(r"^(['\"])(.*)\1$", r"\2", text)
    if field.type == pa.bool_():
        value = {"true": True, "false": False}.get(value.lower(), np.nan)
    elif field.type != pa.string():
        try:
            value = float(value)
        except ValueError:
            value = np.nan
    if value != value:
        wanted = "true or false" if field.type == pa.bool_() else "a number"
        raise InputError(f"the condition {condition!r} must compare {name} with {wanted}")
    return lambda batch: compare(values_of(batch, name), value)


def by_row(condition: Callable[[dict[str, Any]], Any]) -> Test:
    return lambda batch: np.array([bool(condition(row)) for row in decode(batch).to_pylist()], bool)


def by_items(labels: Iterable[Any] | None, least: int, most: float = np.inf) -> Test:
    """Return the test that a row holds so many of these labels, or with None, so many items."""
    wanted = None if labels is None else set(map(str, labels))

    def test(batch: pa.RecordBatch) -> NDArray[np.bool_]:
        offsets, codes, used = split_lists(itemsets_of(batch))
        counts = np.diff(offsets)
        if wanted is not None:
            is_wanted = np.array([str(label) in wanted for label in used.to_pylist()], bool)
            counts = np.diff(offsets_of(is_wanted[codes])[offsets])
        return (least <= counts) & (counts <= most)

    return test
