"""Making rows smaller without changing what a search finds in them."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dpfci.compiled.hashing import bucket_of, mix
from dpfci.compiled.jit import kernel
from dpfci.database.arrays import read_only
from dpfci.database.excerpt import Excerpt
from dpfci.database.lists import Lists

_KEPT, _REQUIRED = 1, 2


def trimmed(rows: Excerpt, kept: NDArray[np.bool_], required: Iterable[int]) -> Excerpt:
    """Return the rows that may exist and hold all the required items, with only the kept items."""
    roles, source = kept.astype(np.uint8), rows.lists
    roles[list(required)] |= _REQUIRED
    target = Lists(
        np.zeros(len(source.offsets), np.int64),
        np.empty(len(source.numbers) + 1, np.int32),
        np.empty(len(source.chances) + 1),
    )
    numbers = np.empty(len(rows.weights), np.int32)
    size = _trim(
        source, read_only(rows.weights), roles, int(np.count_nonzero(roles & _REQUIRED)), target, numbers
    )
    entries, chosen = target.offsets[size], slice(None) if size == len(numbers) else numbers[:size]
    return Excerpt(
        target.offsets[: size + 1],
        target.numbers[:entries],
        None if rows.chances is None else target.chances[:entries],
        rows.weights[chosen],
        None if rows.records is None else rows.records[chosen],
    )


@kernel
def _trim(source: Lists, weights: Any, roles: Any, required: int, target: Lists, numbers: Any) -> int:
    size = 0
    for row in range(len(weights)):
        end, held = np.uint64(target.offsets[size]), 0
        for entry in range(np.uint64(source.offsets[row]), np.uint64(source.offsets[row + 1])):
            target.numbers[end] = item = source.numbers[entry]
            if len(source.chances):
                target.chances[end] = source.chances[entry]
            role = roles[np.uint32(item)]
            end, held = end + np.uint64(role & _KEPT), held + (role >> 1)
        if held == required and weights[row] > 0:
            numbers[size], target.offsets[size + 1] = row, end
            size += 1
    return size


def merged(rows: Excerpt, labels: int, most_lists: int) -> Excerpt | None:
    """Return the rows with one pattern for all equal ones, or None if that takes over `most_lists` lists."""
    lists = len(rows.offsets) - 1
    most = min(lists, most_lists)
    target = Lists(np.zeros(most + 1, np.int64), np.empty(len(rows.items), np.int32), np.empty(0))
    bits = most.bit_length() + 1
    patterns, table = np.empty(lists, np.int32), np.zeros(1 << bits, np.int64)
    size = _merge(rows.lists, table, bits, np.full(labels, -1, np.int32), target, patterns)
    if size < 0:
        return None
    return rows._replace(
        offsets=target.offsets[: size + 1].copy(),
        items=target.numbers[: target.offsets[size]].copy(),
        patterns=patterns if rows.patterns is None else patterns.take(rows.patterns),
    )


@kernel
def _merge(source: Lists, table: Any, bits: int, last_rows: Any, target: Lists, patterns: Any) -> int:
    """Return the number of patterns, or -1. A bucket holds half of a hash above 1 + its pattern."""
    size = 0
    for row in range(len(patterns)):
        start, stop, key = source.offsets[row], source.offsets[row + 1], 0
        for entry in range(np.uint64(start), np.uint64(stop)):
            item = source.numbers[entry]
            key, last_rows[np.uint32(item)] = key + mix(item + 1), row
        bucket = bucket_of(key, bits)
        while table[bucket]:
            pattern = (table[bucket] & 0xFFFFFFFF) - 1
            if table[bucket] >> 32 == key >> 32:
                first, last, shared = target.offsets[pattern], target.offsets[pattern + 1], 0
                for entry in range(np.uint64(first), np.uint64(last)):
                    shared += last_rows[np.uint32(target.numbers[entry])] == row
                if shared == last - first == stop - start:
                    break
            bucket = (bucket + 1) & (len(table) - 1)
        if not table[bucket]:
            if size + 1 == len(target.offsets):
                return -1
            first, pattern, size = target.offsets[size], size, size + 1
            for place in range(stop - start):
                target.numbers[first + place] = source.numbers[start + place]
            target.offsets[size], table[bucket] = first + stop - start, key >> 32 << 32 | size
        patterns[row] = pattern
    return size
