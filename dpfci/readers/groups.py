"""The group of each record, for a contrast: from a column of the table, or from values beside the data."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping, Set
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from dpfci.errors import InputError
from dpfci.readers.probabilities import Locator
from dpfci.readers.tables.frames import converted
from dpfci.readers.tables.keys import first_of_each
from dpfci.readers.tables.roles import Roles
from dpfci.readers.tables.sheet import MISSING, Column
from dpfci.storage.places import Place
from dpfci.wording import counted

MOST_GROUPS = 255


class RecordGroups(NamedTuple):
    codes: NDArray[np.uint8]
    """By record, a place in `names`."""
    names: list[Any]
    """Sorted: all strings, all integers or all booleans."""


def groups_in(roles: Roles, column: Column) -> RecordGroups:
    """Where a record has several rows, they must agree."""
    place = roles.sheet.cell(column)
    groups = _coded(column, place)
    if not (key := roles.alternatives or (roles.key if roles.reading.layout == "long" else None)):
        return groups
    codes = first_of_each(key.codes, groups.codes)
    if (differs := codes[key.codes] != groups.codes).any():
        row = int(differs.argmax())
        record, names = key.encoded().labels[key.codes[row]].as_py(), groups.names
        raise InputError(
            f"{place(row)}: {'record' if roles.alternatives else 'transaction'} {record!r} is in both the "
            f"groups {names[codes[key.codes[row]]]!r} and {names[groups.codes[row]]!r}, but `by` gives it one"
        )
    return RecordGroups(codes, groups.names)


def groups_beside(values: Any, records: int, typed: bool = False) -> RecordGroups:
    """`typed` values are the lines of a file."""
    if (
        not isinstance(values, Iterable)
        or isinstance(values, Mapping | Set)
        or getattr(values, "ndim", 1) != 1
    ):
        raise InputError(
            "`by` must be a column's name, or a list with one group for each transaction, not a "
            + type(values).__name__
        )
    cells: Any = values if hasattr(values, "__len__") else list(values)
    if len(cells) != records:
        given, wanted = counted(len(cells), "value"), counted(records, "transaction")
        raise InputError(f"`by` has {given} for {wanted}: give one for each")
    column = Column("by", lambda: converted("by", cells), typed)
    return _coded(column, (lambda row: f"`by`, line {row + 1}") if typed else "`by`, position {}".format)


def groups_in_file(path: os.PathLike[str], records: int) -> RecordGroups:
    """A file with one group on each line."""
    place = Place.of(path)
    try:
        with place.system.open(place.path, "rt", encoding="utf-8-sig", compression="infer") as file:
            lines = file.read().rstrip().splitlines()
    except (OSError, UnicodeError) as error:
        raise InputError(f"cannot read the groups from {place.name}: {error}") from None
    return groups_beside(lines, records, typed=True)


def _coded(column: Column, place: Locator) -> RecordGroups:
    if not column.readable:
        raise InputError(f"{place(0)}: a group must be a word, a boolean or a whole number")
    codes, labels = column.encoded
    if codes.min(initial=0) == MISSING:
        raise InputError(
            f"{place(int(codes.argmin()))}: the group is missing. Give it one, or leave the row out"
        )
    if len(labels) > min(MOST_GROUPS, max(len(codes) - 1, 2)):
        raise InputError(
            f"`by` has {len(labels):,} different values in {len(codes):,} rows, so they seem to be ids or "
            f"measurements: sort them into a few groups, {MOST_GROUPS} at most"
        )
    names = labels.to_pylist()
    if pa.types.is_boolean(column.values.type):
        names = [name == "True" for name in names]
    elif column.typed and all(re.fullmatch(r"0|-?[1-9][0-9]{0,17}", str(name)) for name in names):
        names = list(map(int, names))
    ordered = sorted(names)
    return RecordGroups(np.array(list(map(ordered.index, names)), np.uint8)[codes], ordered)
