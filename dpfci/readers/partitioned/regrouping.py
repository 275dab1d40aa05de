"""Bringing together the rows of each id, which may lie anywhere, and keeping the ids in their first order.

A row goes where its id first appears. Each partition has `_CELLS` *cells* of rows, and an id's *home* is the
cell of its first row; consecutive cells make the new partitions. Where the partitions' ids lie in separate
ranges, but for one that runs over an edge, the homes are plain from those. Otherwise the ids are shuffled.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from dpfci.compiled.hashing import mix
from dpfci.compiled.jit import kernel
from dpfci.database import arrays
from dpfci.storage.part_store import PartFuture, PartStore

IDS_IN_A_BUCKET = 2_000_000
_CELLS = 64
_MOST_GROWTH = 1.5


class Ids(NamedTuple):
    """Row `r` has the id `names[codes[r]]`."""

    codes: NDArray[np.int32]
    names: pa.Array
    """Different strings, in the order of their first rows."""

    @classmethod
    def of(cls, codes: NDArray[np.int32], names: pa.Array) -> Ids:
        return cls(codes, names.cast(pa.string()))


class _Extent(NamedTuple):
    """Of a partition's ids."""

    rows: int
    distinct: int
    first: str | None = None
    last: str | None = None
    repeated: str | None = None
    ranges: Any = None
    """In each of two orders: the least and the greatest, with the first id and without it."""


def repeated_id(store: PartStore, ids: Sequence[PartFuture]) -> str | None:
    """One that several rows have, if there is any."""
    extents = list(store.fetch([store.submit(_extent, own) for own in ids], 64))
    filled = [extent for extent in extents if extent.rows]
    found = [extent.repeated for extent in filled]
    found += [later.first for earlier, later in itertools.pairwise(filled) if later.first == earlier.last]
    if not any(id is not None for id in found) and _plain_homes(extents) is None:
        found = [id for _, id in store.fetch([answers[-1] for answers in _shuffled(store, ids, extents)])]
    return next((id for id in found if id is not None), None)


def regrouped(store: PartStore, tables: Sequence[PartFuture], ids: Sequence[PartFuture]) -> list[PartFuture]:
    """Arrow tables in which each id's rows are together in one, in the order that they had."""
    extents = list(store.fetch([store.submit(_extent, own) for own in ids], 64))
    if (homes := _plain_homes(extents)) is not None:
        routes = [store.submit_many(2, _route_first, own, at, homes[at]) for at, own in enumerate(ids)]
    else:
        buckets = _shuffled(store, ids, extents)
        weights: Any = sum(weights for weights, _ in store.fetch([answers[-1] for answers in buckets]))
        targets = store.share(_targets(weights, max(extent.rows for extent in extents)))
        routes = [
            store.submit_many(2, _route_all, own, targets, *(answers[at] for answers in buckets))
            for at, own in enumerate(ids)
        ]
    arrivals: dict[int, list[PartFuture]] = {}
    for table, (route, _), goals in zip(
        tables, routes, store.fetch([goals for _, goals in routes], 64), strict=True
    ):
        pieces = store.submit_many(len(goals), _divided, table, route, goals) if len(goals) > 1 else [table]
        for goal, piece in zip(goals, pieces, strict=False):
            arrivals.setdefault(goal, []).append(piece)
    gathered = (arrivals[goal] for goal in sorted(arrivals))
    return [pieces[0] if len(pieces) == 1 else store.submit(_joined, *pieces) for pieces in gathered]


def _extent(ids: Ids) -> _Extent:
    codes, names = ids
    if not len(codes):
        return _Extent(0, 0)
    counts, lengths = np.bincount(codes), arrays.to_numpy(pc.binary_length(names), np.int32)

    def spelled(skip: int) -> Any:
        ends = pc.min_max(names[skip:]).as_py()
        return ends["min"], ends["max"]

    def counted(skip: int) -> Any:
        """As numbers go: the shorter first."""
        own = lengths[skip:]
        return tuple(
            (int(length), pick(names[skip:].take(arrays.to_arrow(np.flatnonzero(own == length)))).as_py())
            for length, pick in ((own.min(), pc.min), (own.max(), pc.max))
        )

    ranges = [[order(skip) if skip < len(names) else None for skip in (0, 1)] for order in (counted, spelled)]
    repeated = names[int(counts.argmax())].as_py() if len(names) < len(codes) else None
    return _Extent(len(codes), len(names), names[0].as_py(), names[int(codes[-1])].as_py(), repeated, ranges)


def _plain_homes(extents: list[_Extent]) -> list[int] | None:
    """For each partition, the one in which its first id starts; if all its other ids start in itself."""
    homes, last, last_home = list(range(len(extents))), None, 0
    for at, extent in enumerate(extents):
        if extent.rows:
            homes[at] = last_home if extent.first == last else at
            last, last_home = extent.last, homes[at] if extent.last == extent.first else at
    for order in range(2):
        own = (extent.ranges[order][homes[at] != at] for at, extent in enumerate(extents) if extent.rows)
        if all(low[1] < high[0] for low, high in itertools.pairwise(sorted(filter(None, own)))):
            return homes
    return None


