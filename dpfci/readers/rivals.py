"""Gives a database of independent rows and items its rivals: versions of a record, and groups of labels."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from dpfci.database import arrays
from dpfci.database.plain import PlainDatabase
from dpfci.database.rivalry import NO_GROUP, fit_to_one
from dpfci.errors import InputError
from dpfci.readers.probabilities import Locator


def with_rival_labels(
    database: PlainDatabase, groups: Sequence[Sequence[int]], place: Locator
) -> PlainDatabase:
    """Make each group of codes rivals. Call it before `with_versions`, while `place` still knows the rows."""
    group_of = np.full(len(database.labels), NO_GROUP, np.int32)
    # In the order of their first codes, so that the order in which they were named does not change the hash.
    for number, codes in enumerate(
        sorted({tuple(sorted(set(codes))) for codes in groups if len(set(codes)) > 1})
    ):
        if (taken := group_of[list(codes)] != NO_GROUP).any():
            label = database.labels[codes[taken.argmax()]].as_py()
            raise InputError(f"`exclusive` has {label!r} in two groups: join them, or leave it out of one")
        group_of[list(codes)] = number
    given = database.item_probabilities
    values = np.ones(len(database.items)) if given is None else given.copy()
    if excess := fit_to_one(database.offsets, group_of[database.items], values, scale=True):
        held = database.items[database.offsets[excess.owner] : database.offsets[excess.owner + 1]]
        named = [
            repr(database.labels[code].as_py()) for code in held[group_of[held] == excess.group][:6].tolist()
        ]
        raise InputError(
            f"{place(excess.owner)}: the rival labels {', '.join(named)} have probabilities that sum to "
            f"{excess.total:.7g}, above 1. Mend them or, if the labels can occur together, change `exclusive`"
        )
    if given is None or (group_of == NO_GROUP).all():  # Certain items that never meet need no groups.
        return database
    return _changed(database, item_probabilities=values, rival_groups=group_of)


def with_versions(database: PlainDatabase, ids: pa.Array, source: str) -> PlainDatabase:
    """Make the rows of each id one record, in the order of their first rows. No id may be missing."""
    coded = ids.dictionary_encode()
    records = arrays.to_numpy(coded.indices, np.int64)
    if len(coded.dictionary) == len(records):
        return _changed(database, row_ids=coded.dictionary)
    rows, record_offsets = np.argsort(records, kind="stable"), arrays.offsets_of(np.bincount(records))
    weights = database.row_probabilities[rows]
    if excess := fit_to_one(record_offsets, np.zeros(len(rows), np.int32), weights, scale=True):
        raise InputError(
            f"{source}: the versions of record {coded.dictionary[excess.owner].as_py()!r} have probabilities "
            f"that sum to {excess.total:.7g}, above 1. Give each row its probability of being the true one "
            "or, if the rows can be true together, pass `alternatives=False`"
        )
    entries = slice(None) if (np.diff(records) >= 0).all() else database.entries_of(rows)[0]
    return _changed(
        database,
        offsets=arrays.offsets_of(np.diff(database.offsets)[rows]),
        items=database.items[entries],
        row_probabilities=weights,
        item_probabilities=None
        if database.item_probabilities is None
        else database.item_probabilities[entries],
        row_ids=coded.dictionary,
        record_offsets=record_offsets,
    )


def _changed(database: PlainDatabase, **changes: Any) -> PlainDatabase:
    fields = {field.name: getattr(database, field.name) for field in dataclasses.fields(database)}
    return PlainDatabase.adopt(**fields | changes)
