"""The last step of every reader: sort the labels, count an item once in each row, and set the rivals."""

from __future__ import annotations

import difflib
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from dpfci.compiled.jit import kernel
from dpfci.database import arrays
from dpfci.database.limits import check_size
from dpfci.database.plain import PlainDatabase
from dpfci.errors import InputError
from dpfci.readers import rivals
from dpfci.readers.advice import Choice, Doubt, Loaded
from dpfci.readers.labels import respelled
from dpfci.readers.probabilities import Locator
from dpfci.readers.reading import DUPLICATES, Reading, Settled
from dpfci.readers.rival_choice import Clues
from dpfci.wording import canonical, counted, note, summary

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
    source: str = "the data"
    record_ids: pa.Array | None = None
    """By row, where rows are versions."""
    clues: Clues = field(default_factory=Clues)
    choices: dict[str, Any] = field(default_factory=dict)
    """Fields of `Settled`."""

    @classmethod
    def copy_of(cls, database: PlainDatabase) -> Draft:
        chances, ids, record_ids = database.item_probabilities, database.row_ids, None
        if database.record_offsets is not None:
            names = arrays.to_arrow(np.arange(len(database))) if ids is None else ids
            record_ids = pa.DictionaryArray.from_arrays(arrays.to_arrow(database.records), names)
            ids = record_ids.dictionary_decode()
        return cls(
            database.offsets.copy(),
            database.items.copy(),
            database.labels,
            "row {}".format,
            None if (database.row_probabilities == 1).all() else database.row_probabilities,
            None if chances is None else chances.copy(),
            ids,
            database.reading,
            record_ids=record_ids,
            clues=Clues(declared=rivals.groups_in(database)),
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

    def _ignore(self, names: Iterable[Any], columns: Iterable[Any] | None) -> None:
        """A misspelled name may mean one of `columns`. With None for them, names may be missing."""
        wanted = list(dict.fromkeys(canonical(str(name)) for name in names))
        spellings = self.labels.cast(pa.string())
        places = pc.index_in(arrays.strings_of(wanted), spellings).to_pylist()
        if None in places and columns is not None:
            name, columns = wanted[places.index(None)], list(map(str, columns))
            close = difflib.get_close_matches(name, columns + spellings[:10_000].to_pylist(), 1)
            raise InputError(
                f"`ignore` names {name!r}, which is no {'column and no ' * bool(columns)}item"
                + (f". Did you mean {close[0]!r}?" if close else "")
            )
        unwanted = pc.is_in(spellings, arrays.strings_of(wanted))
        self.relabel(pc.if_else(unwanted, pa.nulls(1, self.labels.type)[0], self.labels))
        self.reading = summary(self.reading, note(len(places) - places.count(None), "item", "ignored"))

    def finish(self, reading: Reading, columns: Iterable[Any] = ()) -> Loaded:
        """Make the database, in the draft's own arrays. A misspelled `ignore` may mean one of `columns`."""
        if (labels := respelled(self.labels)) is not self.labels:
            self.relabel(labels)
        if reading.partial:
            return self._partial(reading)
        if reading.ignore:
            self._ignore(reading.ignore, None if reading.settled else columns)
        if reading.settled:
            self._conform_labels(reading.settled)
        database, codes = self._tidied(reading.duplicates)
        database = self._with_sort_of_data(database, reading.settled)
        database, exclusive, said = self.clues.applied(database, codes, reading, self.source, self.place)
        if self.record_ids is not None:
            rows = counted(len(database), "row")
            database = rivals.with_versions(database, self.record_ids, self.source)
            said.append(f"{rows} as versions of {counted(len(database), 'record')}")
        if said := [part for part in said if part not in self.reading]:
            database = rivals.changed(database, reading=summary(self.reading, *said))
        settled = Settled(
            database.item_probabilities is not None, pa.types.is_integer(database.labels.type), **self.choices
        )
        return Loaded(
            database, reading if reading.settled else replace(reading, exclusive=exclusive, settled=settled)
        )

    def _partial(self, reading: Reading) -> Loaded:
        database = self._tidied(reading.duplicates)[0]
        if reading.settled:
            return Loaded(database, reading, self)
        if self.record_ids is not None:  # Advice shows what each choice gives.
            database = rivals.with_versions(database, self.record_ids, self.source)
        return Loaded(database, replace(reading, settled=Settled(**self.choices)), self)

    def _conform_labels(self, settled: Settled) -> None:
        if settled.integer_labels and len(self.labels) and not pa.types.is_integer(self.labels.type):
            raise InputError(f"{self.source} has text among its items, which elsewhere are integers")
        self.labels = self.labels.cast(pa.int64() if settled.integer_labels else pa.string())

    def _with_sort_of_data(self, database: PlainDatabase, settled: Settled | None) -> PlainDatabase:
        """Item probabilities that are all 1 are dropped beside those of rows. A slice follows its whole."""
        chances = database.item_probabilities
        if settled and settled.uncertain_items:
            ones = np.ones(len(database.items)) if chances is None else chances
            return rivals.changed(database, item_probabilities=ones)
        if chances is None or not (
            settled or self.row_probabilities is not None or self.record_ids is not None
        ):
            return database
        if chances.min(initial=1) == 1:
            return rivals.changed(database, item_probabilities=None)
        if settled:
            place = self.place(arrays.row_of(database.offsets, int((chances < 1).argmax())))
            raise InputError(f"{place}: an item has a probability, but elsewhere in the data all are certain")
        return database

    def _tidied(self, duplicates: str) -> tuple[PlainDatabase, NDArray[np.intp]]:
        """With independent rows and items; and the new code of each of the draft's labels."""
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
        database = PlainDatabase.adopt(
            offsets=self.offsets,
            items=self.items[:entry],
            labels=self.labels.take(arrays.to_arrow(order)),
            row_probabilities=np.ones(rows) if self.row_probabilities is None else self.row_probabilities,
            item_probabilities=None if self.item_probabilities is None else chances[:entry],
            row_ids=self.row_ids,
            reading=self.reading,
        )
        return database, codes.astype(np.intp)


@kernel
def _recode(items: NDArray[np.int32], codes: NDArray[np.int32]) -> None:
    for entry in range(len(items)):
        items[entry] = codes[np.uint32(items[entry])]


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
