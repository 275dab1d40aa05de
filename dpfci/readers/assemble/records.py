"""The last steps make databases of the parts: rival labels, context, versions, and the empty transactions."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from dpfci.database import arrays
from dpfci.database.plain import PlainDatabase
from dpfci.database.rivalry import NO_GROUP, fit_to_one
from dpfci.database.unknown import MARKS_TYPE
from dpfci.errors import InputError
from dpfci.readers.assemble.labels import Codebook
from dpfci.readers.assemble.transactions import bring_together, ids_in, sorted_by
from dpfci.readers.codes import JOINT, MISSING, Encoded, joined_ids, nulled, shown_id
from dpfci.readers.decode.unknown import marks_of
from dpfci.readers.decode.windows import window_starts
from dpfci.readers.faults import Fault
from dpfci.readers.parts import Parts
from dpfci.readers.rows import ID, MARKS, RECORD, SERIES, WEIGHT, WINDOW, RawRows, Role, one_for_each
from dpfci.readers.schema import Schema, Window

MOST_EMPTY_WINDOWS, MOST_ADDED = 10_000_000, 100_000_000
"""So many empty transactions may come from `window`, and from `total`."""


class Finish(NamedTuple):
    """This is all that the last steps need to know of the whole data."""

    book: Codebook
    uncertain: bool
    rival_groups: NDArray[np.int32] | None
    schema: Schema


class RecordCounts(NamedTuple):
    records: int
    """This counts the records that the data has rows for."""
    added: int
    """This counts the empty transactions that `window` and `total` added."""
    compared: list[pa.Array]
    """Each column that a contrast takes has the records' values here."""


def group_numbers(labels: pa.Array, groups: Iterable[Sequence[int]]) -> NDArray[np.int32] | None:
    """Return each label's group. Groups go by their first codes, in whatever order they were named."""
    distinct = sorted({tuple(sorted(set(codes))) for codes in groups if len(set(codes)) > 1})
    numbers = np.full(len(labels), NO_GROUP, np.int32)
    for number, codes in enumerate(map(list, distinct)):
        for taken in np.flatnonzero(numbers[codes] != NO_GROUP)[:1]:
            label = labels[codes[taken]].as_py()
            raise InputError(f"`exclusive` has {label!r} in two groups: join them, or leave it out of one")
        numbers[codes] = number
    return numbers if distinct else None


def finished(parts: Parts, finish: Finish) -> RecordCounts:
    """Turn the parts into databases, and add parts of empty transactions."""
    schema = finish.schema
    empty = [_empty_windows(parts, schema.window)] if schema.window else []
    if RECORD in finish.book.types and len(parts.held) > 1:
        parts.update(_completed, finish)
        bring_together(parts, RECORD)
        answers = parts.update(_database_of, finish)
    else:
        answers = parts.update(_both, finish)
    with_rows = sum(count for count, _ in answers)
    records = with_rows + sum(map(len, empty))
    if schema.total is not None:
        if not 0 <= (added := schema.total - records) <= MOST_ADDED:
            cause = "fewer than" if added < 0 else f"over the limit of {MOST_ADDED:,} more than"
            has = f"the {records:,} transactions that it has"
            raise Fault(None, f"`total` is {schema.total:,}, which is {cause} {has}")
        if added and schema.by:
            raise Fault(None, "the transactions with no row are in no group: give the groups as a list")
        kinds = finish.book.types
        carried = {role: pa.nulls(added, kind) for role, kind in kinds.items() if role.column is not None}
        if ids := kinds.get(RECORD, kinds.get(ID)):
            carried[ID] = pa.nulls(added, ids)
        empty.append(RawRows(np.zeros(added + 1, np.int64), np.empty(0, np.int32), None, carried=carried))
    for rows in filter(len, empty):
        extra = Parts(parts.store, [parts.store.share(rows)])
        answers += extra.update(_both, finish)
        parts.held += extra.held
    compared = map(pa.concat_arrays, zip(*(values for _, values in answers), strict=True))
    return RecordCounts(with_rows, sum(map(len, empty)), list(compared))


def _both(rows: RawRows, finish: Finish) -> tuple[PlainDatabase, Any]:
    return _database_of(_completed(rows, finish)[0], finish)


