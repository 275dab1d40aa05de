"""The last step of every reader: sort the labels, and count an item once in each row."""

from __future__ import annotations

import difflib
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from dpfci.compiled.jit import kernel
from dpfci.database import arrays
from dpfci.database.limits import check_size
from dpfci.database.plain import PlainDatabase
from dpfci.errors import InputError
from dpfci.readers.advice import Choice, Doubt
from dpfci.readers.labels import respelled
from dpfci.readers.probabilities import Locator
from dpfci.readers.reading import DUPLICATES, check_choice
from dpfci.wording import canonical, note, summary

_ERROR, _MAX, _ANY = range(3)


@dataclass
class Draft:
    """A `Database` with labels in any order, whose rows may repeat an item or give it probability 0."""

    offsets: NDArray[np.int64]
    items: NDArray[np.int32]
    labels: pa.Array
    place: Locator
    row_probabilities: NDArray[np.float64] | None = None
    item_probabilities: NDArray[np.float64] | None = None
    row_ids: pa.Array | None = None
    reading: str = ""
    order: NDArray[np.intp] | None = None
    """The codes in the order of their labels, where the reader has a faster way to it than Arrow's sort."""

    @classmethod
    def copy_of(cls, database: PlainDatabase) -> Draft:
        chances = database.item_probabilities
        return cls(
            database.offsets.copy(),
            database.items.copy(),
            database.labels,
            str,
            database.row_probabilities,
            None if chances is None else chances.copy(),
            database.row_ids,
            database.reading,
        )

    def relabel(self, labels: pa.Array) -> None:
        """Give each code a new label. Equal labels become one item, and a null drops its item."""
        merged = labels.dictionary_encode()
        self.labels, self.order = merged.dictionary, None
        if len(self.labels) < len(labels):
            _recode(self.items, arrays.to_numpy(merged.indices, np.int32, -1))
        if labels.null_count:
            self.drop(np.flatnonzero(self.items < 0))

    def drop(self, entries: NDArray[np.intp]) -> None:
        """Take some ascending entries out of their rows."""
        if len(entries):
            self.offsets = self.offsets - np.searchsorted(entries, self.offsets)
            self.items = np.delete(self.items, entries)
            if self.item_probabilities is not None:
                self.item_probabilities = np.delete(self.item_probabilities, entries)

    def _ignore(self, names: Iterable[Any], columns: Iterable[Any]) -> None:
        wanted = list(dict.fromkeys(canonical(str(name)) for name in names))
        spellings = self.labels.cast(pa.string())
        places = pc.index_in(arrays.strings_of(wanted), spellings).to_pylist()
        if None in places:
            name, columns = wanted[places.index(None)], list(map(str, columns))
            close = difflib.get_close_matches(name, columns + spellings[:10_000].to_pylist(), 1)
            raise InputError(
                f"`ignore` names {name!r}, which is no {'column and no ' * bool(columns)}item"
                + (f". Did you mean {close[0]!r}?" if close else "")
            )
        unwanted = pc.is_in(spellings, arrays.strings_of(wanted))
        self.relabel(pc.if_else(unwanted, pa.nulls(1, self.labels.type)[0], self.labels))
        self.reading = summary(self.reading, note(len(wanted), "item", "ignored"))

    def finish(
        self, duplicates: str = "error", ignore: tuple[Any, ...] = (), columns: Iterable[Any] = ()
    ) -> PlainDatabase:
        """Make the database, in the draft's own arrays. A misspelled `ignore` may mean one of `columns`."""
        check_choice("duplicates", duplicates, DUPLICATES)
        if (labels := respelled(self.labels)) is not self.labels:
            self.relabel(labels)
        if ignore:
            self._ignore(ignore, columns)
        rows = len(self.offsets) - 1
        check_size(rows, "transactions")
        check_size(len(self.items), "items in all transactions")
        order = arrays.to_numpy(pc.sort_indices(self.labels), np.intp) if self.order is None else self.order
        codes = np.empty(len(order), np.int32)
        codes[order] = np.arange(len(order), dtype=np.int32)
        chances = np.empty(0) if self.item_probabilities is None else self.item_probabilities
        latest = np.full(len(codes), -1, np.int32)
        row, entry = _tidy(self.offsets, self.items, chances, codes, latest, DUPLICATES.index(duplicates))
        if row < rows:
            code = self.items[entry]
            raise Doubt(
                f"{self.place(row)}: item {self.labels[code].as_py()!r} comes twice, with probabilities "
                f"{chances[latest[code]]} and {chances[entry]}",
                [
                    Choice({"duplicates": "max"}, "the highest of an item's probabilities counts"),
                    Choice({"duplicates": "any"}, "an item's repeats are independent detections"),
                ],
            )
        return PlainDatabase.adopt(
            offsets=self.offsets,
            items=self.items[:entry],
            labels=self.labels.take(arrays.to_arrow(order)),
            row_probabilities=np.ones(rows) if self.row_probabilities is None else self.row_probabilities,
            item_probabilities=None if self.item_probabilities is None else chances[:entry],
            row_ids=self.row_ids,
            reading=self.reading,
        )


