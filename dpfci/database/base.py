"""A database offers these operations whether its rows are in memory or not."""

from __future__ import annotations

import abc
import bisect
import hashlib
import numbers
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from dpfci.database.census import Census
from dpfci.errors import InputError
from dpfci.wording import canonical

if TYPE_CHECKING:
    from dpfci.database.digest import RowDigest

Answer = TypeVar("Answer")

MANY_ENTRIES = 1 << 25
"""Data with more entries than this is too slow to stream through one hash."""
BLOCK_ENTRIES = 1 << 22


class Origin(NamedTuple):
    """This is what the readers know of a database beyond its rows. Each field is one of the database too."""

    reading: str = ""
    """This line says how the input was read."""
    schema: Any = None
    """The readers' `Schema` holds every choice that they made, if the data went through them."""
    unknown_columns: dict[Any, int] | None = None
    """This gives the column of each label whose column has unknown cells."""
    sample: Any = None
    """The `CheckedSample` is here, if one has corrected the data."""


class AnyDatabase(abc.ABC):
    """Code `c` stands for `labels[c]`, and the labels are sorted."""

    labels: pa.Array
    rival_groups: NDArray[np.int32] | None
    reading: str
    schema: Any
    unknown_columns: dict[Any, int] | None
    sample: Any

    @property
    def origin(self) -> Origin:
        return Origin(self.reading, self.schema, self.unknown_columns, self.sample)

    @abc.abstractmethod
    def __len__(self) -> int:
        """Return the number of records, which users call transactions."""

    @property
    @abc.abstractmethod
    def census(self) -> Census: ...

    @cached_property
    def fingerprint(self) -> str:
        """Return a hash of the labels, rows, probabilities and rivals."""
        if not self._is_large:
            return self._streamed_hash()
        rows = np.array(self._row_digest(), np.uint64)
        return self._hashed(self.census.entries, {"items": [rows], "rival_groups": self._groups}.get)

    def has_hash(self, stored: str) -> bool:
        """Tell whether a stored hash is of this data. For large data, either sort may have been stored."""
        return stored == self.fingerprint or (self._is_large and stored == self._streamed_hash())

    @property
    def _is_large(self) -> bool:
        return int(self.item_counts.sum()) > MANY_ENTRIES

    @property
    def _groups(self) -> list[NDArray[np.int32]] | None:
        return None if self.rival_groups is None else [self.rival_groups]

    @abc.abstractmethod
    def _streamed_hash(self) -> str: ...

    @abc.abstractmethod
    def _row_digest(self) -> RowDigest: ...

    @abc.abstractmethod
    def each_part(self, function: Callable[..., Answer], *arguments: Any) -> Iterator[Answer]:
        """Yield `function(part, *arguments)` for each part in order. A part is a `PlainDatabase`."""

    @abc.abstractmethod
    def each_block(
        self, function: Callable[..., Answer], *arguments: Any, own: Iterable[Any] | None = None
    ) -> Iterator[Answer]:
        """Do `each_part` on *blocks*, which the census alone decides. Sums of floats then keep their bits.

        `own` gives one last argument for each block in turn. It is read only as the blocks are started.
        """

    @property
    def block_records(self) -> int:
        return max(BLOCK_ENTRIES * len(self) // max(self.census.entries + self.census.rows, 1), 1)

    @property
    def record_ids(self) -> pa.Array | None:
        """Return the user's own names for the records, if the input had any."""
        ids = [own for own in self.each_part(getattr, "row_ids") if own is not None]
        return pa.concat_arrays(ids) if ids else None

    @abc.abstractmethod
    def holding(self, codes: Iterable[int]) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
        """Return the ascending records that may hold an itemset, and the probability that each does."""

    def loaded(self) -> AbstractContextManager[Any]:
        """Return the context within which the rows may be used."""
        return nullcontext()

    @property
    def item_rows(self) -> NDArray[np.int64]:
        return self.census.item_rows

    @property
    def item_counts(self) -> NDArray[np.int64]:
        return self.census.item_counts

    @property
    def item_expected_supports(self) -> NDArray[np.float64]:
        return self.census.item_means

    def codes(self, labels: Iterable[Any]) -> tuple[int, ...]:
        """Return each label's code, in the order given. An integer and its digits name the same item."""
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

    def rivals_of(self, codes: Iterable[int]) -> NDArray[np.bool_]:
        """Tell for each code whether it is a rival label of one of these."""
        given, groups = np.array(sorted(set(codes)), np.int64), self.rival_groups
        if groups is None:
            return np.zeros(len(self.labels), bool)
        members = np.bincount(groups[given] + 1, minlength=groups.max(initial=0) + 2)[groups + 1]
        members[given] -= 1
        return (members > 0) & (groups >= 0)

    def _hashed(self, entries: int, chunks: Callable[[str], Iterable[NDArray[Any]] | None]) -> str:
        """`chunks(name)` gives an array of `PlainDatabase` from its start to its end, if there is one."""
        hashed = hashlib.sha256(repr((len(self), entries, self.labels.to_pylist())).encode())
        unnamed = "offsets", "items", "row_probabilities", "item_probabilities"
        for name in (*unnamed, "record_offsets", "rival_groups"):
            if (pieces := chunks(name)) is not None:
                hashed.update(b"" if name in unnamed else name.encode())
                for piece in pieces:
                    hashed.update(piece.data)
        return hashed.hexdigest()
