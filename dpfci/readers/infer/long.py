"""The layout `long` is claimed by a key that repeats, beside a column whose cells vary within it."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from dpfci.readers import cells, names
from dpfci.readers.codes import first_rows
from dpfci.readers.infer.advice import Choice, Question
from dpfci.readers.infer.claims import LOOKED_AT, Claim, Weight, is_separated
from dpfci.readers.infer.evidence import FEW, Field, Key, zeros
from dpfci.readers.infer.roles import Roles, is_plural

_LONGEST_TRANSACTION = 100
"""A key that only its cells give away has at most so many rows each. A sorted attribute has more."""
_OFFERED, _MANY = 3, 8
_CONDITION = "each row is one item of a transaction"


def claims(roles: Roles) -> Iterator[Claim]:
    item, key, options = roles.item, roles.key, roles.options
    if (item and item.column.holds_lists) or options.quantity is True:
        return
    whole_rows = roles.independent and (not item or is_plural(item))
    if whole_rows or (roles.alternatives and not (item or roles.ids_repeat)):
        return
    free = [own for own in roles.others[: 2 * LOOKED_AT] if not own.is_like(names.QUANTITY)]
    alone = not any(own.readable for own in free)
    if item and roles.alternatives and not key and not is_plural(item):
        weight = Weight.FAIR if alone and not is_separated(item) else Weight.WEAK
        yield Claim(weight, "each row is a version with one item", {})
        yield from _searched(roles, free)
    elif key and not item and roles.layout:
        yield from _searched(roles, free)
    elif item and key and (key.repeats or roles.quantity):
        yield Claim(Weight.WEAK if is_plural(item) and is_separated(item) else Weight.FAIR, _CONDITION, {})
    elif key and not item and key.repeats and len(free) == 1 and free[0].holds_labels:
        yield Claim(Weight.STRONG, _CONDITION, {})
    elif not (item and is_plural(item) and is_separated(item)):
        if item and key and not is_plural(item):
            singular = options.item and item.plain in names.ITEMS
            plain = (options.item or alone) and (singular or not is_separated(item))
            yield Claim(Weight.FAIR if plain else Weight.WEAK, "each cell is one item", {})
        if not (item and options.transaction):
            yield from _searched(roles, free)


def _searched(roles: Roles, free: list[Field]) -> Iterator[Claim]:
    """Yield the likeliest pairs of a key and a column of items, where their names are not the usual ones."""
    roles.evidence.look_at(free := free[:LOOKED_AT])
    labels = [own for own in free if own.holds_labels and own.readable]
    scores = [own for own in free if own.content == "fractions"]
    scored = bool(roles.probability) or len(scores) == 1
    for key, called in _keys(roles, labels, scored):
        # A detector may find the same label several times in one file or frame.
        detections = scored and (called or _comes_in_runs(key))
        rest = [own for own in labels if own not in key.fields]
        items, known = ([roles.item], True) if roles.item else _items(key, rest, 0 if detections else 0.8)
        grouping = key.rows_each >= 1.4
        by_cells_alone = key is not roles.key and not (known or (scored and called))
        if by_cells_alone and (roles.key or not grouping or zeros(free) > 1 / 3):
            continue
        numbered = _is_coded(key.fields[0]) and (called or _are_serials(key))
        files = scored and key.fields[0].all_match(cells.FILE_NAME)
        strong = (called and known) or (numbered and grouping) or files
        weight = Weight.STRONG if strong and (known or key is not roles.key) else Weight.WEAK
        keyed = roles.options.transaction or roles.options.per_file
        for item in items:
            options: dict[str, Any] = {} if keyed else {"transaction": key.names}
            options |= {} if roles.options.item else {"item": item.name}
            options |= {"probability": scores[0].name} if files and not roles.weights else {}
            yield Claim(weight, _CONDITION, options)


def _keys(roles: Roles, fields: list[Field], scored: bool) -> list[tuple[Key, bool]]:
    """Return the likeliest keys that repeat, and whether their names or cells say that they are keys."""
    if roles.key and (roles.key.repeats or roles.options.transaction or roles.layout):
        return [(roles.key, True)]
    fields = roles.index + fields + [own for own in roles.others[:1] if roles.item and own not in fields]
    whole = [own for own in fields if own.readable and (own.content == "words" or not own.stats.uneven)]
    keys = [own.key for own in whole if own.key.repeats]
    times = [own for own in fields if own.is_like(names.TIME)][:1]

    def timed(key: Key) -> list[Key]:
        """A customer's purchases on different days are different transactions."""
        both = Key(key.fields + times)
        return [both] if times and both.repeats and key.rows_each >= 1.1 * both.rows_each else []

    firsts = ((key, key.fields[0]) for key in keys)
    if events := [key for key, own in firsts if own.is_like(names.EVENT) or own.all_match(cells.FILE_NAME)]:
        return [(each, True) for key in events[:_OFFERED] for each in (key, *timed(key))]
    if roles.key:
        return []
    if parties := [key for key in keys if key.fields[0].is_like(names.PARTY)]:
        return [((timed(key) or [key])[0], True) for key in parties[:_OFFERED]]
    likely = [key for key in keys if _is_keylike(key, roles, scored)]
    likely = likely or (keys if roles.item and not is_plural(roles.item) else [])
    return [(each, False) for key in likely[:_OFFERED] for each in (*timed(key), key)]


