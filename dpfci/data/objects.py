"""Databases from Python's own lists and dicts.

A kernel walks the lists through CPython's C API: a loop in Python or pyarrow takes several times as long.
"""

from __future__ import annotations

import itertools
import numbers
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
from numba import types
from numpy.typing import NDArray

from dpfci.data import arrays
from dpfci.data.database import Database
from dpfci.data.draft import Draft
from dpfci.data.intrinsics import prefetch, word_at
from dpfci.data.limits import check_size
from dpfci.data.probabilities import Place, check_probabilities
from dpfci.data.vocabulary import FULL, Vocabulary, code_of, key_of
from dpfci.errors import InputError
from dpfci.jit import inlined, kernel

_DONE, _ODD = 0, 1
_TYPE_OFFSET = object.__basicsize__ - 8
"""An object's header ends with the address of its type."""

_POINTERS_OFFSET = object.__basicsize__ + 8
"""After it, a list has its length and the address of its elements."""
_AHEAD = 16

_address = types.int64
_take_gil: Any = types.ExternalFunction("PyGILState_Ensure", types.int32())
_release_gil: Any = types.ExternalFunction("PyGILState_Release", types.void(types.int32))
_list_size: Any = types.ExternalFunction("PyList_Size", types.int64(_address))
_list_item: Any = types.ExternalFunction("PyList_GetItem", _address(_address, types.int64))
_utf8: Any = types.ExternalFunction("PyUnicode_AsUTF8AndSize", _address(_address, _address))
_integer: Any = types.ExternalFunction("PyLong_AsLongLongAndOverflow", types.int64(_address, _address))
_clear_error: Any = types.ExternalFunction("PyErr_Clear", types.void())


def from_rows(rows: Iterable[Iterable[Any]], probabilities: Iterable[float] | None) -> Database:
    draft = encode(_listed(rows, "rows"), _place)
    if probabilities is not None:
        draft.row_probabilities = row_probabilities(probabilities, len(draft.offsets) - 1)
    return draft.finish()


def row_probabilities(probabilities: Any, rows: int) -> NDArray[np.float64]:
    values = _listed(probabilities, "probabilities", keep=np.ndarray)
    if len(values) != rows:
        raise InputError(f"{rows:,} rows but {len(values):,} probabilities: give one for each row")
    return _probabilities(values, lambda row: f"probabilities[{row}]")


def distinct_labels(labels: Iterable[Any], count: int) -> pa.Array:
    draft = encode([_listed(labels, "labels")], lambda _: "labels")
    if not len(draft.items) == len(draft.labels) == count:
        raise InputError(f"labels must be {count:,} different names, one for each column")
    return draft.labels


def from_items(rows: Iterable[Any], duplicates: str) -> Database:
    labels: list[list[Any]] = []
    values: list[Any] = []
    for number, row in enumerate(_listed(rows, "rows")):
        if hasattr(row, "items"):
            labels.append(list(row.keys()))
            values += row.values() if isinstance(row, Mapping) else list(row)
            continue
        pairs = _listed(row, _place(number))
        if not all(isinstance(pair, tuple | list) and len(pair) == 2 for pair in pairs):
            raise InputError(
                f"{_place(number)} must map items to probabilities, as in {{'a': 0.9}}. "
                "For plain items, use Database.from_rows"
            )
        labels.append([label for label, _ in pairs])
        values += [value for _, value in pairs]
    draft = encode(labels, _place)

    def place(entry: int) -> str:
        label = draft.labels[draft.items[entry]].as_py()
        return f"{_place(arrays.row_of(draft.offsets, entry))}, item {label!r}"

    draft.item_probabilities = _probabilities(values, place)
    return draft.finish(duplicates)


def encode(rows: list[Any], place: Place) -> Draft:
    """Number the labels. Lists of plain `str` or `int` go straight through; all else is made into those."""
    offsets = np.zeros(len(rows) + 1, np.int64)
    if _measure(id(rows), id(list), offsets):
        check_size(offsets[-1], "items in all transactions")
        walked = _encode_plain(rows, offsets)
    else:
        if not set(map(type, rows)) <= {list, tuple, set, frozenset}:
            rows = [_row(row, number, place) for number, row in enumerate(rows)]
        offsets = arrays.offsets_of(np.fromiter(map(len, rows), np.int64, len(rows)))
        check_size(offsets[-1], "items in all transactions")
        # A new list for each row would set off the garbage collector again and again.
        walked = _encode_plain([list(itertools.chain.from_iterable(rows))], offsets[[0, -1]])
    walked = walked or _encode_plain(_plain(rows, place), offsets)
    if walked is None:
        raise InputError("the rows changed while they were read")
    items, labels, order = walked
    return Draft(offsets, items, labels, place, order=order)


def _place(row: int) -> str:
    return f"rows[{row}]"


def _listed(values: Any, name: str, keep: type = list) -> Any:
    if type(values) is keep and getattr(values, "ndim", 1) > 0:
        return values
    if hasattr(values, "columns") or hasattr(values, "tocsr"):
        raise InputError(f"{name} is a table or a matrix: use Database.from_frame")
    if not isinstance(values, Iterable) or isinstance(values, str | bytes | Mapping):
        raise InputError(f"{name} must be a list, not the {type(values).__name__} {values!r:.60}")
    for conversion in ("tolist", "to_pylist"):
        if hasattr(values, conversion):
            return _listed(getattr(values, conversion)(), name)
    return list(values)


def _row(row: Any, number: int, place: Place) -> list[Any]:
    if isinstance(row, str):
        raise InputError(f"{place(number)} is the string {row!r:.60}, not a list of items: split it first")
    if isinstance(row, Mapping):
        raise InputError(f"{place(number)} is a dict: for item probabilities, use Database.from_items")
    return _listed(row, place(number))


