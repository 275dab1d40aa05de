"""The attributes and matrix layouts: each row is a transaction, and a column's name is part of its items."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from dpfci.readers.draft import Draft
from dpfci.readers.reading import plain
from dpfci.readers.tables import sorts
from dpfci.readers.tables.evidence import (
    FEW,
    ID,
    Claim,
    Weight,
    holds_labels,
    is_fractional,
    is_mistyped,
    is_plural,
    names_rows,
    set_aside,
    zeros,
)
from dpfci.readers.tables.roles import Roles, is_quantity
from dpfci.readers.tables.sheet import Column
from dpfci.readers.tables.sorts import gathered


def for_attributes(roles: Roles) -> Iterator[Claim]:
    """Words or measurements, in more than a few of the columns or beside probabilities."""
    columns = _wide_columns(roles)
    if not columns or roles.reading.quantity:
        return
    words, flags, numbers = (
        [column for column in columns if column.content == content]
        for content in ("words", "flags", "numbers")
    )
    unreadable = [column.name for column in words if not column.readable]
    options: dict[str, Any] = {"ignore": unreadable} if unreadable else {}
    weight = _mixed_weight(roles, columns)
    if _scored(columns):
        if weight is None:
            return
        options |= {"transaction": columns[0].name} if _opens_with_ids(roles, columns) else {}
    elif weight is None:
        # Numbers are attributes only where they do not look like a matrix, with or without row names.
        if not words and (not numbers or zeros(numbers + flags) >= 1 / 3):
            return
        if words and _may_be_amounts(words, flags + numbers) and any(for_matrix(roles)):
            return
        weight = Weight.FAIR if words and 2 * len(flags) <= len(columns) else Weight.WEAK
    doubtful = weight != Weight.STRONG and (roles.item or roles.ids_repeat)
    yield Claim(
        Weight.WEAK if doubtful else weight, "a cell is an item together with its column's name", options
    )


def _scored(columns: list[Column]) -> list[Column]:
    return [column for column in columns if column.content == "fractions" or is_mistyped(column)]


def _opens_with_ids(roles: Roles, columns: list[Column]) -> bool:
    """A handful of words may differ by chance."""
    first = columns[0]
    if roles.key or not holds_labels(first) or not names_rows(first):
        return False
    if first.content == "numbers":
        return not is_fractional(first)
    return first.height > FEW or bool(re.search(f"{ID}$", plain(first.name)))


def _mixed_weight(roles: Roles, columns: list[Column]) -> Weight | None:
    """How plainly the table has measurements, or other columns beside probabilities. None if it does not."""
    if roles.reading.bins:
        return Weight.STRONG
    scored = _scored(columns)
    rest = columns[1:] if scored and _opens_with_ids(roles, columns) else columns
    odd = [column for column in rest if holds_labels(column) and not is_mistyped(column)]
    words, numbers = (
        [column for column in odd if column.content == content] for content in ("words", "numbers")
    )
    measured = any(map(is_fractional, numbers))
    if not (measured or (scored and odd)):
        return None
    if (
        numbers
        and zeros(numbers) >= 1 / 3
        and _may_be_amounts(words, [column for column in rest if column not in words])
    ):
        return Weight.WEAK if scored and measured else None
    return Weight.FAIR if measured or any(column.readable for column in words) else Weight.WEAK


def for_matrix(roles: Roles) -> Iterator[Claim]:
    """Numbers in most of the columns: in [0, 1], or else amounts of which many are 0."""
    columns, amounts = _wide_columns(roles), roles.reading.quantity is True
    odd = [column for column in columns if holds_labels(column) and not is_mistyped(column)]
    labels = [
        column
        for column in odd
        if column.content == "words" or (column is columns[0] and not roles.key and names_rows(column))
    ]
    rest = [column for column in columns if column not in labels]
    counts = [column for column in odd if column not in labels]
    fractions = any(column.content == "fractions" for column in rest)
    mostly_counts = 2 * len(counts) >= len(rest)
    if not rest or (odd and not amounts and _mixed_weight(roles, columns)):
        return
    if not (labels if amounts else odd):
        repeats = roles.ids_repeat and not roles.reading.transaction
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
    if set(roles.sheet.each(lambda column: column.content, roles.others)) == {"flags"}:
        draft = sorts.one_hot(roles.others, roles.sheet)
        draft.clues.score_columns = draft.labels if sort is sorts.chance else draft.labels[:0]
        return draft
    return gathered(roles, dict.fromkeys(roles.others, sort))[0]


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
