"""A *sheet* is any table as the layouts see it: named columns that give their cells as labels or numbers."""

from __future__ import annotations

import functools
import os
import uuid
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any, Generic, Literal, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from dpfci.database import arrays
from dpfci.errors import InputError
from dpfci.readers.labels import respelled
from dpfci.readers.probabilities import Locator, checked_probabilities, parse_numbers, snapped

MISSING = -1
"""The code of an empty cell."""
WORD = np.inf
"""The number of a cell that holds something else."""

NUMBER_WORDS = {"true": 1, "false": 0, "nan": np.nan, "na": np.nan, "n/a": np.nan, "null": np.nan}
_LISTS = pa.ListType | pa.LargeListType | pa.FixedSizeListType | pa.ListViewType | pa.LargeListViewType
_GROUPED = r"^-?[1-9][0-9]{0,2}(%s[0-9]{3})+([.,][0-9]+)?$"
_NUMBERS = pa.float64()
_PROBE = 64
_WORTH_THREADS = 20_000

Value = TypeVar("Value")
Content = Literal["flags", "fractions", "numbers", "words"]


class Encoded(NamedTuple):
    codes: NDArray[np.int32]
    labels: pa.Array
    """Strings or int64, in the order of their first cells."""

    def relabelled(self, labels: pa.Array) -> Encoded:
        """With a new label for each code. Equal labels merge, and a null stands for a missing cell."""
        if labels is self.labels or (labels.equals(self.labels) and not labels.null_count):
            return self
        merged, labels = _dictionary_encode(pa.chunked_array([labels]))
        return Encoded(np.append(merged, np.int32(MISSING))[self.codes], labels)

    def to_arrow(self) -> pa.DictionaryArray:
        """With no cell missing."""
        return pa.DictionaryArray.from_arrays(arrays.to_arrow(self.codes), self.labels)


class Cells(NamedTuple):
    """The cells of a column of numbers that are neither 0 nor missing."""

    rows: NDArray[np.integer]
    values: NDArray[np.float64] | None
    """None if all are 1."""
    missing: int


class kept(Generic[Value]):
    """`functools.cached_property` without the lock that Python 3.11 shares between all instances."""

    def __init__(self, compute: Callable[[Any], Value]) -> None:
        self._compute = compute

    def __get__(self, instance: Any, owner: type) -> Value:
        value = instance.__dict__[self._compute.__name__] = self._compute(instance)
        return value


