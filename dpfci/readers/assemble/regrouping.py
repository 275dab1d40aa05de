"""The rows of each id may lie in any part. They are brought together, and the ids keep their first order.

A row goes where its id first appears. Each part has `_CELLS` *cells* of rows, and an id's *home* is the
cell of its first row; consecutive cells make the new parts. Where the parts' ids lie in separate
ranges, but for one that runs over an edge, the homes are plain from those. Otherwise the ids are shuffled.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from dpfci.compiled.hashing import mix
from dpfci.compiled.jit import kernel
from dpfci.database import arrays
from dpfci.readers.codes import Encoded, first_rows
from dpfci.readers.rows import RawRows, Role
from dpfci.storage.exchange import exchange
from dpfci.storage.part_store import PartFuture, PartStore, fold

IDS_IN_A_BUCKET = 2_000_000
_CELLS = 64
_MOST_GROWTH = 1.5
_GOAL = Role("goal")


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
    return rows, _found_homes(store, ids, extents)[2]


def _counts(ids: Encoded) -> tuple[int, int]:
    return len(ids.codes), len(ids.labels)


def regrouped(store: PartStore, parts: Sequence[PartFuture], ids: Sequence[PartFuture]) -> list[PartFuture]:
    """Return new parts of `RawRows`, in which each id's rows are in one part and keep their order."""
    extents = list(store.fetch([store.submit(_extent, own) for own in ids], 64))
    if (homes := _plain_homes(extents)) is not None:
        arrivals: list[list[PartFuture]] = [[] for _ in parts]
        for at, (rows, own, extent) in enumerate(zip(parts, ids, extents, strict=True)):
            if homes[at] != at and extent.distinct > 1:
                first, rows = store.submit_many(2, _first_id_apart, rows, own)
                arrivals[homes[at]].append(first)
            if extent.rows:
                arrivals[at if extent.distinct > 1 else homes[at]].append(rows)
    else:
        buckets, weights, _ = _found_homes(store, ids, extents)
        targets = _targets(weights, max(extent.rows for extent in extents))
        back, shared = exchange(store, buckets, range(len(ids)), _by_goal, _stacked), store.share(targets)
        routed = [
            store.submit(_with_goals, *own, shared, *homes)
            for *own, homes in zip(parts, ids, back, strict=True)
        ]
        goals = range(targets[weights > 0].max() + 1)
        arrivals = exchange(store, routed, goals, _divided, RawRows.joined)
    return [own[0] if len(own) == 1 else store.submit(RawRows.joined, *own) for own in filter(None, arrivals)]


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


def _first_id_apart(rows: RawRows, ids: Encoded) -> list[RawRows]:
    return [rows.take(np.flatnonzero(own)).compact() for own in (ids.codes == 0, ids.codes != 0)]


def _found_homes(
    store: PartStore, ids: Sequence[PartFuture], extents: list[_Extent]
) -> tuple[list[PartFuture], NDArray[np.float64], int]:
    """Send the ids to buckets by hash. Return the buckets' homes, each cell's rows, and the ids' count."""
    count = sum(extent.distinct for extent in extents) // IDS_IN_A_BUCKET + 1
    hashed = [store.submit(_by_hash, own, at, count) for at, own in enumerate(ids)]
    buckets = exchange(store, hashed, range(count), _by_goal, _stacked)
    homes, totals = zip(*(store.submit_many(2, _find_homes, len(ids), *own) for own in buckets), strict=True)
    (weights,) = store.fetch([fold(store, _added, totals)])
    return list(homes), weights[:-1], int(weights[-1])


def _added(*totals: NDArray[np.float64]) -> Any:
    return sum(totals)


def _by_goal(cuts: tuple[int, ...], table: pa.Table) -> list[pa.Table]:
    return [table.take(arrays.to_arrow(own)) for own in _between(cuts, table["goal"])]


def _between(cuts: tuple[int, ...], goals: Any) -> list[NDArray[np.intp]]:
    ranges = np.searchsorted(cuts, arrays.to_numpy(goals, np.int32), "right") - 1
    return arrays.places_by_code(ranges, len(cuts) - 1)


def _stacked(*tables: pa.Table) -> pa.Table:
    return pa.concat_tables(tables).combine_chunks()


def _table(**columns: Any) -> pa.Table:
    return pa.table({name: arrays.to_arrow(own.astype(np.int32)) for name, own in columns.items()})


@kernel
def _hash(
    offsets: NDArray[np.int32], text: NDArray[np.uint8], count: int, buckets: NDArray[np.int32]
) -> None:
    for name in range(len(buckets)):
        value = 0
        for place in range(offsets[name], offsets[name + 1]):
            value = value * 257 + text[place]
        buckets[name] = (mix(value) >> 8 & 0xFFFFFFFF) % count


def _by_hash(ids: Encoded, part: int, count: int) -> pa.Table:
    """Give each id its bucket as its goal, the cell in which it first appears, and its number of rows."""
    names, buckets = pa.concat_arrays([ids.labels.cast(pa.string())]), np.zeros(len(ids.labels), np.int32)
    if len(names) and count > 1:
        _, offsets, text = names.buffers()
        _hash(
            np.frombuffer(offsets, np.int32).copy(),
            np.frombuffer(text or b"", np.uint8).copy(),
            count,
            buckets,
        )
    cells = part * _CELLS + first_rows(ids.codes).astype(np.int64) * _CELLS // max(len(ids.codes), 1)
    table = _table(goal=buckets, cell=cells, rows=np.bincount(ids.codes), code=np.arange(len(names)))
    return table.append_column("name", names)


def _find_homes(parts: int, *pieces: pa.Table) -> tuple[pa.Table, NDArray[np.float64]]:
    """Return each id's home, for the part that it came from; and each cell's rows, then the ids' count."""
    table = _stacked(*pieces)
    cells, rows, own = (arrays.to_numpy(table[name], np.int32) for name in ("cell", "rows", "code"))
    codes, distinct = Encoded.of(table["name"])
    homes = cells[first_rows(codes)][codes]
    weights = np.append(np.bincount(homes, rows, parts * _CELLS), len(distinct))
    return _table(goal=cells // _CELLS, code=own, home=homes), weights


def _targets(weights: NDArray[np.float64], rows: int) -> NDArray[np.int32]:
    """Return the new part of each cell. Parts end where the old ones do, if each then has about `rows`."""
    targets, target, held = np.empty(len(weights), np.int32), 0, 0.0
    for cell, weight in enumerate(weights.tolist()):
        if held and (held + weight > _MOST_GROWTH * rows or (cell % _CELLS == 0 and 2 * held >= rows)):
            target, held = target + 1, 0.0
        targets[cell], held = target, held + weight
    return targets


def _with_goals(rows: RawRows, ids: Encoded, targets: NDArray[np.int32], *pieces: pa.Table) -> RawRows:
    homes, goals = _stacked(*pieces), np.empty(len(ids.labels), np.int32)
    goals[arrays.to_numpy(homes["code"], np.intp)] = targets[arrays.to_numpy(homes["home"], np.intp)]
    return replace(rows, carried=rows.carried | {_GOAL: arrays.to_arrow(goals[ids.codes])})


def _divided(cuts: tuple[int, ...], rows: RawRows) -> list[RawRows]:
    """Cut the rows by their goals, which those that have arrived no longer carry."""
    pieces = [rows.take(own).compact() for own in _between(cuts, rows.carried[_GOAL])]
    for piece, goals in zip(pieces, np.diff(cuts), strict=True):
        if goals == 1:
            del piece.carried[_GOAL]
    return pieces
