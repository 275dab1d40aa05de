"""Gives a database of independent rows and items its rivals: versions of a record, and groups of labels."""

from __future__ import annotations

import dataclasses
import difflib
import itertools
from collections.abc import Container, Iterable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dpfci.database import arrays
from dpfci.database.plain import PlainDatabase
from dpfci.database.rivalry import NO_GROUP, fit_to_one
from dpfci.errors import InputError
from dpfci.readers.advice import Choice, Doubt
from dpfci.readers.option_values import Groups
from dpfci.readers.probabilities import Locator
from dpfci.wording import canonical, counted

_GROUPS_SHOWN, _LABELS_SHOWN = 4, 4


def codes_of(labels: pa.Array, groups: Groups, excused: Container[str] | None) -> list[list[int]]:
    """Of the labels that the data has. Only the `excused` may be missing; or any, if that is None."""
    wanted = [canonical(str(label)) for group in groups for label in group]
    spellings = labels.cast(pa.string())
    places = pc.index_in(arrays.strings_of(wanted), spellings).to_pylist()
    for label, code in zip(wanted, places, strict=True):
        if code is None and excused is not None and label not in excused:
            close = difflib.get_close_matches(label, spellings[:10_000].to_pylist(), 1)
            hint = f". Did you mean {close[0]!r}?" if close else ""
            raise InputError(f"`exclusive` names {label!r}, which is no item{hint}")
    codes = iter(places)
    return [[code for code in itertools.islice(codes, len(group)) if code is not None] for group in groups]


def labels_of(labels: pa.Array, groups: Iterable[Any]) -> Groups:
    return tuple(
        tuple(labels.take(arrays.to_arrow(np.array(codes, np.int64))).to_pylist()) for codes in groups
    )


def groups_in(database: PlainDatabase) -> Groups:
    members: dict[int, list[int]] = {}
    for code, group in enumerate([] if database.rival_groups is None else database.rival_groups.tolist()):
        if group != NO_GROUP:
            members.setdefault(group, []).append(code)
    return labels_of(database.labels, members.values())


def shown(groups: Groups) -> str:
    """Like `{'cat', 'dog'} and {'day', 'night'}`, cut short where that would be long."""
    spelled = [
        "{"
        + ", ".join([repr(label)[:60] for label in group[:_LABELS_SHOWN]])
        + f", ... {len(group):,} in all" * (len(group) > _LABELS_SHOWN)
        + "}"
        for group in groups[:_GROUPS_SHOWN]
    ]
    further = len(groups) - len(spelled)
    return " and ".join(spelled + [counted(further, "more group")] * bool(further))


def with_rival_labels(
    database: PlainDatabase, groups: Sequence[Sequence[int]], place: Locator
) -> PlainDatabase:
    """Make each group of codes rivals. Call it before `with_versions`, while `place` still knows the rows."""
    if not groups:
        return database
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
    return changed(database, item_probabilities=values, rival_groups=group_of)


def with_versions(database: PlainDatabase, ids: pa.Array, source: str) -> PlainDatabase:
    """Make the rows of each id one record, in the order of their first rows. No id may be missing."""
    coded = ids.dictionary_encode()
    records = arrays.to_numpy(coded.indices, np.int64)
    if len(coded.dictionary) == len(records):
        return changed(database, row_ids=coded.dictionary)
    rows, record_offsets = (
        np.argsort(records, kind="stable"),
        arrays.offsets_of(np.bincount(records, minlength=len(coded.dictionary))),
    )
    weights = database.row_probabilities[rows]
    if excess := fit_to_one(record_offsets, np.zeros(len(rows), np.int32), weights, scale=True):
        raise InputError(
            f"{source}: the versions of record {coded.dictionary[excess.owner].as_py()!r} have probabilities "
            f"that sum to {excess.total:.7g}, above 1. Give each row its probability of being the true one "
            "or, if the rows can be true together, pass `alternatives=False`"
        )
    entries = slice(None) if (np.diff(records) >= 0).all() else database.entries_of(rows)[0]
    return changed(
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


def versions_doubt(source: str, ids: str, option: Any, further: Iterable[Choice] = ()) -> Doubt:
    """For ids that repeat across rows with probabilities."""
    return Doubt(
        f"{source}: {ids} repeat across rows that have probabilities, so they may be `alternatives`",
        [
            Choice({"alternatives": option}, "at most one row of an id is true"),
            Choice({"alternatives": False}, "the rows are independent"),
            *further,
        ],
    )


def changed(database: PlainDatabase, **changes: Any) -> PlainDatabase:
    fields = {field.name: getattr(database, field.name) for field in dataclasses.fields(database)}
    return PlainDatabase.adopt(**fields | changes)
