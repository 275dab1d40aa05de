"""The long layout: each row is one item of a transaction."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from dpfci.database import arrays
from dpfci.readers import reading as usual
from dpfci.readers.advice import Choice, Doubt
from dpfci.readers.draft import Draft
from dpfci.readers.entries import Entries, by_row
from dpfci.readers.reading import ITEM_PROBABILITIES, plain
from dpfci.readers.tables.evidence import (
    HEAD,
    ID,
    LOOKED_AT,
    Claim,
    Weight,
    holds_labels,
    is_plural,
    separated,
    zeros,
)
from dpfci.readers.tables.keys import Key, first_of_each, paired
from dpfci.readers.tables.roles import Roles, is_quantity
from dpfci.readers.tables.sheet import MISSING, WORD, Column, Encoded, Sheet
from dpfci.wording import note, summary

_EVENT = re.compile(
    rf"(sales|pos)?(invoice|order|receipt|bill|ticket|basket|cart|transaction|trans|txn|session|visit|image|photo){ID}?"
)
_PARTY = re.compile(rf"(member|customer|cust|client|user|shopper|buyer|patient|household|card|account){ID}?")
_TIME = re.compile(r".*(date|time|timestamp)|day|datum")
_ITEM_NAMES = (
    re.compile(r"(item|product|article|goods?)(name|description|desc|title)?|description|descr?"),
    re.compile(r".*(item|product|article|sku|stockcode|movie|category|(class|label|tag)(id|name)).*"),
)
"""Names of a column of items, the best first."""
_CODE = r"^[\pL#_ -]{0,12}[0-9][0-9/_-]*$"
_RANGE = r"^[0-9]{1,3}-[0-9]{1,3}$"
_LONGEST_TRANSACTION = 100
"""On average, for a key that only its cells give away. A sorted attribute has longer runs."""
_OFFERED, _MANY = 3, 8
_CONDITION = "each row is one item of a transaction"


def for_long(roles: Roles) -> Iterator[Claim]:
    """A key that repeats, beside a column whose cells seldom repeat within it."""
    item, key = roles.item, roles.key
    if (item and item.holds_lists) or roles.reading.quantity is True:
        return
    if (roles.independent and (not item or is_plural(item))) or (
        roles.alternatives and not (item or roles.ids_repeat)
    ):
        return
    if item and key and all(column.readable for column in (item, *key.columns)):
        roles.sheet.each(lambda column: column.encoded, [*key.columns, item])  # Side by side.
    free = [column for column in roles.others if not is_quantity(column)]
    if item and roles.alternatives and not key and not is_plural(item):
        plainly = not (separated(item) or any(column.readable for column in free))
        yield Claim(Weight.FAIR if plainly else Weight.WEAK, "each row is a version with one item", {})
        yield from _searched(roles, free)
    elif item and key and (key.repeats or roles.quantity):
        yield Claim(Weight.WEAK if is_plural(item) and separated(item) else Weight.FAIR, _CONDITION, {})
    elif key and not item and key.repeats and len(free) == 1 and holds_labels(free[0]):
        yield Claim(Weight.STRONG, _CONDITION, {})
    elif not (item and is_plural(item) and separated(item.head(HEAD))):
        if item and key and not is_plural(item):
            named = roles.reading.item is not None
            singular = named and plain(item.name) in usual.ITEMS
            settled = (named or not any(column.readable for column in free)) and (
                singular or not separated(item)
            )
            yield Claim(Weight.FAIR if settled else Weight.WEAK, "each cell is one item", {})
        if not (item and roles.reading.transaction):
            yield from _searched(roles, free)


def _searched(roles: Roles, free: list[Column]) -> Iterator[Claim]:
    """The likeliest pairs of a key and a column of items, where their names are not the usual ones."""
    holding = roles.sheet.each(holds_labels, free[:LOOKED_AT])
    labels = list(itertools.compress(free, holding))
    for key, called in _keys(roles, labels):
        rest = [column for column in labels if column not in key.columns]
        items, known = ([roles.item], True) if roles.item else _items(key, rest)
        grouping = roles.sheet.rows >= 1.4 * key.distinct
        if key is not roles.key and not known and (roles.key or not grouping or zeros(free) > 1 / 3):
            continue
        numbered = _is_coded(key.columns[0]) and (called or _are_serials(key))
        weight = Weight.STRONG if (called and known) or (numbered and grouping) else Weight.WEAK
        for column in items:
            options = {} if roles.reading.transaction else {"transaction": key.names}
            options |= {} if roles.reading.item is not None else {"item": column.name}
            yield Claim(Weight.WEAK if key is roles.key and not known else weight, _CONDITION, options)


def _keys(roles: Roles, columns: list[Column]) -> list[tuple[Key, bool]]:
    """The likeliest keys that repeat, and whether their names say so."""
    if roles.key and (roles.key.repeats or roles.reading.transaction):
        return [(roles.key, True)]
    columns = (
        roles.index
        + columns
        + [column for column in roles.others[:1] if roles.item and column not in columns]
    )
    readable = [column for column in columns if column.readable]
    roles.sheet.each(lambda column: column.encoded, readable)
    keys = [key for key in (Key([column]) for column in readable) if key.repeats]
    times = [column for column in columns if _TIME.fullmatch(plain(column.name))][:1]

    def timed(key: Key) -> list[Key]:
        """A customer's purchases on different days are different transactions."""
        both = Key(key.columns + times)
        return [both] if times and both.repeats and both.distinct >= 1.1 * key.distinct else []

    def called(pattern: re.Pattern[str]) -> list[Key]:
        return [key for key in keys if pattern.fullmatch(plain(key.names[0]))]

    if events := called(_EVENT):
        return [(each, True) for key in events[:_OFFERED] for each in (key, *timed(key))]
    if roles.key:
        return []
    if parties := called(_PARTY):
        return [((timed(key) or [key])[0], True) for key in parties[:_OFFERED]]
    likely = [key for key in keys if _is_keylike(key, roles)] or (
        keys if roles.item and not is_plural(roles.item) else []
    )
    return [(each, False) for key in likely[:_OFFERED] for each in (*timed(key), key)]


