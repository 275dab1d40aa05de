"""A table's explicit reading: writing it down, and holding a slice to it."""

from __future__ import annotations

from dataclasses import fields, replace
from typing import Any

from dpfci.errors import InputError
from dpfci.readers.option_values import PerRow
from dpfci.readers.reading import Reading, Settled
from dpfci.readers.tables.roles import Roles
from dpfci.readers.tables.sheet import Column, Sheet


def spelled_out(reading: Reading, roles: Roles) -> Reading:
    """With the role of every column, and all that the sheet's reader chose."""
    assert reading.settled
    sheet, given = roles.sheet, roles.reading

    def name(column: Column | None, option: Any) -> Any:
        beside = isinstance(option, PerRow) and column not in sheet.columns
        return option if beside or column is None else column.name

    transaction, records = roles.transaction, roles.alternatives
    if records and given.alternatives is True:
        transaction = [column for column in records.columns if column not in sheet.index]
        alternatives = True
    else:
        alternatives = name(records.columns[0], given.alternatives) if records else False
    unspelled = {field.name for field in fields(Settled)} & sheet.choices.keys()
    settled = replace(
        reading.settled,
        columns=tuple(column.name for column in sheet.columns),
        thousands=tuple(
            (column.name, column.thousands) for column in sheet.columns if column.thousands is not None
        ),
        margins=not roles.layout_named,
        **{choice: sheet.choices[choice] for choice in unspelled},
    )
    return replace(
        reading,
        transaction=tuple(column.name for column in transaction),
        item=name(roles.item, None),
        probability=name(roles.probability, given.probability),
        row_probability=name(roles.row_probability, given.row_probability),
        alternatives=alternatives,
        bins=tuple((column.name, cut) for column, cut in roles.cuts.items() if cut is not None) or False,
        quantity=name(roles.quantity, given.quantity is True),
        ignore=(*(column.name for column in roles.ignored), *roles.ignored_items),
        settled=settled,
        **{option: value for option, value in sheet.choices.items() if option not in unspelled},
    )


def conform(sheet: Sheet, reading: Reading) -> None:
    """A slice of a frame gains a nameless index, and one of slots may be narrower or wider."""
    settled = reading.settled
    assert settled
    different = {column.name for column in sheet.columns}.symmetric_difference(settled.columns) - {""}
    if different and reading.layout != "slots":
        raise InputError(
            f"{sheet.name} and the rest differ in column {min(different, key=str)!r}: parts must match"
        )
    thousands = dict(settled.thousands)
    for column in sheet.columns:
        column.thousands = thousands.get(column.name)
