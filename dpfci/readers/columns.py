"""A column gives its cells as labels or as numbers. Each cell is read on its own, whatever stands near it."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from dpfci.database import arrays
from dpfci.errors import InputError
from dpfci.readers import cells
from dpfci.readers.cells import WORD
from dpfci.readers.codes import MISSING, Encoded, nulled
from dpfci.readers.conversion import LISTS, converted, ordinary, tidy_labels
from dpfci.readers.faults import At
from dpfci.readers.schema import Missing

_PROBE = 64

Value = TypeVar("Value")


class kept(Generic[Value]):
    """This is `functools.cached_property` without the lock that Python 3.11 shares between all instances."""

    def __init__(self, compute: Callable[[Any], Value]) -> None:
        self._compute = compute

    def __get__(self, instance: Any, owner: type) -> Value:
        value = instance.__dict__[self._compute.__name__] = self._compute(instance)
        return value


class Entries(NamedTuple):
    """These are the cells of a column of numbers that are neither 0 nor unknown."""

    rows: NDArray[np.integer]
    values: NDArray[np.float64] | None
    """It is None if all are 1."""
    unknown: int

    @classmethod
    def of(cls, numbers: NDArray[Any]) -> Entries:
        unknown = np.isnan(numbers)
        rows = np.flatnonzero((numbers != 0) & ~unknown).astype(np.int32)
        given = (numbers if len(rows) == len(numbers) else numbers[rows]).astype(np.float64, copy=False)
        if (values := cells.snapped(given)) is not given:
            rows, values = rows[values != 0], values[values != 0]
        return cls(rows, None if (values == 1).all() else values, int(np.count_nonzero(unknown)))


class Column:
    """Nothing is converted until it is asked for, so that unused columns may hold anything."""

    part = 0
    missing: Missing = None
    is_index = False
    """It was a frame's index, so it may name the rows but gives no items."""
    declared = ""
    """The source says that it holds "words", "flags", or a "presence" that is true or not given."""
    objects: Callable[[], Iterable[Any]] | None = None
    """This gives the cells as Python holds them, if it does."""
    quoted: Callable[[], NDArray[np.bool_] | None] = staticmethod(lambda: None)
    """This tells which cells hold a mark such as NA between quotes, if any do."""
    rows: NDArray[np.integer] | None = None
    """A sparse column holds the cells of only these rows."""
    zeros = False
    """The other rows of a sparse column hold 0, and are not empty."""
    is_plain = False
    """Every cell is known to be empty or a plain number."""

    def __init__(self, name: Any, load: Callable[[], Any], typed: bool = False) -> None:
        """Typed cells come from a text file, which has no types and no missing values of its own."""
        self.name = self.title = name
        self._load, self.typed = load, typed

    def like(self, load: Callable[[], Any]) -> Column:
        """Return a column with other cells, which are read in the same way."""
        return self.passed_to(Column(self.name, load, self.typed))

    def passed_to(self, other: Column) -> Column:
        for name in ("title", "part", "missing", "is_index", "declared"):
            setattr(other, name, getattr(self, name))
        return other

    def at(self, row: int | np.integer) -> At:
        return At(self.part, int(row), self.name)

    @property
    def present(self) -> Column:
        """Return the column of the cells in `rows`."""
        return self

    def filled(self) -> tuple[NDArray[np.integer] | None, Column]:
        """Return the rows that may have a value, or None for all; and the column of their cells."""
        return (None, self) if self.zeros else (self.rows, self.present)

    @kept
    def _loaded(self) -> pa.ChunkedArray:
        values = self._load()
        return values if isinstance(values, pa.ChunkedArray) else pa.chunked_array([values])

    @kept
    def values(self) -> pa.ChunkedArray:
        return ordinary(self._loaded)

    @kept
    def type(self) -> pa.DataType | None:
        """Return None for objects that Arrow cannot hold, which is no fault until they are needed."""
        try:
            return ordinary(self.present._loaded[:0]).type
        except InputError:
            return None

    @property
    def readable(self) -> bool:
        """Tell whether each cell is a single value."""
        return self.type is not None and not pa.types.is_nested(self.type)

    @property
    def holds_text(self) -> bool:
        kind = getattr(self.type, "value_type", self.type)
        return not (pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_boolean(kind))

    @property
    def holds_lists(self) -> bool:
        return isinstance(self.type, LISTS)

    def head(self, rows: int) -> Column:
        first = self.like(lambda: self._loaded[:rows])
        first.type = self.type
        first.quoted = lambda: None if (quoted := self.quoted()) is None else quoted[:rows]
        first.objects = self.objects and (lambda: self.objects()[:rows])  # type: ignore[misc,index]
        return first

    def flattened(self) -> tuple[NDArray[np.int64], Column]:
        """Return the offsets of a column of lists, and their elements as one column."""
        if not self.holds_lists:  # Every cell of this part is missing.
            return np.zeros(len(self.values) + 1, np.int64), self.like(lambda: self.values[:0])
        lengths = arrays.to_numpy(pc.list_value_length(self.values), np.int64, 0)
        return arrays.offsets_of(lengths), self.like(lambda: pc.list_flatten(self.values))

    def spelling(self, row: int) -> str:
        value = self.values[int(row)].as_py()
        return "" if value is None else str(value).removesuffix(".0" if isinstance(value, float) else "")

    @kept
    def encoded(self) -> Encoded:
        """Return the cells as ids, of which only empty ones and NaN are missing."""
        try:
            raw = Encoded.of(self._loaded if pa.types.is_string_view(self._loaded.type) else self.values)
            return raw.relabelled(tidy_labels(raw.labels, self.typed and self.missing is not False))
        except (pa.ArrowNotImplementedError, pa.ArrowInvalid) as error:
            raise InputError(
                f"column {self.name!r} of type {self.values.type} holds no labels ({error}): convert it, "
                "or `ignore` it"
            ) from None

    @property
    def _further_marks(self) -> tuple[str, ...]:
        return self.missing if isinstance(self.missing, tuple) else ()

    @kept
    def items(self) -> Encoded:
        """Return the cells as items, which may be called NA."""
        marks = self._further_marks + (cells.WORKBOOK_ERRORS if self.typed else ())
        return self.encoded.without(marks) if marks and self.missing is not False else self.encoded

    def known(self, among_numbers: bool = False) -> Encoded:
        """Return the cells as values, of which the unknown ones are missing."""
        if among_numbers:
            labels = self.encoded.labels
            unknown = np.isnan(self._numbers_of(labels)) & ~cells.among(labels, ["None"])
            return self.encoded.relabelled(nulled(labels, unknown))
        if self.missing is False:
            return self.encoded
        known = self.items.without(cells.UNKNOWN if self.typed else cells.UNKNOWN_ANYWHERE)
        if known is self.items or (quoted := self.quoted()) is None:
            return known
        return Encoded.of(nulled(self.items.to_arrow(), (known.codes == MISSING) & ~quoted))

    def _numbers_of(self, labels: pa.Array, thousands: str | None = None) -> NDArray[np.float64]:
        labels = labels.cast(pa.string())
        words = pc.utf8_lower(labels)
        bare = words if thousands is None else cells.without_ledger_marks(words, thousands)
        numbers = cells.parse_numbers(bare)
        if not np.isfinite(numbers).all():
            numbers[~np.isfinite(numbers)] = WORD
            for word, value in cells.BOOLEANS.items():
                numbers[cells.among(words, [word])] = value
            numbers[cells.among(words, ["nan"] if self.missing is False else cells.UNKNOWN_NUMBER)] = np.nan
        if self.missing is not False:
            numbers[cells.among(labels, ("None", *self._further_marks))] = np.nan
        return self._unmarked(numbers)

    def _unmarked(self, numbers: NDArray[np.float64]) -> NDArray[np.float64]:
        if self._further_marks:
            marks = cells.parse_numbers(arrays.strings_of(self._further_marks))
            marks = marks.astype(np.float32) if self.type == pa.float32() else marks
            numbers[np.isin(numbers, marks)] = np.nan
        return numbers

    def _plain_numbers(self) -> NDArray[np.float64] | None:
        """Return the numbers if Arrow can read every cell as one, which is the fast way."""
        kind = self.values.type
        if pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_boolean(kind):
            floats = self.values.cast(pa.float64(), safe=False)
            return self._unmarked(arrays.to_numpy(floats, np.float64, np.nan))
        if pa.types.is_string(kind) or pa.types.is_large_string(kind):
            try:
                self.values[:_PROBE].cast(pa.float64())
                return self._unmarked(arrays.to_numpy(self.values, np.float64, np.nan))
            except pa.ArrowInvalid:
                pass
        return None

    def numbers(self, thousands: str | None = None) -> NDArray[np.float64]:
        """Return NaN for an unknown cell and WORD for a word. With `thousands`, read them as in ledgers."""
        if not (thousands == "." and self.typed) and (plain := self._plain_numbers()) is not None:
            self.is_plain = True
            return plain
        if pa.types.is_nested(self.values.type):
            return np.full(len(self.values), WORD)
        codes, labels = self.encoded
        return np.append(self._numbers_of(labels, thousands if self.typed else None), np.nan)[codes]

    def probabilities(
        self, excused: NDArray[np.bool_] | None = None, where: Callable[[int], At] | None = None
    ) -> NDArray[np.float64]:
        """Refuse an unknown probability, unless its row is excused: then it is 0."""
        values = self.numbers()
        if excused is not None:
            values[excused & np.isnan(values)] = 0
        return cells.checked_probabilities(values, where or self.at, self.spelling)

    @kept
    def entries(self) -> Entries:
        if pa.types.is_boolean(self.values.type):
            flags = arrays.to_flags(self.values)
            return Entries(np.flatnonzero(flags), None, self.values.null_count)
        return Entries.of(self.numbers())


