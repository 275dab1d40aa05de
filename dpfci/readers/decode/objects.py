"""Python's own lists and dicts become rows here, and so does a database that is read again."""

from __future__ import annotations

import contextlib
import itertools
import numbers
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from dpfci.database import arrays
from dpfci.database.limits import check_size
from dpfci.database.plain import PlainDatabase
from dpfci.database.rivalry import NO_GROUP
from dpfci.errors import InputError
from dpfci.readers.cells import checked_probabilities
from dpfci.readers.codes import Encoded
from dpfci.readers.columns import Column, column_of
from dpfci.readers.decode import words
from dpfci.readers.rows import ID, MARKS, RECORD, WEIGHT, RawRows

PLACE = "rows[{}]".format


def from_database(database: PlainDatabase) -> RawRows:
    rows = RawRows(database.offsets, database.items, database.labels, database.item_probabilities).copy()
    if (database.row_probabilities < 1).any():
        rows.carried[WEIGHT] = arrays.to_arrow(database.row_probabilities)
    if database.unknown_marks is not None:
        rows.carried[MARKS] = database.unknown_marks
    if database.record_offsets is not None:
        names = arrays.to_arrow(np.arange(len(database))) if database.row_ids is None else database.row_ids
        rows.carried[RECORD] = rows.carried[ID] = names.take(arrays.to_arrow(database.records))
    elif database.row_ids is not None:
        rows.carried[ID] = database.row_ids
    if (groups := database.rival_groups) is not None:
        members = (np.flatnonzero(groups == group) for group in np.unique(groups) if group != NO_GROUP)
        rows.notes.rivals = [tuple(database.labels.take(arrays.to_arrow(own)).to_pylist()) for own in members]
    return rows


def one_for_each_row(rows: int, values: Any, name: str) -> Any:
    numeric = getattr(getattr(values, "dtype", None), "kind", "O") in "iuf"
    values = listed(np.asarray(values) if numeric else values, name, keep=np.ndarray)
    if len(values) != rows:
        raise InputError(f"{rows:,} rows but {len(values):,} {name}: give one for each row")
    return values


def column_beside(name: str, values: Any) -> Column:
    """Return a column of values that come beside the rows. An id of several parts is a tuple."""
    if not isinstance(values, np.ndarray) and tuple in set(map(type, values)):
        values = [", ".join(map(str, id)) if isinstance(id, tuple) else id for id in values]
    return column_of(name, lambda: values)


def distinct_labels(labels: Iterable[Any], count: int) -> pa.Array:
    rows = from_rows([listed(labels, "labels")], lambda _: "labels")
    if rows.labels is None or not len(rows.items) == len(rows.labels) == count:
        raise InputError(f"labels must be {count:,} different names, one for each column")
    return rows.labels


def from_items(given: list[Any]) -> RawRows:
    labels: list[list[Any]] = []
    values: list[Any] = []
    for number, row in enumerate(given):
        if hasattr(row, "items"):
            labels.append(list(row.keys()))
            values += row.values() if isinstance(row, Mapping) else list(row)
            continue
        pairs = listed(row, PLACE(number))
        if not all(isinstance(pair, tuple | list) and len(pair) == 2 for pair in pairs):
            raise InputError(
                f"{PLACE(number)} must map items to probabilities, as in {{'a': 0.9}}. "
                "For plain items, use Database.from_rows"
            )
        labels.append([label for label, _ in pairs])
        values += [value for _, value in pairs]
    rows = from_rows(labels)

    def place(entry: int) -> str:
        row = arrays.row_of(rows.offsets, entry)
        return f"{PLACE(row)}, item {labels[row][entry - rows.offsets[row]]!r}"

    rows.chances = probabilities_of(values, place)
    return rows


def from_rows(rows: list[Any], place: Callable[[int], str] = PLACE) -> RawRows:
    """Number the labels, which are all strings or all integers."""
    if found := words.numbered(rows):
        offsets, codes, vocabulary = found
        return RawRows(offsets, codes, vocabulary.strings(), order=vocabulary.order())
    if not set(map(type, rows)) <= words.PLAIN_ROWS:
        return from_rows([_row(row, place(number)) for number, row in enumerate(rows)], place)
    offsets = arrays.offsets_of(np.fromiter(map(len, rows), np.int64, len(rows)))
    check_size(offsets[-1], "items in all transactions")
    codes, labels = Encoded.of(_flattened(rows, place))
    return RawRows(offsets, codes, labels)


def _flattened(rows: list[Any], place: Callable[[int], str]) -> pa.Array:
    """Return the labels of all rows: integers, or the rare strings that `words` does not take."""
    labels = list(itertools.chain.from_iterable(rows))
    with contextlib.suppress(pa.ArrowException, OverflowError, UnicodeError, TypeError):
        found = pa.array(labels)  # Told to expect integers, pyarrow would cut 1.5 down to 1.
        if pa.types.is_signed_integer(found.type) and not found.null_count:
            return found.cast(pa.int64())
    _check_labels(rows, place)
    if not isinstance(labels[0], str):
        return arrays.to_arrow(np.fromiter(labels, np.int64))
    check_size(sum(len(label.encode()) for label in labels), "bytes of labels")
    return arrays.strings_of(labels)


def listed(values: Any, name: str, keep: type = list) -> Any:
    if type(values) is keep and getattr(values, "ndim", 1) > 0:
        return values
    if hasattr(values, "columns") or hasattr(values, "tocsr"):
        raise InputError(f"{name} is a table or a matrix: use Database.from_frame")
    if not isinstance(values, Iterable) or isinstance(values, str | bytes | Mapping):
        raise InputError(f"{name} must be a list, not the {type(values).__name__} {values!r:.60}")
    for conversion in ("tolist", "to_pylist"):
        if hasattr(values, conversion):
            return listed(getattr(values, conversion)(), name)
    return list(values)


def _row(row: Any, place: str) -> Any:
    if isinstance(row, str):
        raise InputError(f"{place} is the string {row!r:.60}, not a list of items: split it first")
    if isinstance(row, Mapping):
        raise InputError(f"{place} is a dict: for item probabilities, use Database.from_items")
    return listed(row, place)


def _check_labels(rows: list[Any], place: Callable[[int], str]) -> None:
    first = next(itertools.chain.from_iterable(rows))
    for number, row in enumerate(rows):
        for label in row:
            if isinstance(label, bool) or not isinstance(label, str | numbers.Integral):
                cause = "is not a string or an integer. Leave out missing items, and give others as text"
            elif isinstance(label, str) != isinstance(first, str):
                cause = f"and item {first!r:.60} mix strings and integers. Use one or the other"
            elif isinstance(label, str) and label.encode(errors="replace").decode() != label:
                cause = "is not valid Unicode"
            elif not isinstance(label, str) and not -(2**63) <= int(label) < 2**63:
                cause = "does not fit in 64 bits. Give the items as text"
            else:
                continue
            raise InputError(f"{place(number)}: item {label!r:.60} {cause}")


def probabilities_of(values: Any, place: Callable[[int], str]) -> NDArray[np.float64]:
    try:
        floats = np.fromiter(values, np.float64) if type(values) is list else np.array(values, np.float64)
        if floats.ndim != 1:
            raise ValueError
    except (TypeError, ValueError, OverflowError):
        fit = [isinstance(value, int | float) and 0 <= value <= 1 for value in values]
        index = fit.index(False)
        raise InputError(f"{place(index)}: {values[index]!r:.60} is not a number from 0 to 1") from None
    return checked_probabilities(floats, place)