def _is_keylike(key: Key, roles: Roles) -> bool:
    """Many values that are codes or come in runs, each on a few rows."""
    column, rows = key.columns[0], roles.sheet.rows
    if key.distinct < max(2, rows / _LONGEST_TRANSACTION):
        return False
    leading = column in (*roles.index, *roles.others[:1])
    if np.count_nonzero(np.diff(key.codes)) < 1.1 * key.distinct - 1:
        early = leading or column in roles.others[:2]
        return (leading and _is_coded(column)) or (early and key.distinct >= _MANY) or _are_serials(key)
    called = re.search(f".{ID}$", plain(column.name)) and (leading or key.distinct >= _MANY)
    return _is_coded(column) and bool(called or (leading and _are_serials(key)))


def _is_coded(column: Column) -> bool:
    labels = column.encoded.labels.cast(pa.string())
    return _all(labels, _CODE) and not _all(labels, _RANGE)


def _are_serials(key: Key) -> bool:
    """Many numbers of three digits or more, which are no years."""
    labels = key.columns[0].encoded.labels.cast(pa.string())
    return bool(key.distinct >= _MANY) and _all(labels, "[0-9]{3}") and not _all(labels, "^(19|20)[0-9]{2}$")


def _items(key: Key, columns: list[Column]) -> tuple[list[Column], bool]:
    """The likeliest columns of items beside a key, and whether their names say so."""

    def varies(column: Column, least: float) -> bool:
        pairs = Key([*key.columns, column])
        return pairs.distinct > key.distinct and pairs.distinct >= least * int((pairs.codes >= 0).sum())

    columns = [column for column in columns if column.readable and not _TIME.fullmatch(plain(column.name))]
    for pattern in _ITEM_NAMES:
        if named := [
            column for column in columns if pattern.fullmatch(plain(column.name)) and varies(column, 0)
        ]:
            return named[:_OFFERED], True
    recurring = [column for column in columns if column.height < _MANY or Key([column]).repeats]
    found = [column for column in recurring if varies(column, 0.8)]
    words = [column for column in found if column.content == "words"]
    return (words or [column for column in found if len(columns) <= _OFFERED])[:_OFFERED], False


def _all(labels: pa.Array, pattern: str) -> bool:
    head = labels[:1000]
    return bool(pc.match_substring_regex(head, pattern).true_count == len(head))