def _comes_in_runs(key: Key) -> bool:
    return bool(np.count_nonzero(np.diff(key.sample.codes)) < 1.1 * len(key.sample.labels) - 1)


def _is_keylike(key: Key, roles: Roles, scored: bool) -> bool:
    """A key has many values, each on a few rows, that are codes or come in runs. Beside scores, less does."""
    field = key.fields[0]
    if key.distinct < 2 or key.rows_each > _LONGEST_TRANSACTION:
        return False
    leading, many = field in (*roles.index, *roles.others[:1]), key.distinct >= _MANY
    if _comes_in_runs(key):
        early = leading or field in roles.others[:2]
        enough = many or (scored and key.distinct > 2 and roles.evidence.rows >= FEW)
        return (leading and _is_coded(field)) or (early and enough) or _are_serials(key)
    called = re.search(f".{names.ID}$", field.plain) and (leading or many)
    if scored and many and (leading or field.content == "words"):
        return True
    return _is_coded(field) and bool(called or (leading and _are_serials(key)))


def _is_coded(field: Field) -> bool:
    return field.all_match(cells.CODE) and not field.all_match(r"^[0-9]{1,3}-[0-9]{1,3}$")


def _are_serials(key: Key) -> bool:
    """Tell whether there are many numbers of three digits or more, which are not years."""
    field = key.fields[0]
    return key.distinct >= _MANY and field.all_match("[0-9]{3}") and not field.all_match("^(19|20)[0-9]{2}$")


def _items(key: Key, fields: list[Field], least: float) -> tuple[list[Field], bool]:
    """Return the likeliest columns of items beside a key, and whether their names say so.

    Unless they do, at least the share `least` of the rows must bring a new item to their transaction.
    """

    def varies(field: Field, least: float) -> bool:
        rows, pairs = Key([*key.fields, field]).sample_counts
        return key.is_scattered or (pairs > key.sample_counts[1] and pairs >= least * rows)

    fields = [own for own in fields if not own.is_like(names.TIME)]
    for pattern in names.LIKE_ITEMS:
        if named := [own for own in fields if own.is_like(pattern) and varies(own, 0)]:
            return named[:_OFFERED], True
    found = [own for own in fields if (key.evidence.rows < _MANY or own.key.repeats) and varies(own, least)]
    words = [own for own in found if own.content == "words"]
    numbers = [own for own in found if len(fields) <= _OFFERED and not own.stats.uneven]
    return (words or numbers)[:_OFFERED], False


def ask_whose_probability(roles: Roles) -> None:
    """A probability that is the same throughout each transaction may be the transaction's own."""
    field, item = roles.probability, roles.item
    is_settled = roles.row_probability or roles.options.probability or roles.window
    if is_settled or not (field and item and roles.key) or field.plain in names.ITEM_PROBABILITIES:
        return
    key = Key([*(roles.alternatives.fields if roles.alternatives else ()), *roles.transaction])
    codes, values = key.sample.codes, field.sample.numbers()
    known = (codes >= 0) & ~np.isnan(values)
    if (values[known] != values[known][first_rows(codes[known])][codes[known]]).any():
        return
    if field.stats.ones == roles.evidence.rows - field.stats.unknown or field.stats.odd:
        return
    transactions, scores, items = (Key([*key.fields, *more]).all_counts[1] for more in ([], [field], [item]))
    if scores <= transactions and (roles.alternatives or items > transactions):
        raise Question(
            None,
            f"column {field.name!r} is the same throughout each transaction",
            Choice({"row_probability": field.name}, "a transaction exists whole or not at all"),
            Choice({"probability": field.name}, "each item is uncertain on its own"),
        )
