"""This database's rows lie in a store, in parts."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from dpfci.database import arrays
from dpfci.database.base import Answer, AnyDatabase
from dpfci.database.census import Census
from dpfci.database.digest import RowDigest
from dpfci.database.limits import MOST, check_size
from dpfci.database.packed import Packed, Parted
from dpfci.database.plain import PlainDatabase
from dpfci.errors import InputError
from dpfci.storage.part_store import LocalPartStore, PartFuture, PartStore, fold

_AHEAD = 4
"""Each thread works on so many parts while an earlier one's answer is fetched."""


class ShardedDatabase(AnyDatabase):
    """If its store has gone with its cluster, the source is read again into the `spare` one."""

    def __init__(
        self,
        read: Callable[[PartStore], tuple[Parted, Any]],
        store: PartStore,
        spare: Callable[[], PartStore],
    ) -> None:
        self._read, self._spare, self._users = read, spare, 0
        self.store = store
        (self.parts, self.labels, self.rival_groups, origin), self.compared = self._read(store)
        self.reading, self.schema, self.unknown_columns, self.sample = origin
        self._shared = store.share((self.labels, self.rival_groups))
        # One pass measures all, since a cluster writes a spilled part anew each time that it reads it.
        measured = [store.submit_many(2, _measured, len(self.labels), part) for part in self.parts]
        censuses, facts = zip(*measured, strict=True)
        records, digests, checksums = zip(*store.fetch(facts, 64), strict=True)
        (self._census,) = store.fetch([fold(store, Census.total, censuses)])
        self._starts, self._digest = arrays.offsets_of(records), RowDigest.total(*digests)
        check_size(len(self), "transactions")
        if not isinstance(store, LocalPartStore):
            # A cluster reads a lost part again, from whatever is there by then.
            self.parts = [store.submit(_unchanged, *pair) for pair in zip(self.parts, checksums, strict=True)]
            _ = self.fingerprint  # The cluster may be gone by the time that the hash is wanted.

    @contextmanager
    def loaded(self) -> Iterator[None]:
        self._users += 1
        try:
            if not self.store.alive:
                again = ShardedDatabase(self._read, self._spare(), self._spare)
                if again.fingerprint != self.fingerprint:
                    raise InputError("the data has changed since it was mined: give what was mined as `data`")
                self.store, self.parts, self._shared = again.store, again.parts, again._shared
                self._starts = again._starts
            yield
        finally:
            self._users -= 1
            if not self._users:
                self.store.cancel_pending()

    def __len__(self) -> int:
        return self.census.records

    @property
    def census(self) -> Census:
        return self._census

    def _row_digest(self) -> RowDigest:
        return self._digest

    def _streamed_hash(self) -> str:
        census = self.census
        if census.entries > MOST:
            hashes = np.array(list(self.each_part(PlainDatabase._streamed_hash)), "S64").view(np.uint8)
            return self._hashed(census.entries, {"items": [hashes]}.get)
        chances = (own.astype(np.float64, copy=False) for own in self._each(_column, "chances"))
        columns = {
            "offsets": self._offsets(),
            "items": (items.astype(np.int32) for items in self._each(_column, "items")),
            "row_probabilities": self._each(_column, "weights"),
            "item_probabilities": chances if census.by_item else None,
            "record_offsets": self._record_offsets() if census.versioned else None,
            "rival_groups": self._groups,
        }
        return self._hashed(census.entries, columns.get)

    def _offsets(self) -> Iterator[NDArray[np.int64]]:
        yield (ends := np.zeros(1, np.int64))
        for lengths in self._each(_column, "lengths"):
            if len(lengths):
                yield (ends := ends[-1] + arrays.offsets_of(lengths)[1:])

    def _record_offsets(self) -> Iterator[NDArray[np.int64]]:
        rows = 0
        for follows in self._each(_column, "follows"):
            yield rows + np.flatnonzero(~follows).astype(np.int64)
            rows += len(follows)
        yield np.array([rows], np.int64)

    def total(self, join: Callable[..., Answer], function: Callable[..., Answer], *arguments: Any) -> Answer:
        """Return the `join` of each part's `function(*arguments, packed)`. Only that is fetched."""
        answers = [self.store.submit(function, *arguments, part) for part in self.parts]
        whole = fold(self.store, join, answers)
        del answers
        (answer,) = self.store.fetch([whole])
        return answer

    def each_part(self, function: Callable[..., Answer], *arguments: Any) -> Iterator[Answer]:
        return self._each(_on_part, self._shared, self.store.share((function, arguments)))

    def each_block(
        self, function: Callable[..., Answer], *arguments: Any, own: Iterable[Any] | None = None
    ) -> Iterator[Answer]:
        starts, step, call = self._starts, self.block_records, self.store.share((function, arguments))

        def task(start: int, last: PartFuture = None) -> tuple[Any, ...]:
            first, end = np.searchsorted(starts, [start + 1, min(start + step, len(self))])
            skipped, parts = int(start - starts[first - 1]), self.parts[first - 1 : end]
            return _on_block, self._shared, call, last, skipped, step, *parts

        if not len(self):
            return self.each_part(function, *arguments, *(own or ()))
        lasts = [] if own is None else [map(self.store.share, zip(own))]
        return self._answers(map(task, range(0, len(self), step), *lasts))

    def _each(self, function: Callable[..., Answer], *arguments: Any) -> Iterator[Answer]:
        return self._answers((function, *arguments, part) for part in self.parts)

    def _answers(self, tasks: Iterable[tuple[Any, ...]]) -> Iterator[Any]:
        store, waiting = self.store, list[PartFuture]()
        for task in tasks:
            waiting.append(store.submit(*task))
            if len(waiting) > _AHEAD * store.workers * store.threads:
                yield from store.fetch([waiting.pop(0)])
        while waiting:
            yield from store.fetch([waiting.pop(0)])

    def holding(self, codes: Iterable[int]) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
        sizes, records, chances = zip(*self.each_part(_holding, tuple(codes)), strict=True)
        starts = arrays.offsets_of(sizes)
        return np.concatenate(
            [own + start for own, start in zip(records, starts, strict=False)]
        ), np.concatenate(chances)