def from_long(roles: Roles) -> Draft:
    assert roles.item
    sheet, records = roles.sheet, roles.alternatives
    if roles.key:
        # Versions may be numbered anew in each record.
        key = Key([*records.columns, *roles.transaction]) if records else roles.key
        sheet.each(lambda column: column.encoded, [*key.columns, roles.item])
        key.refuse_missing(sheet.cell, "transaction")
        rows, ids = key.encoded()
    else:
        rows, ids = np.arange(sheet.rows, dtype=np.int32), arrays.to_arrow(np.arange(sheet.rows))
    codes, labels = roles.item.encoded
    empty = codes == MISSING
    chances = row_chances = None
    of_rows = roles.row_probability if roles.key else roles.weights
    if column := of_rows:
        values = column.probabilities(sheet.cell(column))
        row_chances = first_of_each(rows, values)
        if (differs := row_chances[rows] != values).any():
            row = int(differs.argmax())
            raise Doubt(
                f"{sheet.cell(column)(row)}: transaction {ids[rows[row]].as_py()!r} has both probability "
                f"{values[row]} and {row_chances[rows[row]]}, so it is no row probability",
                _as_other_than_rows(roles, column),
            )
    if (column := roles.probability) and column is not of_rows:
        chances = column.probabilities(sheet.cell(column), empty)
        settled = of_rows or roles.reading.probability is not None or plain(column.name) in ITEM_PROBABILITIES
        # A glance at the first rows nearly always rules the other reading out.
        alike = not settled and _alike(rows[:1000], chances[:1000]) and _alike(rows, chances)
        if alike and chances.min() < 1 and (records or not _alike(rows, codes)):
            raise Doubt(
                f"{sheet.name}: column {column.name!r} is the same throughout each transaction",
                [
                    Choice({"row_probability": column.name}, "a transaction exists whole or not at all"),
                    Choice({"probability": column.name}, "each item is uncertain on its own"),
                ],
            )
    said = note(np.count_nonzero(empty), "row", "with no item")
    if roles.quantity:
        bought = _bought(rows, codes, _amounts(roles.quantity, sheet, empty))
        codes = np.where(bought, codes, np.int32(MISSING))
        said = summary(said, note(np.count_nonzero(~bought & ~empty), "row", "of no purchase"))
    draft = by_row(
        [Entries(rows, codes, chances)],
        len(ids),
        labels,
        (lambda row: f"{sheet.name}, transaction {ids[row].as_py()!r}") if roles.key else sheet.place,
    )
    draft.row_probabilities, draft.row_ids, draft.reading = row_chances, ids, said
    if records:
        of_record, names = records.encoded()
        draft.record_ids = Encoded(first_of_each(rows, of_record), names).to_arrow()
    return draft


def _as_other_than_rows(roles: Roles, column: Column) -> list[Choice]:
    """For row probabilities that differ within a transaction."""
    as_items = [Choice({"probability": column.name}, "it is the items'")]
    as_versions = [Choice({"alternatives": True}, "each row is a version with one item")]
    unnamed = roles.reading.row_probability is None and not roles.probability
    return as_items * unnamed + as_versions * (roles.reading.alternatives is None)


def _alike(rows: NDArray[np.int32], values: NDArray[Any]) -> bool:
    """Whether the values are the same throughout each transaction."""
    return bool((first_of_each(rows, values)[rows] == values).all())


def _amounts(column: Column, sheet: Sheet, excused: NDArray[np.bool_]) -> NDArray[np.float64]:
    amounts = column.amounts()
    amounts[excused] = 0
    if (faulty := ~np.isfinite(amounts)).any():
        row = int(faulty.argmax())
        cause = (
            f"quantity {column.spelling(row)[:60]!r} is not a number"
            if amounts[row] == WORD
            else "the quantity is missing"
        )
        words = column.encoded.labels.cast(pa.string())
        harmless = not pc.match_substring_regex(words, r"^[-(\x{2212}]|^0([^.,]|$)|-$").true_count
        raise Doubt(
            f"{sheet.cell(column)(row)}: {cause}",
            [Choice({"quantity": False}, "every row is a purchase")] * harmless,
        )
    return amounts


def _bought(
    rows: NDArray[np.int32], codes: NDArray[np.int32], amounts: NDArray[np.float64]
) -> NDArray[np.bool_]:
    """The rows with an amount above 0, of an item whose total in the transaction is above 0 too."""
    bought, returned = amounts > 0, amounts < 0
    if returned.any():
        transactions, items = np.zeros(rows.max() + 1, bool), np.zeros(codes.max() + 2, bool)
        transactions[rows[returned]] = items[codes[returned]] = True
        open_rows = np.flatnonzero(transactions[rows] & items[codes])
        pairs, own = paired(rows[open_rows], codes[open_rows]), amounts[open_rows]
        # 0.1 + 0.2 - 0.3 is nothing, whatever rounding leaves of it.
        bought[open_rows] &= (np.bincount(pairs, own) > 1e-12 * np.bincount(pairs, abs(own)))[pairs]
    return bought
