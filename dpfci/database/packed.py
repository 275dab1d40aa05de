"""Some rows of a database are packed into as few bytes as they allow, for keeping and for sending.

a b : 0.6      lengths   2  1              rows that hold the same items may share a *pattern*
c   : 0.3      items     0  1  2
b a : 1        patterns  0  1  0
               weights   0.6  0.3  1
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from isal.isal_zlib import crc32
from numpy.typing import NDArray

from dpfci.database import arrays
from dpfci.database.base import Origin
from dpfci.database.excerpt import Excerpt
from dpfci.database.plain import PlainDatabase
from dpfci.database.unknown import MARKS_TYPE
from dpfci.storage.part_store import PartFuture


@dataclass(frozen=True, eq=False)
class Packed:
    """A field is None if it would hold nothing but the usual value."""

    lengths: NDArray[np.unsignedinteger]
    items: NDArray[np.unsignedinteger]
    chances: NDArray[Any] | None = None
    """These are the items' probabilities, as float64 or float32."""
    weights: NDArray[np.float64] | None = None
    """These are the rows' probabilities."""
    follows: NDArray[np.bool_] | None = None
    """This tells for each row whether it is a further version of the record of the row before."""
    patterns: NDArray[np.unsignedinteger] | None = None
    """This tells for each row which of the lists of items it holds."""
    ids: pa.Array | None = None
    """Each record has its id here."""
    marks: pa.Array | None = None
    """Each row has the marks of its unknown cells here."""

    @classmethod
    def of(cls, database: PlainDatabase) -> Packed:
        return replace(cls.from_excerpt(database.excerpt), ids=database.row_ids, marks=database.unknown_marks)

    @classmethod
    def from_excerpt(cls, rows: Excerpt) -> Packed:
        return cls(
            narrowed(np.diff(rows.offsets)),
            narrowed(rows.items),
            as_singles(rows.chances),
            None if (rows.weights == 1).all() else rows.weights,
            None if rows.records is None else np.diff(rows.records, prepend=-1) == 0,
            None if rows.patterns is None else narrowed(rows.patterns),
        )

    @classmethod
    def joined(cls, pieces: Sequence[Packed]) -> Packed:
        """Return the rows of several parts, one after another."""
        if len(pieces) == 1:
            return pieces[0]

        def column(name: str, usual: Any, size: str = "rows") -> Any:
            given = [getattr(piece, name) for piece in pieces]
            if all(each is None for each in given):
                return None
            return np.concatenate(
                [
                    np.full(getattr(piece, size), usual) if each is None else each
                    for piece, each in zip(pieces, given, strict=True)
                ]
            )

        patterns, firsts = None, arrays.offsets_of([len(piece.lengths) for piece in pieces])
        if any(piece.patterns is not None for piece in pieces):
            kind = np.min_scalar_type(firsts[-1])
            patterns = np.concatenate(
                [
                    piece.row_patterns.astype(kind) + kind.type(first)
                    for piece, first in zip(pieces, firsts, strict=False)
                ]
            )
        ids = [piece.ids for piece in pieces if piece.ids is not None]
        marks = None
        if any(piece.marks is not None for piece in pieces):
            marks = pa.concat_arrays([piece.marks or pa.nulls(piece.rows, MARKS_TYPE) for piece in pieces])
        return cls(
            np.concatenate([piece.lengths for piece in pieces]),
            np.concatenate([piece.items for piece in pieces]),
            column("chances", 1.0, "entries"),
            column("weights", 1.0),
            column("follows", False),
            patterns,
            pa.concat_arrays(ids) if ids else None,
            marks,
        )

    @property
    def rows(self) -> int:
        return len(self.lengths if self.patterns is None else self.patterns)

    @property
    def entries(self) -> int:
        return len(self.items)

    @property
    def row_patterns(self) -> NDArray[Any]:
        return np.arange(self.rows) if self.patterns is None else self.patterns

    def __sizeof__(self) -> int:
        return sum(each.nbytes for each in vars(self).values() if each is not None)

    def checksum(self) -> int:
        """Return a checksum of all that a search or a finding reads of the rows."""
        held = [own for own in vars(self).values() if isinstance(own, np.ndarray)]
        if self.marks is not None:
            held += [
                arrays.to_numpy(own, np.int32) for own in (self.marks.value_lengths(), self.marks.flatten())
            ]
        return functools.reduce(lambda crc, own: crc32(np.ascontiguousarray(own).data, crc), held, self.rows)

    def between(self, rows: Any, entries: Any) -> Packed:
        """Return some whole records, given their rows and their entries. Slices give a view."""

        def cut(array: Any, span: Any) -> Any:
            return None if array is None else array[span]

        return Packed(
            self.lengths[rows],
            self.items[entries],
            cut(self.chances, entries),
            cut(self.weights, rows),
            cut(self.follows, rows),
            marks=cut(self.marks, rows),
        )

    def taken(self, records: NDArray[np.intp]) -> Packed:
        """Return some records, without their ids and marks."""
        rows = records
        if self.follows is not None:
            rows = arrays.entries_of(np.append(np.flatnonzero(~self.follows), self.rows), records)[0]
        entries = arrays.entries_of(arrays.offsets_of(self.lengths), rows)[0]
        return replace(self, marks=None).between(rows, entries)

    def recoded(self, codes: NDArray[np.integer]) -> Packed:
        """Return the rows with `codes[item]` for each item."""
        return replace(self, items=narrowed(codes).take(self.items))

    def excerpt(self, by_item: bool = False, versioned: bool = False) -> Excerpt:
        """The flags ask for item probabilities and for records even where these rows have no need of them."""
        chances = np.ones(self.entries) if by_item and self.chances is None else self.chances
        return self.narrow_excerpt(versioned)._replace(
            items=self.items.astype(np.int32),
            chances=None if chances is None else chances.astype(np.float64, copy=False),
        )

    def narrow_excerpt(self, versioned: bool = False) -> Excerpt:
        """Do `excerpt` without copying the entries, which keep their narrow types."""
        records = None
        if versioned or self.follows is not None:
            starts = np.ones(self.rows, bool) if self.follows is None else ~self.follows
            records = np.cumsum(starts, dtype=np.int32) - np.int32(1)
        return Excerpt(
            arrays.offsets_of(self.lengths),
            self.items,  # type: ignore[arg-type]
            self.chances,
            np.ones(self.rows) if self.weights is None else self.weights,
            records,
            None if self.patterns is None else self.patterns.astype(np.int32),
        )

    def unpacked(self, labels: pa.Array, rival_groups: NDArray[np.int32] | None = None) -> PlainDatabase:
        assert self.patterns is None
        rows = self.excerpt(by_item=rival_groups is not None)
        starts = None if self.follows is None else np.append(np.flatnonzero(~self.follows), self.rows)
        return PlainDatabase.adopt(
            offsets=rows.offsets,
            items=rows.items,
            labels=labels,
            row_probabilities=rows.weights,
            item_probabilities=rows.chances,
            row_ids=self.ids,
            record_offsets=starts,
            rival_groups=rival_groups,
            unknown_marks=self.marks,
        )


NO_ROWS = Packed(np.empty(0, np.uint8), np.empty(0, np.uint8))


class Parted(NamedTuple):
    """This is a database as parts in a store."""

    parts: list[PartFuture]
    """Each is a `Packed` of whole records, with no patterns."""
    labels: pa.Array
    rival_groups: NDArray[np.int32] | None
    origin: Origin


def narrowed(numbers: NDArray[np.integer]) -> NDArray[Any]:
    """Return numbers from 0 up in the smallest type that holds them."""
    return numbers.astype(np.min_scalar_type(int(numbers.max(initial=0))), copy=False)


def as_singles(chances: NDArray[Any] | None) -> NDArray[Any] | None:
    """Return probabilities as float32 if that changes none of them, as with most models' scores."""
    if chances is None or (chances[:64] != chances[:64].astype(np.float32)).any():
        return chances
    singles = chances.astype(np.float32, copy=False)
    return singles if np.array_equal(singles, chances) else chances
