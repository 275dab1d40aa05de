"""The layout `slots` is claimed by cells packed to the left, whose values wander between the columns."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from dpfci.readers import names
from dpfci.readers.codes import MISSING
from dpfci.readers.decode.wide import slot_labels
from dpfci.readers.infer.claims import Claim, Weight, set_aside
from dpfci.readers.infer.evidence import HEAD, Field
from dpfci.readers.infer.roles import Roles, is_plural
from dpfci.readers.infer.spread import Spread, numbered, stem
from dpfci.readers.table import Table


def claims(roles: Roles) -> Iterator[Claim]:
    item, options = roles.item, roles.options
    if options.item or options.quantity or (item and item.column.holds_lists):
        return
    fields = [item, *roles.others] if item else roles.others
    if (paired := _paired(fields)) and not roles.ids_repeat:
        yield paired
    counted = [fields[place] for place in numbered([own.title for own in fields])]
    called = bool(counted) and names.is_like(stem(counted[0].title), names.ITEM_STEM)
    if (item and (not called or roles.ids_repeat)) or not all(map(_may_be_slot, counted[:1])):
        return
    roles.evidence.look_at(counted or fields)
    slots = counted or [own for own in fields if own.content == "words" and own.column.rows is None]
    enough = len(slots) >= max(2, 0 if called else len(fields) / 2)
    if not (enough and slots[0].holds_labels and all(map(_may_be_slot, slots))):
        return
    rows = _first_rows(slots[:HEAD])
    if len(slots) == len(fields) > 2 and _opens_with_ids(rows):
        slots, rows = slots[1:], [row[1:] for row in rows]
    spread = Spread.of(rows)
    padded = spread.packed and spread.uneven > 0 and spread.doubled <= 0.3
    item_words = called and slots[0].content == "words"
    if (item_words and padded) or (spread.like_baskets and (item_words or (counted and padded))):
        weight = Weight.STRONG
    elif (
        (item_words and spread.doubled <= 0.05)
        or (spread.like_baskets and spread.wandering >= 0.5)
        or (padded and (spread.wandering > 0 or (counted and not stem(counted[0].title))))
    ):
        weight = Weight.WEAK
    else:
        return
    # A first slot may be called `item`, but `Item(s)` counts or repeats the slots.
    taken = {*slots, item if item and not is_plural(item) else None}
    aside = set_aside(roles, [own for own in fields if own not in taken])
    yield Claim(weight, "each cell is an item, whatever its column", aside)


def _paired(fields: list[Field]) -> Claim | None:
    """A classifier's best labels each have a column of scores, whose name has the same number."""
    by_number: dict[str, dict[str, Field]] = {}
    for own in fields[:HEAD]:
        if digits := "".join(filter(str.isdigit, own.plain)):
            by_number.setdefault(own.plain.replace(digits, "#"), {})[digits] = own
    runs = [run for run in by_number.values() if len(run) > 1 and next(iter(run)) in ("0", "1", "00", "01")]
    numeric = {
        own
        for run in runs
        for own in run.values()
        if len(runs) > 1 and (own.holds_scores or own.content == "flags")
    }
    scores = [
        run
        for run in runs
        if numeric.issuperset(run.values()) and any(own.holds_scores for own in run.values())
    ]
    for labels in runs:
        for run in scores:
            first, second = [*labels.values()][:2]
            if run is labels or run.keys() != labels.keys():
                continue
            if first.readable and first.holds_labels and not first.stats.uneven:
                best, next_best = (set(own.sample.encoded.labels.to_pylist()) for own in (first, second))
                items, chances = ([own[key].name for key in labels] for own in (labels, run))
                weight = Weight.STRONG if best & next_best else Weight.WEAK
                condition = "each label has its probability beside it"
                return Claim(weight, condition, {"item": items, "probability": chances})
    return None


def _may_be_slot(field: Field) -> bool:
    return not field.column.zeros and field.readable and field.content != "fractions"


def _first_rows(slots: list[Field]) -> list[list[str]]:
    columns = []
    for field in slots:
        codes, labels = slot_labels(field.first(HEAD))
        columns.append(np.array([*labels.cast(pa.string()).to_pylist(), ""], object)[codes])
    return list(np.transpose(columns).tolist())


def _opens_with_ids(rows: list[list[str]]) -> bool:
    """Tell whether each first cell is one of a kind, while the other cells wander."""
    firsts, rest = {row[0] for row in rows}, [row[1:] for row in rows]
    unique = len(firsts) == len(rows) > 3 and firsts.isdisjoint(cell for row in rest for cell in row)
    return unique and Spread.of(rest).like_baskets


def _miscounts(table: Table, first: Any, *slots: Any) -> int:
    filled = np.zeros(table.rows)
    for rows, column in (table[name].filled() for name in slots):
        filled[slice(None) if rows is None else rows] += slot_labels(column).codes != MISSING
    return int(np.count_nonzero(table[first].numbers() != filled))


def leave_out_count(roles: Roles) -> None:
    """A first column that says how many of the slots are filled is not a slot."""
    first, *slots = roles.others
    if len(slots) < 2 or roles.options.item or first.content == "words" or slots[0].content != "words":
        return
    if not roles.evidence.one(_miscounts, *(own.name for own in roles.others)):
        roles.ignored.append(roles.others.pop(0))