class SparseColumn(Column):
    """Only some rows have a cell, so that time and memory follow the entries."""

    rows: NDArray[np.integer]

    def __init__(self, present: Column, rows: NDArray[np.integer], height: int, zeros: bool = False) -> None:
        super().__init__(present.name, present._load, present.typed)
        self._present, self.rows, self.height, self.zeros = present, rows, height, zeros
        self.title, self.declared = present.title, present.declared

    @kept
    def present(self) -> Column:  # type: ignore[override]
        return self.passed_to(self._present)

    @kept
    def _loaded(self) -> pa.ChunkedArray:
        kind = self.present.values.type
        return self.padded(arrays.to_arrow(np.zeros(1)).cast(kind) if self.zeros else pa.nulls(1, kind))

    def padded(self, filler: pa.Array) -> pa.ChunkedArray:
        """Return the cells of all rows, with the one value of `filler` in those that have none."""
        places = np.full(self.height, len(self.rows))
        places[self.rows] = np.arange(len(self.rows))
        return pa.chunked_array([*self.present.values.chunks, filler]).take(arrays.to_arrow(places))

    def head(self, rows: int) -> Column:
        count = int(np.searchsorted(self.rows, rows))
        return self.passed_to(SparseColumn(self.present.head(count), self.rows[:count], rows, self.zeros))

    @kept
    def entries(self) -> Entries:
        rows, values, unknown = self.present.entries
        return Entries(self.rows[rows], values, unknown + (0 if self.zeros else self.height - len(self.rows)))


class FlagColumn(Column):
    """This is one column of a matrix of booleans, which need not be laid out in Arrow."""

    declared = "flags"

    def __init__(self, name: Any, load: Callable[[], Any], flags: NDArray[np.bool_], position: int) -> None:
        super().__init__(name, load)
        self.flags, self.position, self.type = flags, position, pa.bool_()

    @kept
    def entries(self) -> Entries:
        return Entries(np.flatnonzero(self.flags[:, self.position]), None, 0)


def column_of(name: Any, objects: Callable[[], Any]) -> Column:
    """Return a column of Python's objects."""
    column = Column(name, lambda: converted(name, objects()))
    column.objects = objects
    return column
