"""A contrast needs each record's group: from a column of the table, or from values beside the data."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Set
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from dpfci.errors import InputError
from dpfci.readers.codes import Encoded
from dpfci.readers.columns import Column
from dpfci.readers.conversion import converted
from dpfci.readers.decode.tables import groups_of
from dpfci.readers.faults import At, Fault
from dpfci.storage.places import Place
from dpfci.wording import counted

MOST_GROUPS = 255


class RecordGroups(NamedTuple):
    codes: NDArray[np.uint8]
    """Each record has a place in `names`."""
    names: list[Any]
    """They are sorted, and are all strings, all integers or all booleans."""

    @classmethod
    def of(cls, values: pa.Array) -> RecordGroups:
        if values.null_count:
            raise InputError("`by` gives no group to the transactions with no row: give the groups as a list")
        codes, labels = Encoded.of(values)
        if len(labels) > min(MOST_GROUPS, max(len(codes) - 1, 2)):
            raise InputError(
                f"`by` has {len(labels):,} different values in {len(codes):,} rows, so they seem to be ids "
                f"or measurements: sort them into a few groups, {MOST_GROUPS} at most"
            )
        ordered = sorted(names := labels.to_pylist())
        return cls(np.array(list(map(ordered.index, names)), np.uint8)[codes], ordered)


def groups_beside(values: Any, records: int, typed: bool = False) -> RecordGroups:
    """Typed values are the lines of a file."""
    is_list = isinstance(values, Iterable) and not isinstance(values, Mapping | Set)
    if not is_list or getattr(values, "ndim", 1) != 1:
        raise InputError(
            "`by` must be a column's name, or a list with one group for each transaction, not a "
            f"{type(values).__name__}"
        )
    cells: Any = values if hasattr(values, "__len__") else list(values)
    if len(cells) != records:
        given, wanted = counted(len(cells), "value"), counted(records, "transaction")
        raise InputError(f"`by` has {given} for {wanted}: give one for each")
    try:
        return RecordGroups.of(groups_of(Column("by", lambda: converted("by", cells), typed)))
    except Fault as fault:
        assert isinstance(fault.where, At)
        place = f"line {fault.where.row + 1}" if typed else f"position {fault.where.row}"
        raise InputError(f"`by`, {place}: {fault.cause}") from None


def groups_in_file(path: os.PathLike[str], records: int) -> RecordGroups:
    """Read a file with one group on each line."""
    place = Place.of(path)
    try:
        with place.system.open(place.path, "rt", encoding="utf-8-sig", compression="infer") as file:
            lines = file.read().rstrip().splitlines()
    except (OSError, UnicodeError) as error:
        raise InputError(f"cannot read the groups from {place.name}: {error}") from None
    return groups_beside(lines, records, typed=True)
