"""The attributes and matrix layouts: each row is a transaction, and a column's name is part of its items."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow.compute as pc

from dpfci.database.limits import check_size
from dpfci.errors import InputError
from dpfci.readers.draft import Draft
from dpfci.readers.tables import sorts
from dpfci.readers.tables.evidence import (
    Claim,
    Weight,
    holds_labels,
    is_plural,
    names_rows,
    set_aside,
    zeros,
)
from dpfci.readers.tables.roles import Roles, is_quantity
from dpfci.readers.tables.sheet import Column
from dpfci.readers.tables.sorts import gathered


def for_attributes(roles: Roles) -> Iterator[Claim]:
    """Words, in more than a few of the columns."""
    columns = _wide_columns(roles)
    if not columns or roles.reading.quantity:
        return
    words, flags, fractions, numbers = (
        [column for column in columns if column.content == content]
        for content in ("words", "flags", "fractions", "numbers")
    )
    unreadable = [column for column in words if not column.readable]
    lone = len(fractions) == 1 and not (roles.probability or roles.row_probability)
    options: dict[str, Any] = {"probability": fractions[0].name} if lone else {}
    if ignored := unreadable + fractions[lone:]:
        options["ignore"] = [column.name for column in ignored]
    # Columns of numbers are attributes only where they do not look like a matrix, with or without row names.
    if fractions and 2 * len(words) < len(columns):
        return
    if not words and (not numbers or zeros(numbers + flags) >= 1 / 3 or any(map(_is_mistyped, numbers))):
        return
    if words and not fractions and _may_be_amounts(words, flags + numbers) and any(for_matrix(roles)):
        return
    plain_table = words and 2 * len(flags) <= len(columns) and not roles.item
    weight = Weight.FAIR if plain_table and not (roles.key and roles.key.repeats) else Weight.WEAK
    yield Claim(weight, "a cell is an item together with its column's name", options)


def from_attributes(roles: Roles) -> Draft:
    check_size(roles.sheet.rows * len(roles.others), f"cells in {roles.sheet.name}")
    draft = gathered(roles, [(column, sorts.word) for column in roles.others])
    # Column `a` with cell `b=c` and column `a=b` with cell `c` are spelled alike.
    if len(pc.unique(draft.labels)) < len(draft.labels):
        raise InputError(
            f"{roles.sheet.name}: two columns give the same item. Rename those with '=' in their names"
        )
    return draft


def for_matrix(roles: Roles) -> Iterator[Claim]:
    """Numbers in most of the columns: in [0, 1], or else amounts of which many are 0."""
    columns, amounts = _wide_columns(roles), roles.reading.quantity is True
    odd = [column for column in columns if holds_labels(column) and not _is_mistyped(column)]
    labels = [
        column
        for column in odd
        if column.content == "words" or (column is columns[0] and not roles.key and names_rows(column))
    ]
    rest = [column for column in columns if column not in labels]
    counts = [column for column in odd if column not in labels]
    fractions = any(column.content == "fractions" for column in rest)
    mostly_counts = 2 * len(counts) >= len(rest)
    if not rest:
        return
    if not (labels if amounts else odd):
        repeats = roles.key and roles.key.repeats and not roles.reading.transaction
        weight = Weight.WEAK if repeats or roles.item else Weight.FAIR
        yield Claim(weight, "each row is a transaction, and each column an item", {})
    elif amounts:
        yield Claim(Weight.WEAK, "only the other columns hold amounts", set_aside(roles, labels))
    elif counts and (zeros(rest) > 0 if mostly_counts else zeros(counts) > 0 and not fractions):
        if _may_be_amounts(labels, rest):
            yield Claim(Weight.WEAK, "the cells are amounts", set_aside(roles, labels) | {"quantity": True})
    elif 2 * len(odd) < len(columns) or (fractions and 2 * len(odd) == len(columns)):
        yield Claim(Weight.WEAK, "each other column is an item", set_aside(roles, odd))


def _may_be_amounts(labels: list[Column], numeric: list[Column]) -> bool:
    """Beside words that do not name the rows, numbers are more likely attributes, unless most are 0."""
    if all(map(names_rows, labels)):
        return all(column.content != "words" for column in labels) or (
            len(numeric) > 1 and zeros(numeric) >= 1 / 3
        )
    return len(numeric) > 2 * len(labels) and zeros(numeric) >= 0.5


def from_matrix(roles: Roles) -> Draft:
    sort = sorts.amount if roles.reading.quantity is True else sorts.chance
    draft = gathered(roles, [(column, sort) for column in roles.others])
    if draft.item_probabilities is not None and (probability := roles.probability or roles.row_probability):
        uncertain = next(column for column in roles.others if column.cells.values is not None)
        raise InputError(
            f"{roles.sheet.name}: both the rows (column {probability.name!r}) and the items (column "
            f"{uncertain.name!r}) have probabilities, but data has them on one or the other: `ignore` "
            "one, or rename it if it is an item"
        )
    return draft


def _wide_columns(roles: Roles) -> list[Column]:
    """Those that might give items. One called `item` or `label` is among them only if in doubt."""
    item = roles.item
    if roles.quantity or (
        item
        and (
            roles.reading.item is not None
            or not any(column.readable for column in roles.others)
            or item.holds_lists
            or is_plural(item)
            or (roles.key and (roles.key.repeats or all(map(is_quantity, roles.others))))
        )
    ):
        return []
    columns = [item] * bool(item) + roles.others
    roles.sheet.each(lambda column: column.content, filter(None, columns))
    return list(filter(None, columns))


def _is_mistyped(column: Column) -> bool:
    """Whether numbers are probabilities but for a few, which the reader of the column will point out."""
    values = column.cells.values if column.content == "numbers" else None
    if values is None:
        return False
    fractions = np.count_nonzero((values > 0) & (values < 1))
    return bool(fractions >= np.count_nonzero((values > 1) | (values < 0)) <= max(1, len(values) / 20))
