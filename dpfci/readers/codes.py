"""Labels and ids are held as integer codes, in the order of their first cells."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from dpfci.database import arrays
from dpfci.readers import cells

MISSING = -1
"""This is the code of an empty cell."""
JOINT = "\x1f"
"""This stands between the parts of an id of several columns. Users see a comma."""


class Encoded(NamedTuple):
    """Cell `i` holds `labels[codes[i]]`. The labels are strings or int64."""

    codes: NDArray[np.int32]
    labels: pa.Array

    @classmethod
    def of(cls, values: pa.Array | pa.ChunkedArray) -> Encoded:
        values = values if isinstance(values, pa.ChunkedArray) else pa.chunked_array([values])
        if pa.types.is_dictionary(values.type):
            # Its own dictionary may have any order, and labels that no cell uses.
            whole = values.combine_chunks()
            codes, used = cls.of(whole.indices)
            return cls(codes, whole.dictionary.take(used))
        if values.null_count == len(values):
            return cls(np.full(len(values), MISSING, np.int32), arrays.strings_of([]))
        chunks = values.dictionary_encode().chunks
        codes = arrays.to_numpy(pa.chunked_array([chunk.indices for chunk in chunks]), np.int32, MISSING)
        return cls(codes, chunks[-1].dictionary)

    def relabelled(self, labels: pa.Array) -> Encoded:
        """Give each code a new label. Equal labels merge, and a null stands for a missing cell."""
        if labels is self.labels or (labels.equals(self.labels) and not labels.null_count):
            return self
        merged, distinct = Encoded.of(labels)
        same = len(distinct) == len(labels)
        return Encoded(self.codes if same else np.append(merged, np.int32(MISSING))[self.codes], distinct)

    def without(self, marks: Iterable[str]) -> Encoded:
        """Make the cells that hold one of the marks missing."""
        return self.relabelled(nulled(self.labels, cells.among(self.labels, marks)))

    def to_arrow(self) -> pa.Array:
        return self.labels.take(nulled(arrays.to_arrow(self.codes), self.codes == MISSING))


def combined(parts: Sequence[Encoded]) -> Encoded:
    """Return the ids that several columns make together. An id is missing if any part of it is."""
    if len(parts) == 1:
        return parts[0]
    codes = functools.reduce(paired, (part.codes for part in parts))
    firsts = first_rows(codes)
    spelled = [labels.cast(pa.string()).take(arrays.to_arrow(own[firsts])) for own, labels in parts]
    return Encoded(codes, joined_ids(spelled))


def joined_ids(parts: Sequence[pa.Array]) -> pa.Array:
    joint = arrays.strings_of([JOINT])[0]
    return pc.binary_join_element_wise(*(own.cast(pa.string()) for own in parts), joint)


def shown_id(id: pa.Scalar) -> Any:
    value = id.as_py()
    return value.replace(JOINT, ", ") if isinstance(value, str) else value


def paired(left: NDArray[np.int32], right: NDArray[np.int32]) -> NDArray[np.int32]:
    """Return a code for each different pair of codes."""
    known = (left != MISSING) & (right != MISSING)
    pairs = left[known] * np.int64(right.max(initial=0) + 1) + right[known]
    codes = np.full(len(left), MISSING, np.int32)
    codes[known] = Encoded.of(arrays.to_arrow(pairs)).codes
    return codes


def first_rows(codes: NDArray[np.int32], count: int | None = None) -> NDArray[np.int32]:
    """Return the first row of each of `count` codes, or MISSING if it has none."""
    firsts = np.full((codes.max(initial=MISSING) + 1 if count is None else count) + 1, MISSING, np.int32)
    firsts[codes[::-1]] = np.arange(len(codes) - 1, -1, -1, dtype=np.int32)
    return firsts[:-1]


def nulled(values: pa.Array, missing: NDArray[np.bool_]) -> pa.Array:
    if not missing.any():
        return values
    flags = arrays.to_arrow(missing.view(np.uint8)).cast(pa.bool_())
    return pc.if_else(flags, pa.nulls(1, values.type)[0], values)