def _unchanged(part: Packed, checksum: int) -> Packed:
    if part.checksum() != checksum:
        raise InputError("the data has changed during the run, and a part that was lost cannot be read again")
    return part


def _measured(labels: int, part: Packed) -> tuple[Census, tuple[int, RowDigest, int]]:
    rows = part.excerpt()
    return Census.of(rows, labels), (_records_in(part), RowDigest.of(rows), part.checksum())


def _column(name: str, part: Packed) -> NDArray[Any]:
    if (given := getattr(part, name)) is not None:
        return np.ascontiguousarray(given)
    return (
        np.zeros(part.rows, bool)
        if name == "follows"
        else np.ones(part.entries if name == "chances" else part.rows)
    )


def _on_part(
    shared: tuple[pa.Array, NDArray[np.int32] | None],
    call: tuple[Callable[..., Answer], tuple[Any, ...]],
    part: Packed,
) -> Answer:
    return call[0](part.unpacked(*shared), *call[1])


def _records_in(part: Packed) -> int:
    return part.rows - (0 if part.follows is None else int(np.count_nonzero(part.follows)))


def _on_block(shared: Any, call: Any, last: Any, start: int, records: int, *parts: Packed) -> Any:
    """Call a function on so many records of some neighbouring parts, from a start in the first."""
    pieces = []
    for part in parts:
        pieces.append(Packed.of(part.unpacked(*shared).between(start, start + records)))
        start, records = 0, records - _records_in(pieces[-1])
    return _on_part(shared, (call[0], call[1] + (last or ())), Packed.joined(pieces))


def _holding(
    part: PlainDatabase, codes: tuple[int, ...]
) -> tuple[int, NDArray[np.int64], NDArray[np.float64]]:
    return len(part), *part.holding(codes)