def _route_first(ids: Ids, own: int, home: int) -> tuple[NDArray[np.int32] | None, list[int]]:
    """Where each row goes, if not all to one partition; and the partitions that get any."""
    if own == home or len(ids.names) == 1:
        return None, [home] * bool(len(ids.codes))
    return np.where(ids.codes == 0, np.int32(home), np.int32(own)), [home, own]


def _shuffled(store: PartStore, ids: Sequence[PartFuture], extents: list[_Extent]) -> list[list[PartFuture]]:
    """For each bucket, what `_find_homes` gives."""
    count = sum(extent.distinct for extent in extents) // IDS_IN_A_BUCKET + 1
    dealt = [store.submit_many(count, _by_hash, own, at, count) for at, own in enumerate(ids)]
    return [store.submit_many(len(ids) + 1, _find_homes, *pieces) for pieces in zip(*dealt, strict=True)]


def _members(names: pa.Array, count: int) -> list[NDArray[np.intp]]:
    """The places of the names in each bucket."""
    names, buckets = pa.concat_arrays([names]), np.zeros(len(names), np.int32)
    if len(names) and count > 1:
        _, offsets, text = names.buffers()
        _hash(
            np.frombuffer(offsets, np.int32).copy(),
            np.frombuffer(text or b"", np.uint8).copy(),
            count,
            buckets,
        )
    order = np.argsort(buckets.astype(np.min_scalar_type(count)), kind="stable")
    return np.split(order, np.cumsum(np.bincount(buckets, minlength=count))[:-1])


@kernel
def _hash(
    offsets: NDArray[np.int32], text: NDArray[np.uint8], count: int, buckets: NDArray[np.int32]
) -> None:
    for name in range(len(buckets)):
        value = 0
        for place in range(offsets[name], offsets[name + 1]):
            value = value * 257 + text[place]
        buckets[name] = (mix(value) >> 8 & 0xFFFFFFFF) % count


def _by_hash(ids: Ids, partition: int, count: int) -> list[tuple[pa.Array, NDArray[Any], NDArray[Any]]]:
    """For each bucket: its names, the cell in which each first appears here, and its number of rows."""
    rows, firsts = len(ids.codes), np.empty(len(ids.names), np.int64)
    firsts[ids.codes[::-1]] = np.arange(rows)[::-1]
    cells = (partition * _CELLS + firsts * _CELLS // max(rows, 1)).astype(np.int32)
    sizes = np.bincount(ids.codes).astype(np.int32)
    return [
        (ids.names.take(arrays.to_arrow(own)), cells[own], sizes[own]) for own in _members(ids.names, count)
    ]


def _find_homes(*pieces: tuple[pa.Array, NDArray[Any], NDArray[Any]]) -> list[Any]:
    """The homes of each piece's names; last, the rows at home in each cell, and an id of several pieces."""
    names, cells, sizes = zip(*pieces, strict=True)
    coded = pa.concat_arrays(names).dictionary_encode()
    codes, first_cells = arrays.to_numpy(coded.indices, np.int32), np.empty(len(coded.dictionary), np.int32)
    first_cells[codes[::-1]] = np.concatenate(cells)[::-1]
    homes = first_cells[codes]
    weights = np.bincount(homes, np.concatenate(sizes), len(pieces) * _CELLS)
    shared = (
        coded.dictionary[int(np.bincount(codes).argmax())].as_py() if len(first_cells) < len(codes) else None
    )
    return [*np.split(homes, np.cumsum(list(map(len, names)))[:-1]), (weights, shared)]


def _targets(weights: NDArray[np.float64], rows: int) -> NDArray[np.int32]:
    """The new partition of each cell. They part where the old ones do, if each then has about `rows`."""
    targets, target, held = np.empty(len(weights), np.int32), 0, 0.0
    for cell, weight in enumerate(weights.tolist()):
        if held and (held + weight > _MOST_GROWTH * rows or (cell % _CELLS == 0 and 2 * held >= rows)):
            target, held = target + 1, 0.0
        targets[cell], held = target, held + weight
    return targets


def _route_all(ids: Ids, targets: NDArray[np.int32], *homes: NDArray[np.int32]) -> tuple[Any, list[int]]:
    goals = np.empty(len(ids.names), np.int32)
    for members, own in zip(_members(ids.names, len(homes)), homes, strict=True):
        goals[members] = targets[own]
    return goals[ids.codes], np.flatnonzero(np.bincount(goals)).tolist()


def _divided(table: pa.Table, route: NDArray[np.int32], goals: list[int]) -> list[pa.Table]:
    order = np.argsort(route.astype(np.min_scalar_type(goals[-1])), kind="stable")
    return [
        table.take(arrays.to_arrow(rows))
        for rows in np.split(order, np.cumsum(np.bincount(route)[goals])[:-1])
    ]


def _joined(*tables: pa.Table) -> pa.Table:
    """A column may be of numbers in one partition of a frame or of JSON, and of text in another."""
    try:
        return pa.concat_tables(tables, promote_options="permissive")
    except (pa.ArrowInvalid, pa.ArrowTypeError):
        kinds = [{table[at].type for table in tables} for at in range(tables[0].num_columns)]
        schema = pa.schema(
            zip(
                tables[0].column_names,
                (own.pop() if len(own) == 1 else pa.string() for own in kinds),
                strict=True,
            )
        )
        return pa.concat_tables([table.cast(schema) for table in tables])
