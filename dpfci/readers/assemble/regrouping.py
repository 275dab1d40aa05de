"""The rows of each id may lie in any part. They are brought together, and the ids keep their first order.

A row goes where its id first appears. Each part has `_CELLS` *cells* of rows, and an id's *home* is the
cell of its first row; consecutive cells make the new parts. Where the parts' ids lie in separate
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
from dpfci.readers.codes import Encoded, first_rows
from dpfci.readers.rows import RawRows
from dpfci.storage.part_store import PartFuture, PartStore

IDS_IN_A_BUCKET = 2_000_000
_CELLS = 64
_MOST_GROWTH = 1.5


class _Extent(NamedTuple):
    """This says how many ids a part has, and where they lie."""

    rows: int
    distinct: int
    first: str | None = None
    last: str | None = None
    ranges: Any = None
    """In each of two orders, these are the least and the greatest, with the first id and without it."""


def count_distinct(store: PartStore, ids: Sequence[PartFuture], *_: Any) -> tuple[int, int]:
    """Return the numbers of rows and of different ids in all parts together."""
    if len(ids) == 1:
        return next(store.fetch([store.submit(_counts, ids[0])]))
    extents = list(store.fetch([store.submit(_extent, own) for own in ids], 64))
    rows = sum(extent.rows for extent in extents)
    if (homes := _plain_homes(extents)) is not None:
        return rows, sum(extent.distinct - (homes[at] != at) for at, extent in enumerate(extents))
    totals = store.fetch([answers[-1] for answers in _shuffled(store, ids, extents)])
    return rows, sum(count for _, count in totals)


def _counts(ids: Encoded) -> tuple[int, int]:
    return len(ids.codes), len(ids.labels)


def regrouped(store: PartStore, parts: Sequence[PartFuture], ids: Sequence[PartFuture]) -> list[PartFuture]:
    """Return new parts of `RawRows`, in which each id's rows are in one part and keep their order."""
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
    all_goals = store.fetch([goals for _, goals in routes], 64)
    for rows, (route, _), goals in zip(parts, routes, all_goals, strict=True):
        pieces = store.submit_many(len(goals), _divided, rows, route, goals) if len(goals) > 1 else [rows]
        for goal, piece in zip(goals, pieces, strict=False):
            arrivals.setdefault(goal, []).append(piece)
    gathered = (arrivals[goal] for goal in sorted(arrivals))
    return [pieces[0] if len(pieces) == 1 else store.submit(RawRows.joined, *pieces) for pieces in gathered]


def _extent(ids: Encoded) -> _Extent:
    codes, names = ids.codes, ids.labels.cast(pa.string())
    if not len(codes):
        return _Extent(0, 0)
    lengths = arrays.to_numpy(pc.binary_length(names), np.int32)

    def spelled(skip: int) -> Any:
        ends = pc.min_max(names[skip:]).as_py()
        return ends["min"], ends["max"]

    def counted(skip: int) -> Any:
        """Order the ids as numbers go, the shorter first."""
        own = lengths[skip:]
        return tuple(
            (int(length), pick(names[skip:].take(arrays.to_arrow(np.flatnonzero(own == length)))).as_py())
            for length, pick in ((own.min(), pc.min), (own.max(), pc.max))
        )

    ranges = [[order(skip) if skip < len(names) else None for skip in (0, 1)] for order in (counted, spelled)]
    return _Extent(len(codes), len(names), names[0].as_py(), names[int(codes[-1])].as_py(), ranges)


def _plain_homes(extents: list[_Extent]) -> list[int] | None:
    """Return for each part the one in which its first id starts, if all its other ids start in itself."""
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


def _route_first(ids: Encoded, own: int, home: int) -> tuple[NDArray[np.int32] | None, list[int]]:
    """Return where each row goes, or None if all go to one part; and the parts that get any."""
    if own == home or len(ids.labels) == 1:
        return None, [home] if len(ids.codes) else []
    return np.where(ids.codes == 0, np.int32(home), np.int32(own)), [home, own]


