"""The slots layout: each row is a transaction, and each cell an item, whatever its column."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from dpfci.readers.draft import Draft
from dpfci.readers.tables import sorts
from dpfci.readers.tables.evidence import (
    HEAD,
    Claim,
    Weight,
    holds_labels,
    is_plural,
    set_aside,
)
from dpfci.readers.tables.roles import Roles
from dpfci.readers.tables.sheet import MISSING, Column, SparseColumn
from dpfci.readers.tables.sorts import gathered, slot_labels
from dpfci.readers.tables.spread import Spread, is_item_stem, numbered, stem


def for_slots(roles: Roles) -> Iterator[Claim]:
    """Cells packed to the left, whose values wander between columns that are at most numbered."""
    item = roles.item
    if roles.reading.item is not None or roles.reading.quantity or (item and item.holds_lists):
        return
    columns = [column for column in roles.sheet.columns if column is item] + roles.others
    counted = [columns[place] for place in numbered([column.name for column in columns])]
    called = bool(counted) and is_item_stem(stem(counted[0].name))
    if item and (not called or roles.ids_repeat):
        return
    slots = counted or [column for column in columns if column.content == "words"]
    if len(slots) < max(2, 0 if called else len(columns) / 2) or not holds_labels(slots[0]):
        return
    if not all(map(_may_be_slot, slots)):
        return
    rows = _first_rows(slots)
    if len(slots) == len(columns) > 2 and _opens_with_ids(rows):
        slots, rows = slots[1:], [row[1:] for row in rows]
    spread = Spread.of(rows)
    padded = spread.packed and spread.uneven > 0 and spread.doubled <= 0.3
    item_words = called and slots[0].content == "words"
    if (item_words and padded) or (spread.like_baskets and (item_words or (counted and padded))):
        weight = Weight.STRONG
    elif (
        (item_words and spread.doubled <= 0.05)
        or (spread.like_baskets and spread.wandering >= 0.5)
        or (padded and (spread.wandering > 0 or (counted and not stem(counted[0].name))))
    ):
        weight = Weight.WEAK
    else:
        return
    # A first slot may be called `item`, but `Item(s)` counts or repeats the slots.
    further = [
        column for column in columns if column not in slots and not (column is item and not is_plural(item))
    ]
    yield Claim(weight, "each cell is an item, whatever its column", set_aside(roles, further))


def _may_be_slot(column: Column) -> bool:
    return not isinstance(column, SparseColumn) and column.readable and column.content != "fractions"


def _first_rows(slots: list[Column]) -> list[list[str]]:
    cells = []
    for column in slots:
        codes, labels = slot_labels(column.head(HEAD))
        cells.append(np.array([*labels.cast(pa.string()).to_pylist(), ""], object)[codes])
    return np.transpose(cells).tolist()


def _opens_with_ids(rows: list[list[str]]) -> bool:
    """Whether each first cell is one of a kind, while the other cells wander."""
    firsts, rest = {row[0] for row in rows}, [row[1:] for row in rows]
    unique = len(firsts) == len(rows) > 3 and firsts.isdisjoint(cell for row in rest for cell in row)
    return unique and Spread.of(rest).like_baskets


def from_slots(roles: Roles) -> Draft:
    if not roles.reading.settled:
        _leave_out_count(roles)
    draft, _ = gathered(roles, dict.fromkeys(roles.others, sorts.slot))
    draft.relabel(draft.labels)
    return draft


def _leave_out_count(roles: Roles) -> None:
    """A first column that says how many of the slots are filled is no slot."""
    first, *slots = roles.others
    if len(slots) > 1 and first.content != "words":
        filled = sum(slot_labels(column).codes != MISSING for column in slots)
        if (first.numbers() == filled).all() and slots[0].content == "words":
            roles.ignored.append(roles.others.pop(0))
