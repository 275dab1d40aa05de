"""The table of layouts, and the one rule that chooses among them.

A layout is taken if it alone is claimed, on evidence that is at least fair, and needs no option confirmed.
Otherwise the claims become the choices of a `Doubt`.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dpfci.database.limits import check_size
from dpfci.errors import InputError
from dpfci.readers.advice import Choice, Doubt, Loaded
from dpfci.readers.draft import Draft
from dpfci.readers.groups import groups_in
from dpfci.readers.reading import RESULT_COLUMNS, Reading, plain
from dpfci.readers.tables import explicit, lists, long, mixed, slots, versions, wide
from dpfci.readers.tables.evidence import Claim, Weight, is_plural
from dpfci.readers.tables.keys import Key
from dpfci.readers.tables.roles import Roles, assign, listed
from dpfci.readers.tables.sheet import WORD, Column, Sheet
from dpfci.wording import counted, summary

_MARGIN = re.compile(r"(?i)[-\N{EN DASH}#%]+|[(\[]\D*[)\]]|no\.|units?|(?:grand )?totals?:?|sum")
_NO_PROBABILITY = re.compile(r"price|cost|discount|tax|amount|total|sales|profit|area")


class Layout(NamedTuple):
    claims: Callable[[Roles], Iterator[Claim]]
    build: Callable[[Roles], Draft]
    needs: tuple[str, ...] = ()
    """The roles that must have a column."""


LAYOUTS = {
    "long": Layout(long.for_long, long.from_long, ("item", "transaction")),
    "lists": Layout(lists.for_lists, lists.from_lists, ("item",)),
    "slots": Layout(slots.for_slots, slots.from_slots),
    "attributes": Layout(wide.for_attributes, mixed.from_attributes),
    "matrix": Layout(wide.for_matrix, wide.from_matrix),
}


def from_table(sheet: Sheet, reading: Reading) -> Loaded:
    check_size(sheet.rows, f"rows in {sheet.name}")
    names, sheet.threaded = [column.name for column in sheet.columns], not reading.partial
    if reading.settled:
        explicit.conform(sheet, reading)
    elif sheet.rows == 0:
        raise InputError(f"{sheet.name} holds no transactions")
    elif reading.item is None and set(names) >= RESULT_COLUMNS:
        raise Doubt(
            f"{sheet.name} is a result of dpfci, not transactions. For its rules, give the transactions "
            "as `data`",
            [Choice({"item": "itemset"}, "its itemsets are to be mined all the same")],
        )
    layout = reading.layout or ("attributes" if reading.measured_columns else _chosen(assign(sheet, reading)))
    roles = assign(sheet, replace(reading, layout=layout))
    roles.layout_named = bool(reading.layout)
    if not reading.settled:
        _check_roles(roles, layout)
    elif reading.settled.margins:
        refuse_margins(roles, layout)
    if roles.alternatives:
        roles.alternatives.refuse_missing(sheet.cell, "record")
    draft = LAYOUTS[layout].build(roles)
    ids = roles.key or (Key(roles.index) if len(roles.index) == 1 else None)
    if layout != "long":
        if roles.weights:
            _ask_about_score(roles, draft)
            draft.row_probabilities = roles.weights.probabilities(sheet.cell(roles.weights))
        draft.row_ids = ids.by_row() if ids else None
        draft.record_ids = roles.alternatives.encoded().to_arrow() if roles.alternatives else None
    if draft.row_probabilities is not None:
        versions.ask_about_repeats(roles, draft.row_probabilities)
    draft.source, draft.reading = sheet.name, _summary(roles, layout, ids, draft)
    draft.clues.left_out = tuple(column.name for column in roles.ignored)
    loaded = draft.finish(replace(roles.reading, ignore=roles.ignored_items), names)
    return loaded._replace(
        reading=reading if reading.settled else explicit.spelled_out(loaded.reading, roles),
        groups=roles.by and groups_in(roles, roles.by),
    )


def _ask_about_score(roles: Roles, draft: Draft) -> None:
    """Beside columns of probabilities, one called `score` or `confidence` may be anything."""
    column = roles.probability
    if not column or roles.item or roles.reading.probability is not None or draft.item_probabilities is None:
        return
    if not plain(column.name).startswith("prob") and len(draft.clues.score_columns or ()):
        raise Doubt(
            f"{roles.sheet.name}: both column {column.name!r} and the items have probabilities. Rename it if "
            "it is an item",
            [
                Choice({"probability": column.name}, "it is the probability that the row is true"),
                Choice({"ignore": [column.name]}, "it is none"),
            ],
        )


def _chosen(roles: Roles) -> str:
    claims = [(name, claim) for name, layout in LAYOUTS.items() for claim in layout.claims(roles)]
    claims = [(name, claim) for name, claim in claims if claim.weight == Weight.STRONG] or claims
    if len(claims) == 1 and claims[0][1].weight >= Weight.FAIR and not claims[0][1].options:
        return claims[0][0]
    choices = []
    for name, claim in claims:
        implied = claim.options and name not in ("slots", "attributes")
        choices.append(
            Choice(claim.options if implied else {"layout": name} | claim.options, claim.condition)
        )
    if roles.weights and (not roles.item or is_plural(roles.item) or roles.item.holds_lists):
        as_long = [choice for choice, (name, _) in zip(choices, claims, strict=True) if name == "long"]
        if len(as_long) < len(claims) or not roles.key:
            versions.ask_about_repeats(
                roles, roles.weights.probabilities(roles.sheet.cell(roles.weights)), as_long
            )
    raise Doubt(_problem(roles, [name for name, _ in claims]), choices)


def _problem(roles: Roles, claimed: list[str]) -> str:
    sheet = roles.sheet
    if roles.key and roles.key.repeats:
        return f"{sheet.name}: the ids in {listed(roles.transaction)} repeat"
    odd = [column for column in roles.others if column.content in ("numbers", "words") and column.readable]
    if odd and "matrix" in claimed:
        rows, values, _ = odd[0].cells
        row = int(rows[np.argmax((values > 1) | (values < 0))]) if values is not None else 0
        cell = odd[0].spelling(row)[:60]
        return f"{sheet.cell(odd[0])(row)}: {cell!r} is no probability, so this is no matrix as it stands"
    problem = f"{sheet.name}: the columns {listed(sheet.columns)} do not settle how the table is to be read"
    return problem + ". Name its `layout`, and its columns with `transaction`, `item` or `ignore`" * (
        not claimed
    )


def _check_roles(roles: Roles, layout: str) -> None:
    """The layout has its columns, no unused one looks like the probabilities, and every row is data."""
    sheet = roles.sheet
    for role in LAYOUTS[layout].needs:
        if not (getattr(roles, role) or (role == "transaction" and roles.alternatives)):
            raise Doubt(
                f"{sheet.name}: the {layout} layout needs `{role}`. The columns are {listed(sheet.columns)}",
                [Choice(claim.options, claim.condition) for claim in LAYOUTS[layout].claims(roles)],
            )
    if roles.item and not (roles.probability or roles.row_probability):
        for column in roles.others:
            if not _NO_PROBABILITY.search(plain(column.name)) and column.content == "fractions":
                raise Doubt(
                    f"{sheet.name}: column {column.name!r} looks like probabilities",
                    [
                        Choice({"probability": column.name}, "it holds them"),
                        Choice({"ignore": [column.name]}, f"{column.name!r} holds none"),
                    ],
                )
    if not roles.layout_named:
        refuse_margins(roles, layout)
        if layout == "attributes" and sheet.rows > 2 and all(map(_has_unit, roles.others)):
            raise InputError(f"{sheet.place(0)} seems to be a row of units. Start the line with '# '")


def _has_unit(column: Column) -> bool:
    """Whether a column of numbers starts with something like `-` or `(kg)`."""
    return (
        column.typed
        and bool(_MARGIN.fullmatch(column.spelling(0).strip()))
        and not (column.numbers()[1:] == WORD).any()
    )


def refuse_margins(roles: Roles, layout: str) -> None:
    """A spreadsheet's first row may give units, and its last one totals."""
    sheet, ids = roles.sheet, next(iter(roles.transaction or roles.index), None)
    if not (ids and ids.typed):
        return

    def is_margin(row: int) -> bool:
        return bool(_MARGIN.fullmatch(ids.spelling(row).strip()))

    for row, neighbour in ((0, 1), (sheet.rows - 1, sheet.rows - 2)):
        if sheet.rows > 1 and is_margin(row) and not is_margin(neighbour):
            worded = ids.spelling(neighbour).strip().isalpha()
            raise Doubt(
                f"{sheet.cell(ids)(row)}: {ids.spelling(row)!r} seems to head a row of units or totals. "
                "Start the line with '# '",
                [Choice({"layout": layout}, "it is a transaction")] * worded,
            )


def _summary(roles: Roles, layout: str, ids: Key | None, draft: Draft) -> str:
    said = [f"{layout} layout"]
    if ids:
        said.append("transaction " + " and ".join(repr(name or "index") for name in ids.names))
    if roles.item:
        said.append(f"item {roles.item.name!r}")
    else:
        said.append(
            f"items from {counted(len(roles.others), 'column')}"
            + " of amounts" * (roles.reading.quantity is True)
        )
    of_rows = roles.row_probability or (None if draft.row_probabilities is None else roles.probability)
    for column in filter(None, (roles.probability, roles.row_probability)):
        said.append(f"{'row' if column is of_rows else 'item'} probability {column.name!r}")
    if roles.alternatives:
        said.append(
            "alternatives " + " and ".join(repr(name or "index") for name in roles.alternatives.names)
        )
    if roles.quantity:
        said.append(f"quantity {roles.quantity.name!r}")
    if unused := roles.ignored + (roles.others if roles.item else []):
        said.append(f"left out {listed(unused)}")
    return summary(*said, draft.reading, *roles.sheet.notes)
