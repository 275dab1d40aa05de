"""The columns that tell a table's transactions apart."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from dpfci.database import arrays
from dpfci.errors import InputError
from dpfci.readers.probabilities import Locator
from dpfci.readers.tables.frames import converted
from dpfci.readers.tables.sheet import MISSING, Column, Encoded


class Key:
    """One column, or several that make an id together."""

    def __init__(self, columns: list[Column]) -> None:
        self.columns = columns
        self.names = [column.name for column in columns]

    @functools.cached_property
    def codes(self) -> NDArray[np.int32]:
        """Each row's transaction, numbered as they first appear; MISSING if a part of its id is."""
        return functools.reduce(paired, (column.encoded.codes for column in self.columns))

    @functools.cached_property
    def distinct(self) -> int:
        return (
            len(self.columns[0].encoded.labels)
            if len(self.columns) == 1
            else int(self.codes.max(initial=-1)) + 1
        )

    @functools.cached_property
    def repeats(self) -> bool:
        return self.distinct < int(np.count_nonzero(self.codes != MISSING))

    def encoded(self) -> Encoded:
        """For a key with no part missing. The id of several columns is their cells, joined by commas."""
        if len(self.columns) == 1:
            return self.columns[0].encoded
        parts = [
            labels.cast(pa.string()).take(arrays.to_arrow(first_of_each(self.codes, codes)))
            for codes, labels in (column.encoded for column in self.columns)
        ]
        return Encoded(self.codes, _joined(parts))

    def refuse_missing(self, cell: Callable[[Column], Locator], what: str) -> None:
        for column in self.columns:
            if column.encoded.codes.min(initial=0) == MISSING:
                raise InputError(f"{cell(column)(int(column.encoded.codes.argmin()))}: the {what} is missing")

    def by_row(self) -> pa.Array:
        parts = []
        for column in self.columns:
            ids = (pc.utf8_trim_whitespace(column.values) if column.typed else column.values).combine_chunks()
            parts.append(ids.dictionary_decode() if pa.types.is_dictionary(ids.type) else ids)
        return parts[0] if len(parts) == 1 else _joined([part.cast(pa.string()) for part in parts])


def ids_of(values: Any) -> Column:
    """The ids that come beside the rows. One of several parts is a tuple."""
    if not isinstance(values, np.ndarray) and tuple in set(map(type, values)):
        values = [", ".join(map(str, id)) if isinstance(id, tuple) else id for id in values]
    return Column("alternatives", lambda: converted("alternatives", values))


def paired(left: NDArray[np.int32], right: NDArray[np.int32]) -> NDArray[np.int32]:
    """A code for each different pair of codes."""
    known = (left != MISSING) & (right != MISSING)
    pairs = left[known] * np.int64(right.max(initial=0) + 1) + right[known]
    codes = np.full(len(left), MISSING, np.int32)
    codes[known] = arrays.to_numpy(arrays.to_arrow(pairs).dictionary_encode().indices, np.int32)
    return codes


def first_of_each(rows: NDArray[np.int32], values: NDArray[Any]) -> NDArray[Any]:
    firsts = np.empty(rows.max(initial=-1) + 1, values.dtype)
    firsts[rows[::-1]] = values[::-1]
    return firsts


def _joined(parts: list[pa.Array]) -> pa.Array:
    return pc.binary_join_element_wise(*parts, arrays.strings_of([", "])[0])