class Column:
    """Nothing is converted until it is asked for, so that unused columns may hold anything."""

    def __init__(
        self,
        name: Any,
        load: Callable[[], pa.Array | pa.ChunkedArray],
        typed: bool = False,
        content: Content | None = None,
    ) -> None:
        if content:
            self.content = content
        self.name, self._load = name, load
        self.typed = typed
        """The cells were typed in a text file: spaces around them mean nothing, and `NaN` is no label."""
        self.thousands: str | None = None
        """The mark between the thousands of amounts. None until `amounts` meets a comma."""

    @kept
    def values(self) -> pa.ChunkedArray:
        values = self._load()
        if pa.types.is_dictionary(values.type) and pa.types.is_string_view(values.type.value_type):
            values = values.cast(pa.dictionary(values.type.index_type, pa.large_string()))
        return _ordinary(values if isinstance(values, pa.ChunkedArray) else pa.chunked_array([values]))

    @property
    def height(self) -> int:
        return len(self.values)

    @kept
    def _type(self) -> pa.DataType | None:
        """None for objects that Arrow cannot hold, which is no fault until they are needed."""
        try:
            return self.values.type
        except InputError:
            return None

    @property
    def readable(self) -> bool:
        """Whether each cell is a single value."""
        return self._type is not None and not pa.types.is_nested(self._type)

    @property
    def holds_lists(self) -> bool:
        return isinstance(self._type, _LISTS)

    def head(self, rows: int) -> Column:
        return Column(self.name, lambda: self.values[:rows], self.typed)

    def flattened(self) -> tuple[NDArray[np.int64], Column]:
        """For a column of lists: their offsets, and their elements as one column."""
        lengths = arrays.to_numpy(pc.list_value_length(self.values), np.int64, 0)
        return arrays.offsets_of(lengths), Column(self.name, lambda: pc.list_flatten(self.values), self.typed)

    def spelling(self, row: int) -> str:
        value = self.values[row].as_py()
        return "" if value is None else str(value).removesuffix(".0" * isinstance(value, float))

    @kept
    def encoded(self) -> Encoded:
        try:
            raw = _dictionary_encode(self.values)
            return raw.relabelled(_tidy_labels(raw.labels, self.typed))
        except (pa.ArrowNotImplementedError, pa.ArrowInvalid) as error:
            raise InputError(
                f"column {self.name!r} of type {self.values.type} holds no labels ({error}): convert it, "
                "or `ignore` it"
            ) from None

    def _plain_numbers(self) -> NDArray[np.float64] | None:
        kind = self.values.type
        if pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_boolean(kind):
            return arrays.to_numpy(self.values.cast(pa.float64(), safe=False), np.float64, np.nan)
        if pa.types.is_string(kind) or pa.types.is_large_string(kind):
            try:
                self.values[:_PROBE].cast(pa.float64())
                return arrays.to_numpy(self.values, np.float64, np.nan)
            except pa.ArrowInvalid:
                pass
        return None

    def numbers(self) -> NDArray[np.float64]:
        """NaN for a missing cell, and WORD for one that is no number."""
        if (plain := self._plain_numbers()) is not None:
            return plain
        if pa.types.is_nested(self.values.type):
            return np.full(len(self.values), WORD)
        codes, labels = self.encoded
        words = pc.utf8_lower(labels.cast(pa.string()))
        numbers = np.nan_to_num(parse_numbers(words), nan=WORD, posinf=WORD)
        known = arrays.to_numpy(pc.index_in(words, arrays.strings_of(NUMBER_WORDS)), np.int32, MISSING)
        numbers[known != MISSING] = np.array(list(NUMBER_WORDS.values()))[known[known != MISSING]]
        return np.append(numbers, np.nan)[codes]

    def amounts(self, decimal_commas: bool = False) -> NDArray[np.float64]:
        """As `numbers`, also with the ledgers' `(2)` and `2-`, and with marks between thousands.

        Commas are those marks if all stand so, unless the file has `decimal_commas`. Otherwise points are.
        """
        if not self.typed:
            return self.numbers()
        if self.thousands != "." and (plain := self._plain_numbers()) is not None:
            return plain
        codes, words = self.encoded
        words = pc.replace_substring_regex(words, r"^(?:\((.*)\)|(.*)-|[\x{2212}\x{2013}](.*))$", r"-\1\2\3")
        if self.thousands is None and len(commas := words.filter(pc.match_substring(words, ","))):
            grouped = pc.match_substring_regex(commas, _GROUPED % ",").true_count == len(commas)
            self.thousands = "," if grouped and not decimal_commas else "."
        for mark in " '" + (self.thousands or ""):
            if pc.match_substring(words, mark).true_count:
                grouped = pc.match_substring_regex(words, _GROUPED % f"[{mark}]")
                # Beside those between thousands, another comma is doubled, and so makes no number.
                others = pc.replace_substring(words, ",", ",,") if mark == "," else words
                words = pc.if_else(grouped, pc.replace_substring(words, mark, ""), others)
        return np.append(Column(self.name, lambda: words, typed=True).numbers(), np.nan)[codes]

    def probabilities(self, place: Locator, excused: NDArray[np.bool_] | None = None) -> NDArray[np.float64]:
        """A missing probability is refused, unless its row is excused: then it is 0."""
        values = self.numbers()
        if excused is not None:
            values[excused & np.isnan(values)] = 0
        return checked_probabilities(values, place, self.spelling)

    @kept
    def cells(self) -> Cells:
        if pa.types.is_boolean(self.values.type):
            flags = arrays.to_numpy(self.values, np.uint8, 0).view(bool)
            return Cells(np.flatnonzero(flags), None, self.values.null_count)
        return cells_of(self.numbers())

    @kept
    def content(self) -> Content:
        """Only 0 and 1; numbers in [0, 1]; other numbers; or something else."""
        if not self.readable or (len(self.values) > _WORTH_THREADS and self.head(_PROBE).content == "words"):
            return "words"
        return content_of(self.cells, len(self.values))


class KnownColumn(Column):
    """Of numbers that the frame's reader has looked at, so that they need not be laid out in Arrow."""

    def __init__(self, name: Any, load: Callable[[], pa.Array], rows: int, content: Content) -> None:
        super().__init__(name, load, content=content)
        self._type, self._rows = _NUMBERS, rows

    @property
    def height(self) -> int:
        return self._rows


class SparseColumn(KnownColumn):
    def __init__(self, name: Any, load: Callable[[], pa.Array], cells: Cells, rows: int) -> None:
        super().__init__(name, load, rows, content_of(cells, rows))
        self.cells = cells


class FlagColumn(KnownColumn):
    """One column of a matrix of booleans."""

    def __init__(
        self, name: Any, load: Callable[[], pa.Array], flags: NDArray[np.bool_], position: int
    ) -> None:
        super().__init__(name, load, len(flags), "flags")
        self.flags, self.position = flags, position

    @kept
    def cells(self) -> Cells:
        return Cells(np.flatnonzero(self.flags[:, self.position]), None, 0)


@dataclass
class Sheet:
    name: str
    columns: list[Column]
    rows: int
    place: Locator
    index: list[Column] = field(default_factory=list)
    """Those of the columns that were a frame's index: they may name the rows, but are no items."""
    notes: list[str] = field(default_factory=list)
    """What the summary says of the format, and of lines that held no data."""
    choices: dict[str, Any] = field(default_factory=dict)
    """Those of its format's reader: fields of `Settled`, or options."""
    threaded: bool = True

    def cell(self, column: Column) -> Locator:
        return lambda row: f"{self.place(row)}, column {column.name!r}"

    def each(self, compute: Callable[[Column], Value], columns: Iterable[Column]) -> list[Value]:
        """Arrow and numpy release the GIL, so long columns are worth a thread each."""
        columns, threads = list(columns), min(pa.cpu_count(), os.cpu_count() or 1)
        long = [column for column in columns if not isinstance(column, KnownColumn)]
        if self.rows < _WORTH_THREADS or not self.threaded or min(threads, len(long)) < 2:
            return list(map(compute, columns))
        with ThreadPoolExecutor(threads) as pool:
            started = {column: pool.submit(compute, column) for column in long}
            return [started[column].result() if column in started else compute(column) for column in columns]


