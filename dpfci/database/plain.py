"""The uncertain transactions, stored by row as integer codes.

    record 0   a b : 0.6     offsets            0     2  3     5      labels        a   b   c
               c   : 0.3     items              0  1  2  2  0         rival_groups  -1  0   0
    record 1   c a : 1       row_probabilities  0.6  0.3  1
                             record_offsets     0         2   3

Records are independent. A record's rows are its rival *versions*: at most one is true. Within a row, items
are independent, but for *rival labels*, of which it has at most one from each group.

Reading a stored result needs no numba, so the methods import their kernels on first use.
"""

from __future__ import annotations

import bisect
import dataclasses
import hashlib
import numbers
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from dpfci.database import arrays
from dpfci.errors import InputError
from dpfci.wording import canonical

if TYPE_CHECKING:
    from dpfci.database.lists import Lists


@dataclass(frozen=True, eq=False, repr=False)
class PlainDatabase:
    """Row `r` holds `items[offsets[r]:offsets[r + 1]]`: distinct codes, in any order.

    Code `c` stands for `labels[c]`, and the labels are sorted, so sorted codes give sorted labels.
    The constructor checks and copies the arrays, and they cannot be changed afterwards.
    """

    offsets: NDArray[np.int64]
    items: NDArray[np.int32]
    labels: pa.Array
    """All `string` or all `int64`. A label may be in no row, as when its probability is always 0."""
    row_probabilities: NDArray[np.float64]
    """One for each row, in [0, 1]. Those of a record sum to at most 1."""
    item_probabilities: NDArray[np.float64] | None = None
    """One for each entry of `items`, in (0, 1] and given that its row is true; or None."""
    row_ids: pa.Array | None = None
    """The user's own names for the records, if the input had any."""
    reading: str = ""
    """One line on how the input was read."""
    record_offsets: NDArray[np.int64] | None = None
    """Record `i` is the rows `record_offsets[i]:record_offsets[i + 1]`. None if each row is a record."""
    rival_groups: NDArray[np.int32] | None = None
    """By code, its group of rival labels, or -1. In a row, a group's probabilities sum to at most 1."""

    def __post_init__(self) -> None:
        from dpfci.database.invariants import checked_copies

        given = {name: value for name, value in self._fields().items() if name != "reading"}
        self.__setstate__(checked_copies(**given))

    @classmethod
    def adopt(cls, **fields: Any) -> Self:
        """Take over arrays that nothing else holds, from code that has just made them right."""
        from dpfci.compiled.checks import CHECKED

        if CHECKED:
            cls(**fields)
        database = cls.__new__(cls)
        database.__setstate__(fields)
        return database

    @classmethod
    def sharing(cls, other: PlainDatabase) -> Self:
        return cls.adopt(**other._fields())

    def _fields(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    __getstate__ = _fields

    def __setstate__(self, fields: dict[str, Any]) -> None:
        for name, value in fields.items():
            vars(self)[name] = arrays.read_only(value) if isinstance(value, np.ndarray) else value

    def __len__(self) -> int:
        """The number of records, which users call transactions."""
        return len(self.offsets if self.record_offsets is None else self.record_offsets) - 1

    @property
    def has_plain_rows(self) -> bool:
        """Whether the rows are independent, and each is true as a whole or not at all."""
        return self.item_probabilities is None and self.record_offsets is None

    def codes(self, labels: Iterable[Any]) -> tuple[int, ...]:
        """The code of each label, in the order given. An integer and its digits name the same item."""
        return tuple(self._code(label) for label in labels)

    def _code(self, label: Any) -> int:
        wanted: str | int | None = None
        if isinstance(label, str | numbers.Integral):
            if not pa.types.is_integer(self.labels.type):
                wanted = canonical(str(label))
            elif re.fullmatch(r"-?[0-9]{1,19}", str(label)):
                wanted = int(label)
        if wanted is not None:
            code = bisect.bisect_left(self.labels, wanted, key=lambda known: known.as_py())
            if code < len(self.labels) and self.labels[code].as_py() == wanted:
                return code
        examples = ", ".join(map(repr, self.labels[:3].to_pylist()))
        raise InputError(
            f"item {label!r} is not in the data" + (examples and f", whose items look like {examples}")
        )

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the labels, rows, probabilities and rivals."""
        digest = hashlib.sha256(repr((len(self), len(self.items), self.labels.to_pylist())).encode())
        for array in (self.offsets, self.items, self.row_probabilities, self.item_probabilities):
            if array is not None:
                digest.update(array.data)
        for name in ("record_offsets", "rival_groups"):
            if (array := getattr(self, name)) is not None:
                digest.update(name.encode() + array.tobytes())
        return digest.hexdigest()

    @property
    def _rows(self) -> Lists:
        from dpfci.database.lists import Lists

        chances = self.item_probabilities
        return Lists(self.offsets, self.items, arrays.read_only(np.empty(0)) if chances is None else chances)

    @cached_property
    def _item_totals(self) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
        from dpfci.database.lists import add_totals

        counts, means = np.zeros(len(self.labels), np.int64), np.zeros(len(self.labels))
        add_totals(self._rows, self.row_probabilities, counts, means)
        return arrays.read_only(counts), arrays.read_only(means)

    @property
    def item_rows(self) -> NDArray[np.int64]:
        """By code, the rows that hold the item with a probability above 0."""
        return self._item_totals[0]

    @cached_property
    def item_counts(self) -> NDArray[np.int64]:
        """By code, the records that do."""
        from dpfci.database.lists import count_records

        if self.record_offsets is None:
            return self.item_rows
        counts, last = np.zeros(len(self.labels), np.int64), np.full(len(self.labels), -1, np.int32)
        count_records(self._rows, self.row_probabilities, self.record_offsets, counts, last)
        return arrays.read_only(counts)

    @cached_property
    def records(self) -> NDArray[np.int32]:
        """By row, its record."""
        versions = 1 if self.record_offsets is None else np.diff(self.record_offsets)
        return arrays.read_only(np.repeat(np.arange(len(self), dtype=np.int32), versions))

    @property
    def item_expected_supports(self) -> NDArray[np.float64]:
        return self._item_totals[1]

    def holders(self, wanted: NDArray[np.integer]) -> Lists:
        """For each wanted item, its ascending rows and its own probability in each. Other items have none."""
        from dpfci.database.lists import Lists, transpose

        counts = np.zeros(len(self.labels), np.int64)
        counts[wanted] = self.item_rows[wanted]
        holders = Lists.sized(arrays.offsets_of(counts))
        transpose(self._rows, self.row_probabilities, holders, holders.offsets.copy())
        return holders

    def holding(self, codes: Iterable[int]) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
        """The ascending records that may hold an itemset, and the probability, above 0, that each does."""
        return self.by_record(*self.rows_holding(codes))

    def by_record(
        self, rows: NDArray[np.int64], chances: NDArray[np.float64]
    ) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
        """The records of some ascending rows, and for each the sum of its rows' chances."""
        if self.record_offsets is None or not len(rows):
            return rows, chances
        records, firsts = np.unique(self.records[rows], return_index=True)
        return records.astype(np.int64), np.minimum(np.add.reduceat(chances, firsts), 1.0)

    def rivals_of(self, codes: Iterable[int]) -> NDArray[np.bool_]:
        """By code, whether it is a rival label of one of these."""
        given, groups = np.array(sorted(set(codes)), np.int64), self.rival_groups
        if groups is None:
            return np.zeros(len(self.labels), bool)
        members = np.bincount(groups[given] + 1, minlength=groups.max(initial=0) + 2)[groups + 1]
        members[given] -= 1
        return (members > 0) & (groups >= 0)

    def rows_holding(self, codes: Iterable[int]) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
        """As `holding`, with each version of a record on its own."""
        itemset = sorted(set(codes))
        possible = not self.rivals_of(itemset)[itemset].any()
        rows, chances = np.arange(len(self.row_probabilities)), self.row_probabilities * possible
        holders = self.holders(np.array(itemset, np.int64))
        for code in itemset:
            own = slice(*holders.offsets[code : code + 2])
            rows, left, right = np.intersect1d(
                rows, holders.numbers[own], assume_unique=True, return_indices=True
            )
            chances = chances[left] * holders.chances[own][right]
        return rows[chances > 0], chances[chances > 0]

    def entries_of(self, rows: NDArray[np.int64]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """The places in `items` of some rows' entries, and for each the place of its row in `rows`."""
        starts, lengths = self.offsets[rows], np.diff(self.offsets)[rows]
        owners = np.repeat(np.arange(len(rows)), lengths)
        return np.arange(len(owners)) + (starts - np.cumsum(lengths) + lengths)[owners], owners
