"""Values of any type become Arrow's ordinary types, and are spelled the same way as labels."""

from __future__ import annotations

import uuid
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dpfci.database import arrays
from dpfci.errors import InputError
from dpfci.readers import cells
from dpfci.readers.codes import Encoded, nulled

SEQUENCES = {list, tuple, set, frozenset, np.ndarray}

LISTS = pa.ListType | pa.LargeListType | pa.FixedSizeListType | pa.ListViewType | pa.LargeListViewType


def converted(name: Any, values: Any) -> pa.Array | pa.ChunkedArray:
    """Return a series or a list in Arrow. Objects of mixed types, as from a spreadsheet, become text."""

    def text(cell: Any) -> Any:
        import pandas as pd

        if isinstance(cell, Mapping):
            raise TypeError("its records are not all alike")
        if isinstance(cell, Iterable) and not isinstance(cell, str | bytes):
            return [text(element) for element in cell]
        if isinstance(cell, float) and cell.is_integer():
            cell = int(cell)  # It is spelled as in a column of numbers alone.
        return None if pd.isna(cell) else str(cell)

    kinds = set(map(type, values)) if getattr(values, "dtype", "object") == "object" else set()
    if any(issubclass(kind, Mapping) for kind in kinds):
        raise InputError(f"column {name!r} holds dicts: use Database.from_items on it, or `ignore` it")
    if str in kinds and kinds & SEQUENCES:
        raise InputError(f"column {name!r} mixes lists and strings: make every cell a list")
    if frozenset in kinds:
        values = [list(cell) if isinstance(cell, frozenset) else cell for cell in values]
    if uuid.UUID in kinds:
        values = [str(cell) if isinstance(cell, uuid.UUID) else cell for cell in values]
    for attempt in (values, map(text, values)):
        try:
            return pa.array(attempt, from_pandas=True)
        except (pa.ArrowException, OverflowError, UnicodeError, TypeError) as error:
            cause = error
    raise InputError(f"column {name!r} cannot be read ({cause}): convert it, or `ignore` it")


def concatenated(pieces: Sequence[pa.Array | pa.ChunkedArray]) -> pa.ChunkedArray:
    """Join the pieces of a column. If their types have no common one, they all become text."""
    pieces = [own.cast(own.type.value_type) if pa.types.is_dictionary(own.type) else own for own in pieces]
    try:
        return pa.concat_tables([pa.table([own], [""]) for own in pieces], promote_options="permissive")[0]
    except (pa.ArrowInvalid, pa.ArrowTypeError):
        has_lists = any(isinstance(own.type, LISTS) for own in pieces)
        kind = pa.large_list(pa.string()) if has_lists else pa.string()
    try:
        return pa.concat_tables([pa.table([own.cast(kind)], [""]) for own in pieces])[0]
    except pa.ArrowException as error:
        raise InputError(f"the parts hold a column in types that do not match: {error}") from None


def ordinary(values: pa.ChunkedArray) -> pa.ChunkedArray:
    """Return the values in a type for which Arrow has kernels. UUIDs are spelled as usual."""
    kind = values.type
    if pa.types.is_string_view(kind):
        return values.cast(pa.large_string())
    if pa.types.is_dictionary(kind) and pa.types.is_string_view(kind.value_type):
        return values.cast(pa.dictionary(kind.index_type, pa.large_string()))
    if pa.types.is_decimal(kind) and kind.bit_width < 128:
        return values.cast(pa.decimal128(kind.precision, kind.scale))
    if isinstance(kind, pa.BaseExtensionType) and kind.extension_name == "arrow.uuid":
        kind = kind.storage_type
        values = pa.chunked_array([chunk.storage for chunk in values.chunks], kind)
    if not pa.types.is_fixed_size_binary(kind) or kind.byte_width != 16:
        return values
    codes, ids = Encoded.of(values)
    spellings = arrays.strings_of(str(uuid.UUID(bytes=id)) for id in ids.to_pylist())
    return pa.chunked_array([Encoded(codes, spellings).to_arrow()])


def tidy_labels(labels: pa.Array, drop_nan: bool) -> pa.Array:
    """Return the labels as strings or int64, with null for those that stand for a missing cell."""
    if pa.types.is_floating(labels.type):  # pandas turns integers into floats where one is missing.
        labels = nulled(labels.cast(pa.float64()), np.isnan(arrays.to_numpy(labels, np.float64)))
    if pa.types.is_floating(labels.type) or pa.types.is_integer(labels.type):
        try:
            return labels.cast(pa.int64())
        except pa.ArrowInvalid:
            return _spelled_numbers(labels)
    if pa.types.is_boolean(labels.type):
        return pc.utf8_capitalize(labels.cast(pa.string()))
    tidy = cells.respelled(pc.utf8_trim_whitespace(labels.cast(pa.string())))
    return nulled(tidy, cells.among(tidy, ["", "NaN"] if drop_nan else [""]))


def _spelled_numbers(numbers: pa.Array) -> pa.Array:
    """Spell a whole number as it is among integers, where Arrow would give a large one an exponent."""
    spellings = numbers.cast(pa.string())
    if not pc.match_substring(spellings, "e+").true_count:
        return spellings
    own = [
        str(int(number)) if number and number.is_integer() and abs(number) < 2**63 else None
        for number in numbers.to_pylist()
    ]
    return pc.coalesce(pa.array(own, pa.string()), spellings)