def _plain(rows: list[list[Any]], place: Place) -> list[list[Any]]:
    """Turn numpy's scalars and the like into `str` or `int`, and refuse what is neither."""
    first = next(itertools.chain.from_iterable(rows))

    def plain(label: Any, number: int) -> str | int:
        if isinstance(label, bool) or not isinstance(label, str | numbers.Integral):
            cause = "is not a string or an integer. Leave out missing items, and give others as text"
        elif isinstance(label, str) != isinstance(first, str):
            cause = f"and item {first!r:.60} mix strings and integers. Use one or the other"
        elif not isinstance(label, str):
            if -(2**63) <= int(label) < 2**63:
                return int(label)
            cause = "does not fit in 64 bits. Give the items as text"
        elif label.encode(errors="replace").decode() == label:
            return str.__str__(label)
        else:
            cause = "is not valid Unicode"
        raise InputError(f"{place(number)}: item {label!r:.60} {cause}")

    return [[plain(label, number) for label in row] for number, row in enumerate(rows)]


def _probabilities(values: Any, place: Place) -> NDArray[np.float64]:
    try:
        floats = np.array(values, np.float64)
        if floats.ndim != 1:
            raise ValueError
    except (TypeError, ValueError, OverflowError):
        index = next(
            i for i, value in enumerate(values) if not (isinstance(value, int | float) and 0 <= value <= 1)
        )
        raise InputError(f"{place(index)}: {values[index]!r:.60} is not a number from 0 to 1") from None
    check_probabilities(floats, place)
    return floats


def _encode_plain(
    rows: list[list[Any]], offsets: NDArray[np.int64]
) -> tuple[NDArray[np.int32], pa.Array, NDArray[np.intp] | None] | None:
    """The codes, the labels and perhaps their order; None unless all labels are `str`, or all `int`."""
    items = np.empty(offsets[-1], np.int32)
    integers = len(items) > 0 and type(rows[arrays.row_of(offsets, 0)][0]) is int
    vocabulary, row, outcome = Vocabulary.empty(), 0, FULL
    while outcome == FULL:
        row, outcome = _walk(
            id(rows),
            row,
            (id(list), id(int if integers else str), integers),
            vocabulary,
            offsets,
            items,
            np.zeros(1, np.int64),
        )
        if outcome == FULL:
            vocabulary = vocabulary.grown()
    if outcome == _ODD:
        return None
    if integers:
        keys = vocabulary.keys[: vocabulary.size[0]]
        return items, arrays.to_arrow(keys), np.argsort(keys)
    return items, vocabulary.strings(), vocabulary.order()


@inlined
def _fetch_early(rows: int, row: int, list_type: int) -> None:
    """The walk mostly waits on memory: ask for coming rows' lists, their pointers and their labels."""
    prefetch(_list_item(rows, row + _AHEAD))
    far, near = _list_item(rows, row + _AHEAD // 2), _list_item(rows, row + _AHEAD // 4)
    if word_at(far + _TYPE_OFFSET) == list_type:
        prefetch(word_at(far + _POINTERS_OFFSET))
    if word_at(near + _TYPE_OFFSET) == list_type:
        for position in range(_list_size(near)):
            prefetch(word_at(word_at(near + _POINTERS_OFFSET) + 8 * position))


@kernel
def _measure(rows: int, list_type: int, offsets: NDArray[np.int64]) -> bool:
    """Write the rows' offsets, if all are lists."""
    gil = _take_gil()
    row, count = 0, len(offsets) - 1
    if _list_size(rows) == count:
        while row < count and word_at(_list_item(rows, row) + _TYPE_OFFSET) == list_type:
            offsets[row + 1] = offsets[row] + _list_size(_list_item(rows, row))
            row += 1
    _release_gil(gil)
    return row == count


@kernel
def _walk(
    rows: int,
    row: int,
    expected: tuple[int, int, bool],
    vocabulary: Vocabulary,
    offsets: NDArray[np.int64],
    items: NDArray[np.int32],
    answer: NDArray[np.int64],
) -> tuple[int, int]:
    """Write the codes of the rows from `row` on; returns the row at which it stopped, and why.

    It holds the GIL and checks each type and length, so nothing that other threads do can lead it astray.
    `answer` takes the second result of a C function: a string's length, or that an integer overflowed.
    """
    list_type, label_type, integers = expected
    answer_address = np.int64(answer.ctypes.data)
    gil = _take_gil()
    outcome = _DONE if _list_size(rows) == len(offsets) - 1 else _ODD
    while outcome == _DONE and row < len(offsets) - 1:
        if row + _AHEAD < len(offsets) - 1:
            _fetch_early(rows, row, list_type)
        labels = _list_item(rows, row)
        start, size = offsets[row], offsets[row + 1] - offsets[row]
        if word_at(labels + _TYPE_OFFSET) != list_type or _list_size(labels) != size:
            outcome = _ODD
            break
        for position in range(size):
            label = _list_item(labels, position)
            if word_at(label + _TYPE_OFFSET) != label_type:
                outcome = _ODD
                break
            if integers:
                key, address, length = _integer(label, answer_address), 0, 0
                failed = answer[0] != 0
            else:
                address = _utf8(label, answer_address)
                failed, length = address == 0, answer[0]
                key = 0 if failed else key_of(address, length)
            if failed:
                _clear_error()
                outcome = _ODD
                break
            items[np.uint64(start + position)] = code = code_of(vocabulary, key, address, length)
            if code == FULL:
                outcome = FULL
                break
        row += outcome == _DONE
    _release_gil(gil)
    return row, outcome