def _shuffled(store: PartStore, ids: Sequence[PartFuture], extents: list[_Extent]) -> list[list[PartFuture]]:
    """Return what `_find_homes` gives for each bucket."""
    count = sum(extent.distinct for extent in extents) // IDS_IN_A_BUCKET + 1
    hashed = [store.submit_many(count, _by_hash, own, at, count) for at, own in enumerate(ids)]
    return [store.submit_many(len(ids) + 1, _find_homes, *pieces) for pieces in zip(*hashed, strict=True)]


def _members(names: pa.Array, count: int) -> list[NDArray[np.intp]]:
    """Return the places of the names in each bucket."""
    names, buckets = pa.concat_arrays([names.cast(pa.string())]), np.zeros(len(names), np.int32)
    if len(names) and count > 1:
        _, offsets, text = names.buffers()
        offsets, text = np.frombuffer(offsets, np.int32), np.frombuffer(text or b"", np.uint8)
        _hash(offsets.copy(), text.copy(), count, buckets)
    return arrays.places_by_code(buckets, count)


@kernel
def _hash(
    offsets: NDArray[np.int32], text: NDArray[np.uint8], count: int, buckets: NDArray[np.int32]
) -> None:
    for name in range(len(buckets)):
        value = 0
        for place in range(offsets[name], offsets[name + 1]):
            value = value * 257 + text[place]
        buckets[name] = (mix(value) >> 8 & 0xFFFFFFFF) % count


def _by_hash(ids: Encoded, part: int, count: int) -> list[tuple[pa.Array, NDArray[Any], NDArray[Any]]]:
    """Return for each bucket its names, the cell in which each first appears here, and its number of rows."""
    rows, firsts = len(ids.codes), first_rows(ids.codes).astype(np.int64)
    names = ids.labels.cast(pa.string())
    cells = (part * _CELLS + firsts * _CELLS // max(rows, 1)).astype(np.int32)
    sizes = np.bincount(ids.codes).astype(np.int32)
    return [(names.take(arrays.to_arrow(own)), cells[own], sizes[own]) for own in _members(names, count)]


def _find_homes(*pieces: tuple[pa.Array, NDArray[Any], NDArray[Any]]) -> list[Any]:
    """Return the homes of each piece's names, and last the rows at home in each cell and the ids' count."""
    names, cells, sizes = zip(*pieces, strict=True)
    codes, distinct = Encoded.of(pa.concat_arrays(names))
    homes = np.concatenate(cells)[first_rows(codes)][codes]
    weights = np.bincount(homes, np.concatenate(sizes), len(pieces) * _CELLS)
    return [*np.split(homes, np.cumsum(list(map(len, names)))[:-1]), (weights, len(distinct))]


def _targets(weights: NDArray[np.float64], rows: int) -> NDArray[np.int32]:
    """Return the new part of each cell. Parts end where the old ones do, if each then has about `rows`."""
    targets, target, held = np.empty(len(weights), np.int32), 0, 0.0
    for cell, weight in enumerate(weights.tolist()):
        if held and (held + weight > _MOST_GROWTH * rows or (cell % _CELLS == 0 and 2 * held >= rows)):
            target, held = target + 1, 0.0
        targets[cell], held = target, held + weight
    return targets


def _route_all(ids: Encoded, targets: NDArray[np.int32], *homes: NDArray[np.int32]) -> tuple[Any, list[int]]:
    goals = np.empty(len(ids.labels), np.int32)
    for members, own in zip(_members(ids.labels, len(homes)), homes, strict=True):
        goals[members] = targets[own]
    return goals[ids.codes], np.flatnonzero(np.bincount(goals)).tolist()


def _divided(rows: RawRows, route: NDArray[np.int32], goals: list[int]) -> list[RawRows]:
    places = arrays.places_by_code(route, goals[-1] + 1)
    return [rows.take(places[goal]).compact() for goal in goals]