def columns_of(table: pa.Table, typed: bool = False) -> list[Column]:
    return [
        Column(name, functools.partial(table.column, i), typed) for i, name in enumerate(table.column_names)
    ]


def cells_of(numbers: NDArray[Any]) -> Cells:
    missing = np.isnan(numbers)
    rows = np.flatnonzero((numbers != 0) & ~missing)
    given = numbers[rows].astype(np.float64, copy=False)
    if (values := snapped(given)) is not given:
        rows, values = rows[values != 0], values[values != 0]
    return Cells(rows, None if (values == 1).all() else values, int(np.count_nonzero(missing)))


def content_of(cells: Cells, rows: int) -> Content:
    if cells.values is None:
        return "flags"
    words = cells.values == WORD
    numbers = cells.values[~words] if words.any() else cells.values
    if not ((numbers > 0) & (numbers <= 1)).all():
        return "words" if words.any() else "numbers"
    # A few words among probabilities are slips, for the reader of that column to point out.
    if 2 * np.count_nonzero(words) >= rows - cells.missing:
        return "words"
    return "flags" if (numbers == 1).all() else "fractions"


def _ordinary(values: pa.ChunkedArray) -> pa.ChunkedArray:
    """In a type for which Arrow has kernels. UUIDs are spelled as usual."""
    kind = values.type
    if pa.types.is_decimal(kind) and kind.bit_width < 128:
        return values.cast(pa.decimal128(kind.precision, kind.scale))
    if isinstance(kind, pa.BaseExtensionType) and kind.extension_name == "arrow.uuid":
        kind = kind.storage_type
        values = pa.chunked_array([chunk.storage for chunk in values.chunks], kind)
    if kind != pa.binary(16):
        return values
    coded = values.combine_chunks().dictionary_encode()
    spellings = arrays.strings_of(str(uuid.UUID(bytes=id)) for id in coded.dictionary.to_pylist())
    return pa.chunked_array([spellings.take(coded.indices)])


def _dictionary_encode(values: pa.ChunkedArray) -> Encoded:
    if pa.types.is_dictionary(values.type):
        # Its own dictionary may have any order, and labels that no cell uses.
        whole = values.combine_chunks()
        codes, used = _dictionary_encode(pa.chunked_array([whole.indices]))
        return Encoded(codes, whole.dictionary.take(used))
    if values.null_count == len(values):
        return Encoded(np.full(len(values), MISSING, np.int32), arrays.strings_of([]))
    chunks = values.dictionary_encode().chunks
    codes = arrays.to_numpy(pa.chunked_array([chunk.indices for chunk in chunks]), np.int32, MISSING)
    return Encoded(codes, chunks[-1].dictionary)


def _tidy_labels(labels: pa.Array, typed: bool) -> pa.Array:
    """As strings or int64, null where they stand for a missing cell."""
    if pa.types.is_int64(labels.type) and not labels.null_count:
        return labels
    tidy = labels
    if pa.types.is_floating(labels.type):
        # pandas turns integers into floats where one is missing.
        tidy = _without(labels.cast(pa.float64()), pc.is_nan(labels))
    if pa.types.is_floating(labels.type) or pa.types.is_integer(labels.type):
        try:
            return tidy.cast(pa.int64())
        except pa.ArrowInvalid:
            return _spelled_numbers(tidy)
    if pa.types.is_boolean(labels.type):
        return pc.utf8_capitalize(labels.cast(pa.string()))
    tidy = labels.cast(pa.string())
    if typed:
        tidy = pc.utf8_trim_whitespace(tidy)
        if not tidy.equals(labels):
            # A quote after a space opens no quoted cell for the parser.
            unquoted = pc.replace_substring_regex(labels, r'^\s+"(.*)"\s*$', r"\1")
            tidy = pc.utf8_trim_whitespace(unquoted)
    return _without(respelled(tidy), pc.is_in(tidy, arrays.strings_of(["", "NaN"] if typed else [""])))


def _spelled_numbers(numbers: pa.Array) -> pa.Array:
    """A whole number is spelled as it is among integers, where Arrow would give a large one an exponent."""
    spellings = numbers.cast(pa.string())
    if not pc.match_substring(spellings, "e+").true_count:
        return spellings
    own = [
        str(int(number)) if number and number.is_integer() and abs(number) < 2**63 else None
        for number in numbers.to_pylist()
    ]
    return pc.coalesce(pa.array(own, pa.string()), spellings)


def _without(labels: pa.Array, missing: pa.Array) -> pa.Array:
    return pc.if_else(missing, pa.nulls(1, labels.type)[0], labels) if missing.true_count else labels