class Entries(NamedTuple):
    """Row `rows[i]` holds item `first + codes[i]`, unless that code is negative."""

    rows: NDArray[Any]
    codes: NDArray[Any]
    chances: NDArray[np.float64] | None
    first: int = 0


def by_row(pieces: list[Entries], rows: int, labels: pa.Array, place: Locator) -> Draft:
    """Sort entries into their rows, by counting. If any piece has probabilities, the others' are 1."""
    uncertain = any(piece.chances is not None for piece in pieces)
    pieces = [
        Entries(
            np.require(piece.rows, np.int32, ["C", "W"]),
            np.require(piece.codes, np.int32, ["C", "W"]),
            np.empty(0) if piece.chances is None else piece.chances,
            piece.first,
        )
        for piece in pieces
    ]
    lengths = np.zeros(rows, np.int32)
    for piece in pieces:
        _count(piece, lengths)
    offsets = arrays.offsets_of(lengths)
    check_size(offsets[-1], "items in all transactions")
    items, chances = np.empty(offsets[-1], np.int32), np.empty(offsets[-1] * uncertain)
    ends = offsets.astype(np.int32)
    for piece in pieces:
        _scatter(piece, ends, items, chances)
    return Draft(offsets, items, labels, place, item_probabilities=chances if uncertain else None)


@kernel
def _recode(items: NDArray[np.int32], codes: NDArray[np.int32]) -> None:
    for entry in range(len(items)):
        items[entry] = codes[np.uint32(items[entry])]


@kernel
def _count(piece: Any, lengths: NDArray[np.int32]) -> None:
    for entry in range(len(piece.rows)):
        lengths[np.uint32(piece.rows[entry])] += piece.codes[entry] >= 0


@kernel
def _scatter(
    piece: Any, ends: NDArray[np.int32], items: NDArray[np.int32], chances: NDArray[np.float64]
) -> None:
    for entry in range(len(piece.rows)):
        if piece.codes[entry] >= 0:
            row = np.uint32(piece.rows[entry])
            end = np.uint32(ends[row])
            items[end] = piece.first + piece.codes[entry]
            if len(chances):
                chances[end] = piece.chances[entry] if len(piece.chances) else 1.0
            ends[row] = end + 1


@kernel
def _tidy(
    offsets: NDArray[np.int64],
    items: NDArray[np.int32],
    chances: NDArray[np.float64],
    codes: NDArray[np.int32],
    latest: NDArray[np.int32],
    duplicates: int,
) -> tuple[int, int]:
    """Recode the items in place, merging repeats and dropping those of probability 0.

    Returns the numbers of rows and of entries kept; or the row and entry at which two probabilities clash.
    `latest[item]` is where the item was last written.
    """
    uncertain = len(chances) > 0
    kept = entry = 0
    for row in range(len(offsets) - 1):
        first, end, zeros = kept, offsets[row + 1], False
        while entry < end:
            item = np.uint32(items[np.uint64(entry)])
            earlier = latest[item]
            if earlier < first or earlier >= kept or (uncertain and items[earlier] != codes[item]):
                latest[item] = kept
                items[np.uint64(kept)] = codes[item]
                if uncertain:
                    chances[np.uint64(kept)] = chance = chances[np.uint64(entry)]
                    zeros |= chance == 0
                kept += 1
            elif uncertain:
                if duplicates == _ANY:
                    chances[earlier] += (1 - chances[earlier]) * chances[entry]
                elif duplicates == _ERROR and chances[earlier] != chances[entry]:
                    return row, entry
                elif chances[entry] > chances[earlier]:
                    chances[earlier] = chances[entry]
            entry += 1
        if zeros:
            last, kept = kept, first
            for position in range(first, last):
                items[kept], chances[kept] = items[position], chances[position]
                kept += chances[kept] > 0
        offsets[row + 1] = kept
    return len(offsets) - 1, kept
