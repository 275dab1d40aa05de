"""Databases from Python's own lists and dicts."""

from __future__ import annotations

import itertools
import numbers
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from dpfci.database import arrays
from dpfci.database.limits import MOST, check_size
from dpfci.errors import InputError
from dpfci.readers.advice import Loaded, advised
from dpfci.readers.draft import Draft
from dpfci.readers.option_values import PerRow
from dpfci.readers.probabilities import Locator, checked_probabilities
from dpfci.readers.reading import Reading
from dpfci.readers.text import words
from dpfci.wording import summary

_CODED_STRINGS = pa.large_list(pa.dictionary(pa.int32(), pa.string()))


def from_rows(rows: Iterable[Iterable[Any]], reading: Reading) -> Loaded:
    rows = _listed(rows, "rows")
    return advised(lambda reading: finished(draft_of(rows, _place), reading), reading)


def finished(draft: Draft, reading: Reading) -> Loaded:
    """For a source with no named columns, whose rows' probabilities and records come beside it."""
    rows = len(draft.offsets) - 1
    for given in (reading.probability, reading.row_probability):
        if given is not None:
            if draft.row_probabilities is not None:
                raise InputError(f"the rows of {draft.source} have their probabilities twice: give them once")
            values = one_for_each(rows, given, "probabilities")
            draft.row_probabilities = _probabilities(values, lambda row: f"probabilities[{row}]")
    if reading.alternatives is False and draft.record_ids is not None:
        draft.record_ids, draft.reading = None, summary(draft.reading, "rows taken as independent")
    elif reading.alternatives is True:
        if draft.row_ids is None:
            raise InputError(f"the rows of {draft.source} have no ids: give `alternatives` one for each row")
        draft.record_ids = draft.row_ids
    elif reading.has_versions:
        from dpfci.readers.tables.keys import Key, ids_of

        ids = Key([ids_of(one_for_each(rows, reading.alternatives, "alternatives"))])
        ids.refuse_missing(lambda _: "alternatives[{}]".format, "id")
        draft.record_ids = ids.encoded().to_arrow()
    return draft.finish(reading)


def one_for_each(rows: int, given: Any, name: str) -> Any:
    values = given.values if isinstance(given, PerRow) else given
    numeric = getattr(getattr(values, "dtype", None), "kind", "O") in "iuf"
    values = _listed(np.asarray(values) if numeric else values, name, keep=np.ndarray)
    if len(values) != rows:
        raise InputError(f"{rows:,} rows but {len(values):,} {name}: give one for each row")
    return values


def distinct_labels(labels: Iterable[Any], count: int) -> pa.Array:
    draft = draft_of([_listed(labels, "labels")], lambda _: "labels")
    if not len(draft.items) == len(draft.labels) == count:
        raise InputError(f"labels must be {count:,} different names, one for each column")
    return draft.labels


def from_items(rows: Iterable[Any], reading: Reading) -> Loaded:
    rows = _listed(rows, "rows")
    if any(issubclass(kind, Iterator) for kind in set(map(type, rows))):  # Advice reads them again.
        rows = [list(row) if isinstance(row, Iterator) else row for row in rows]
    return advised(lambda reading: finished(_weighted(rows), reading), reading)


def _weighted(rows: list[Any]) -> Draft:
    labels: list[list[Any]] = []
    values: list[Any] = []
    for number, row in enumerate(rows):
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
    draft = draft_of(labels, _place)

    def place(entry: int) -> str:
        label = draft.labels[draft.items[entry]].as_py()
        return f"{_place(arrays.row_of(draft.offsets, entry))}, item {label!r}"

    draft.item_probabilities = _probabilities(values, place)
    return draft


def draft_of(rows: list[Any], place: Locator) -> Draft:
    """Number the labels. Lists of plain `str` or `int` go straight through; all else is made into those."""
    if found := words.numbered(rows):
        offsets, codes, vocabulary = found
        return Draft(offsets, codes, vocabulary.strings(), place, order=vocabulary.order())
    if not set(map(type, rows)) <= words.PLAIN_ROWS:
        return draft_of([_row(row, number, place) for number, row in enumerate(rows)], place)
    lists = _converted(rows)
    if lists is None:
        lists = _converted(_plain(rows, place))
        assert lists is not None
    coded = lists.values.dictionary_encode()
    labels = coded.dictionary.cast(pa.int64() if pa.types.is_integer(coded.dictionary.type) else pa.string())
    return Draft(
        arrays.to_numpy(lists.offsets, np.int64), arrays.to_numpy(coded.indices, np.int32), labels, place
    )


def _converted(rows: list[Any]) -> pa.Array | None:
    """The rows as Arrow lists; None unless all labels are strings, or all are 64-bit integers."""
    strings = isinstance(next(itertools.chain.from_iterable(rows), ""), str)
    try:
        # Told to expect integers, pyarrow would cut 1.5 down to 1.
        lists = pa.array(rows, _CODED_STRINGS if strings else None)
    except pa.ArrowCapacityError:
        raise InputError(
            f"the labels are above the limit of {MOST:,} bytes: mine a sample or a part"
        ) from None
    except (pa.ArrowException, OverflowError, UnicodeError, TypeError):
        return None
    if isinstance(lists, pa.ChunkedArray):
        check_size(sum(map(len, rows)), "items in all transactions")
        lists = lists.combine_chunks()
    fits = strings or pa.types.is_signed_integer(lists.type.value_type)
    return lists if fits and not lists.values.null_count else None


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


def _row(row: Any, number: int, place: Locator) -> list[Any]:
    if isinstance(row, str):
        raise InputError(f"{place(number)} is the string {row!r:.60}, not a list of items: split it first")
    if isinstance(row, Mapping):
        raise InputError(f"{place(number)} is a dict: for item probabilities, use Database.from_items")
    return _listed(row, place(number))


def _plain(rows: list[list[Any]], place: Locator) -> list[list[Any]]:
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


def _probabilities(values: Any, place: Locator) -> NDArray[np.float64]:
    try:
        floats = np.fromiter(values, np.float64) if type(values) is list else np.array(values, np.float64)
        if floats.ndim != 1:
            raise ValueError
    except (TypeError, ValueError, OverflowError):
        index = next(
            i for i, value in enumerate(values) if not (isinstance(value, int | float) and 0 <= value <= 1)
        )
        raise InputError(f"{place(index)}: {values[index]!r:.60} is not a number from 0 to 1") from None
    return checked_probabilities(floats, place)
