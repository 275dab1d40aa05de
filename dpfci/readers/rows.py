"""`RawRows` are what decoding gives and assembly works on: the rows of one part, not yet a database."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from dpfci.database import arrays
from dpfci.database.packed import as_singles, narrowed
from dpfci.readers.codes import MISSING, Encoded, first_rows, nulled, shown_id
from dpfci.readers.conversion import concatenated
from dpfci.readers.faults import At, Fault


class Role(NamedTuple):
    """This names a value that each row carries, and the table's column that it came from."""

    purpose: str
    column: Any = None


ID, RECORD, WEIGHT = Role("id"), Role("record"), Role("probability")
ORIGIN = Role("origin")
"""A transaction's first row in the source is its part times 2**32, plus its row there."""
SERIES, WINDOW = Role("series"), Role("window")
"""A transaction that is a window has the rest of its key, and the window's number."""
MARKS, PARTNER = Role("marks"), Role("partner")
"""A row has the marks of its unknown cells. With `links`, it has the id of the pair's second record."""


@dataclass
class Notes:
    """These are facts that decoding notices on its way. They add up over parts."""

    counts: Counter[tuple[str, str]] = field(default_factory=Counter)
    """The summary reports these counts, each by its noun and its fate."""
    unknown: Counter[Any] = field(default_factory=Counter)
    """This counts the cells with no value, by column. All columns of scores go by None."""
    values: set[tuple[Any, Any]] = field(default_factory=set)
    """This has up to two values of each such column. Empty cells beside a single value only mean absence."""
    incomplete: set[int] = field(default_factory=set)
    """These are the numbers of the columns that have cells with no value."""
    item_names: list[tuple[str, str]] = field(default_factory=list)
    rivals: list[tuple[Any, ...]] = field(default_factory=list)
    """The source declares these groups of rival labels."""

    def add(self, later: Notes) -> None:
        self.counts += later.counts
        self.unknown += later.unknown
        self.values |= later.values
        self.incomplete |= later.incomplete
        self.item_names += later.item_names
        self.rivals += later.rivals


