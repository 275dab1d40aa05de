"""A contrast needs each record's group, outcome, stratum or block. Here they come from beside the data."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Set
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from dpfci.database.base import AnyDatabase
from dpfci.errors import InputError
from dpfci.readers.columns import Column
from dpfci.readers.conversion import converted
from dpfci.readers.decode.tables import complete, groups_of, outcome_of
from dpfci.readers.faults import At, Fault
from dpfci.storage.places import Place
from dpfci.wording import counted


def values_beside(option: str, values: Any, records: int) -> pa.Array:
    """Take one value for each record, from a list or from the lines of a file."""
    if typed := isinstance(values, os.PathLike):
        values = _lines(Place.of(values))
    is_list = isinstance(values, Iterable) and not isinstance(values, Mapping | Set)
    if not is_list or getattr(values, "ndim", 1) != 1:
        raise InputError(
            f"`{option}` must be a column's name, or a list with one value for each transaction, not a "
            f"{type(values).__name__}"
        )
    cells: Any = values if hasattr(values, "__len__") else list(values)
    if len(cells) != records:
        given, wanted = counted(len(cells), "value"), counted(records, "transaction")
        raise InputError(f"`{option}` has {given} for {wanted}: give one for each")
    column = Column(option, lambda: converted(option, cells), typed)
    try:
        if option == "by" and column.readable:
            complete(column, "group")
        return outcome_of(column) if option == "outcome" else groups_of(column)
    except Fault as fault:
        assert isinstance(fault.where, At)
        place = f"line {fault.where.row + 1}" if typed else f"position {fault.where.row}"
        raise InputError(f"`{option}`, {place}: {fault.cause}") from None


def _lines(place: Place) -> list[str]:
    try:
        with place.system.open(place.path, "rt", encoding="utf-8-sig", compression="infer") as file:
            return list(file.read().rstrip().splitlines())
    except (OSError, UnicodeError) as error:
        raise InputError(f"cannot read the groups from {place.name}: {error}") from None


def recordings_of(database: AnyDatabase) -> pa.Array | None:
    """Return what each window was cut from, which is its id without its start. With only one, return None."""
    schema = database.schema
    if not (schema and schema.window and schema.transaction and (ids := database.record_ids)):
        return None
    recordings = pc.replace_substring_regex(ids, ", [^,]*$", "")
    return recordings if len(pc.unique(recordings).drop_null()) > 1 else None