def _completed(rows: RawRows, finish: Finish) -> tuple[RawRows, None]:
    """Check that rivals sum to at most 1, and give the rows the items of their context."""
    labels, groups = finish.book.labels, finish.rival_groups
    values = rows.chances
    if values is None and (finish.uncertain or groups is not None):
        values = np.ones(len(rows.items))
    excess = None
    if groups is not None and values is not None:
        excess = fit_to_one(rows.offsets, groups[rows.items], values, scale=True)
    if excess and groups is not None:
        held = rows.items[rows.offsets[excess.owner] : rows.offsets[excess.owner + 1]]
        rivals = held[groups[held] == excess.group][:6].tolist()
        named = ", ".join(repr(labels[code].as_py()) for code in rivals)
        raise Fault(
            rows.at(excess.owner),
            f"the rival labels {named} have probabilities that sum to {excess.total:.7g}, above 1. Mend "
            "them or, if the labels can occur together, change `exclusive`",
        )
    rows.chances = values if finish.uncertain else None
    schema, known = finish.schema, {}
    for column, name in enumerate(schema.context, len(schema.columns)):
        codes = finish.book.codes_of(given := rows.carried.pop(Role("context", name)))
        if given.null_count:
            known[column] = np.flatnonzero(arrays.to_flags(given.is_valid()))
        ends = rows.offsets[1:][codes != MISSING]
        rows.items = np.insert(rows.items, ends, codes[codes != MISSING])
        rows.chances = None if rows.chances is None else np.insert(rows.chances, ends, 1.0)
        rows.offsets = rows.offsets + arrays.offsets_of(codes != MISSING)
    if schema.context and MARKS not in rows.carried:
        marks = marks_of(known, len(rows), len(schema.columns) + len(schema.context))
        rows.carried[MARKS] = marks.cast(MARKS_TYPE)
    return rows, None


def _database_of(rows: RawRows, finish: Finish) -> tuple[PlainDatabase, tuple[int, list[pa.Array]]]:
    """Make the rows of each id one record, in the order of their first rows."""
    ids, starts = rows.carried.get(ID), None
    groups = {role: own for role, own in rows.carried.items() if role.purpose == "group"}
    if RECORD in rows.carried:
        owners = ids_in(rows, RECORD)
        ids, groups = owners.labels, one_for_each(groups, owners, rows.at, noun="record")
        if len(ids) < len(rows):
            rows, starts = sorted_by(rows, owners)
    given = rows.carried.get(WEIGHT)
    weights = np.ones(len(rows)) if given is None else arrays.to_numpy(given, np.float64)
    one_group = np.zeros(len(rows), np.int32)
    if starts is not None and (excess := fit_to_one(starts, one_group, weights, scale=True)):
        raise Fault(
            None,
            f"the versions of record {shown_id(owners.labels[excess.owner])!r} have probabilities that sum "
            f"to {excess.total:.7g}, above 1. Give each row its probability of being the true one, or "
            "change `alternatives`",
            "versions",
        )
    if ids is not None and finish.schema.has_compound_ids and pa.types.is_string(ids.type):
        ids = pc.replace_substring(ids, JOINT, ", ")
    marks = rows.carried.get(MARKS)
    database = PlainDatabase.adopt(
        offsets=rows.offsets,
        items=rows.items,
        labels=finish.book.labels,
        row_probabilities=weights,
        item_probabilities=rows.chances,
        row_ids=ids,
        record_offsets=starts,
        unknown_marks=marks if marks is not None and marks.null_count < len(marks) else None,
        rival_groups=finish.rival_groups if finish.uncertain else None,  # Certain rivals never meet anyway.
    )
    return database, (len(database), [groups[Role("group", name)] for name in finish.schema.by])


def _windows_in(rows: RawRows) -> list[tuple[Role, pa.Array]]:
    """Return pairs, since Dask would make plain tuples of a dict's keys on their way here."""
    roles = (role for role in rows.carried if role in (SERIES, WINDOW) or role.column is not None)
    return [(role, rows.carried[role]) for role in roles]


def _empty_windows(parts: Parts, window: Window) -> RawRows:
    """Return the windows with no row between a key's first and last. Each has its neighbours' context."""
    found = list(map(dict, parts.ask(_windows_in)))
    carried = {role: pa.concat_arrays([own[role] for own in found]) for role in found[0]}
    numbers = arrays.to_numpy(carried.pop(WINDOW), np.int64)
    series = Encoded.of(carried[SERIES]).codes if SERIES in carried else np.zeros(len(numbers), np.int32)
    order = np.lexsort((numbers, series))
    gaps = np.where(np.diff(series[order]) == 0, np.diff(numbers[order]) - 1, 0)
    if gaps.sum(dtype=np.float64) > MOST_EMPTY_WINDOWS:
        start, end = window_starts(numbers[order[gaps.argmax() :][:2]], window).to_pylist()
        raise Fault(
            None,
            f"{gaps.sum():,} windows of {window.column!r} are empty, which is above the limit of "
            f"{MOST_EMPTY_WINDOWS:,}. The widest gap runs from {start} to {end}: mend a stray value, or "
            "take a larger `window`",
        )
    before, after = (np.repeat(side, gaps) for side in (order[:-1], order[1:]))
    steps = np.arange(len(before)) - np.repeat(arrays.offsets_of(gaps)[:-1], gaps)
    for role, values in carried.items():
        left, right = (values.take(arrays.to_arrow(side)) for side in (before, after))
        carried[role] = nulled(left, ~arrays.to_flags(pc.equal(left, right)))
    starts = window_starts(numbers[before] + steps + 1, window)
    carried[ID] = joined_ids([carried.pop(SERIES), starts]) if SERIES in carried else starts
    return RawRows(np.zeros(len(before) + 1, np.int64), np.empty(0, np.int32), None, carried=carried)