@dataclass
class RawRows:
    """Row `r` holds `items[offsets[r]:offsets[r + 1]]`, perhaps with repeats or with probability 0."""

    offsets: NDArray[Any]
    items: NDArray[Any]
    labels: pa.Array | None
    """They are in the order of their first mentions. It is None once the codes are the whole data's."""
    chances: NDArray[np.float64] | None = None
    amounts: NDArray[np.float64] | None = None
    carried: dict[Role, pa.Array] = field(default_factory=dict)
    notes: Notes = field(default_factory=Notes)
    part: int = 0
    grouped: bool = False
    """The rows are transactions of a long table, so messages name them by their ids."""
    order: NDArray[np.intp] | None = None
    """This has the codes in the order of their labels, where decoding has a faster way to it than a sort."""

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __sizeof__(self) -> int:
        held = (self.offsets, self.items, self.labels, self.chances, self.amounts, *self.carried.values())
        return sum(each.nbytes for each in held if each is not None)

    def at(self, row: int) -> At:
        return At(self.part, row, None, shown_id(self.carried[ID][row]) if self.grouped else None)

    def compact(self) -> RawRows:
        """Return the rows in fewer bytes, to be stored."""
        carried = {role: concatenated([own]).combine_chunks() for role, own in self.carried.items()}
        offsets, items = narrowed(self.offsets), narrowed(self.items)
        entries: Any = {"offsets": offsets, "items": items, "chances": as_singles(self.chances)}
        return replace(self, **entries, carried=carried, notes=Notes(), order=None)

    def copy(self) -> RawRows:
        """Return rows that may be changed, in the types that kernels take."""
        chances = None if self.chances is None else self.chances.astype(np.float64)
        offsets, items = self.offsets.astype(np.int64), self.items.astype(np.int32)
        return replace(self, offsets=offsets, items=items, chances=chances, carried=dict(self.carried))

    def relabel(self, labels: pa.Array) -> None:
        """Give each code a new label. Equal labels become one item, and a null drops its item."""
        codes, self.labels = Encoded.of(labels)
        self.order = None
        if len(self.labels) < len(labels):
            self.recode(codes)

    def recode(self, codes: NDArray[np.int32]) -> None:
        self.items = np.require(self.items, np.int32, ["C", "W"])
        for some in np.array_split(self.items, len(self.items) // 65536 + 1):
            some[:] = codes.take(some)  # `take` widens its indices, so a few at a time stay in the cache.
        if codes.min(initial=0) == MISSING:
            self.drop(np.flatnonzero(self.items == MISSING))

    def drop(self, entries: NDArray[np.intp]) -> None:
        """Take some ascending entries out of their rows."""
        if len(entries):
            self.offsets = self.offsets - np.searchsorted(entries, self.offsets)
            self.items, self.chances, self.amounts = self._per_entry(lambda own: np.delete(own, entries))

    def _per_entry(self, change: Callable[[NDArray[Any]], NDArray[Any]]) -> list[Any]:
        return [None if own is None else change(own) for own in (self.items, self.chances, self.amounts)]

    def take(self, rows: NDArray[np.integer]) -> RawRows:
        entries, offsets = arrays.entries_of(self.offsets, rows)
        items, chances, amounts = self._per_entry(lambda own: own[entries])
        carried = {role: own.take(arrays.to_arrow(rows)) for role, own in self.carried.items()}
        return replace(self, offsets=offsets, items=items, chances=chances, amounts=amounts, carried=carried)

    @staticmethod
    def joined(*pieces: RawRows) -> RawRows:
        """Return the rows of several pieces that have the same codes and carry the same values."""
        first = pieces[0]
        if len(pieces) == 1:
            return first
        offsets = arrays.offsets_of(np.concatenate([np.diff(piece.offsets) for piece in pieces]))
        carried = {role: pa.concat_arrays([own.carried[role] for own in pieces]) for role in first.carried}
        names = [name for name in ("items", "chances", "amounts") if getattr(first, name) is not None]
        entries: Any = {name: np.concatenate([getattr(piece, name) for piece in pieces]) for name in names}
        return replace(first, offsets=offsets, carried=carried, **entries)


def plain_type(values: pa.Array) -> pa.DataType:
    return values.type.value_type if pa.types.is_dictionary(values.type) else values.type


def one_for_each(
    carried: dict[Role, pa.Array],
    owners: Encoded,
    at: Callable[[int], At],
    weights: Sequence[Any] = (),
    noun: str = "transaction",
) -> dict[Role, pa.Array]:
    """Return each owner's value from its rows, which must agree in their probability, context and group.

    The owners are transactions or records. `weights` names the column of the probabilities.
    """
    firsts, kept = first_rows(owners.codes) if carried else None, {}
    for role, values in carried.items():
        own = firsts
        if values.null_count:
            given = arrays.to_flags(pc.is_valid(values))
            own = first_rows(np.where(given, owners.codes, MISSING), len(owners.labels))
        assert own is not None
        kept[role] = values.take(nulled(arrays.to_arrow(own), own == MISSING))
        if role != WEIGHT and role.column is None:
            continue
        expected = kept[role].take(arrays.to_arrow(owners.codes))
        for row in pc.indices_nonzero(pc.not_equal(expected, values))[:1].to_pylist():
            both = f"{values[row].as_py()!r} and {expected[row].as_py()!r}"
            cause = {
                "probability": f"has both probability {both}, so this is not a row probability",
                "context": f"has both {both}, but `context` gives it one value",
                "group": f"is in both the groups {both}, but a contrast gives it one",
            }[role.purpose]
            column = weights[0] if role == WEIGHT else role.column
            owner = shown_id(owners.labels[owners.codes[row]])
            raise Fault(at(row)._replace(column=column), f"{noun} {owner!r} {cause}", role.purpose, column)
    return kept
