"""Association rules, with confidence and lift from expected supports."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from dpfci.database.arrays import to_arrow
from dpfci.database.expected import expected_supports
from dpfci.database.plain import PlainDatabase
from dpfci.engines.options import TIE
from dpfci.errors import InputError
from dpfci.results.batches import coded_lists, label_type, split_lists, unwrap
from dpfci.results.headroom import Growth
from dpfci.results.listing import Listing
from dpfci.results.provenance import Provenance

_MEASURES = ("expected_support", "confidence", "lift")
_MOST_THREADS = 4
_ITEMS_AT_ONCE = 1 << 23
"""An itemset of length k has k(k - 1) items in its antecedents, so long itemsets go fewer at a time."""


class Rules(Listing):
    """One row to a rule, in the order of the itemsets and then of the consequents."""

    def __init__(
        self,
        labels: pa.DataType,
        batches: list[pa.RecordBatch],
        min_confidence: float,
        provenance: Callable[[], Provenance | None],
    ) -> None:
        sides = [(name, pa.list_(labels)) for name in ("antecedent", "consequent")]
        schema = pa.schema([*sides, *((name, pa.float64()) for name in _MEASURES)])
        super().__init__(schema, batches.copy, sum(map(len, batches)), provenance)
        self.min_confidence = min_confidence

    def summary(self) -> str:
        line = f"{len(self):,} rule{'s' * (len(self) != 1)} with confidence >= {self.min_confidence}"
        line += " and one item as the consequent"
        return f"{line} (from {self.provenance.definition})" if self.provenance else line

    @property
    def _ranking(self) -> list[str]:
        return ["lift", "expected_support"]

    @property
    def _facts(self) -> dict[str, Any]:
        return {"rows": len(self), "min_confidence": self.min_confidence}


def form_rules(
    itemsets: Iterable[pa.RecordBatch],
    database: PlainDatabase,
    min_confidence: float,
    provenance: Callable[[], Provenance | None],
) -> Rules:
    batches: list[pa.RecordBatch] = []
    growth = Growth("raise `min_confidence`, or mine fewer itemsets")
    pieces = (piece for batch in itemsets for piece in _pieces(batch))
    form = partial(_rules_of, database=database, min_confidence=min_confidence)
    threads = min(pa.cpu_count(), _MOST_THREADS)
    with ThreadPoolExecutor(threads) as pool:
        while group := list(itertools.islice(pieces, 2 * threads)):
            for rules in pool.map(form, group):
                batches.append(rules)
                growth.add(rules.nbytes, f"the rules have grown to {sum(map(len, batches)):,}")
    return Rules(label_type(database.labels.type), batches, min_confidence, provenance)


def _pieces(batch: pa.RecordBatch) -> Iterator[pa.RecordBatch]:
    lengths = np.diff(unwrap(batch["itemset"].offsets)).astype(np.int64)
    _, starts = np.unique(np.cumsum(lengths**2) // _ITEMS_AT_ONCE, return_index=True)
    for start, stop in zip(starts, [*starts[1:], len(batch)], strict=True):
        yield batch[start:stop]


def _rules_of(batch: pa.RecordBatch, database: PlainDatabase, min_confidence: float) -> pa.RecordBatch:
    offsets, items = _database_codes(batch["itemset"], database)
    stored = unwrap(batch["expected_support"])

    # A candidate rule is an entry of `items`: its consequent, with the rest of its itemset as the antecedent.
    lengths = np.diff(offsets)
    owners = np.repeat(np.arange(len(lengths)), lengths)
    entries = np.flatnonzero((lengths > 1)[owners] & (stored > 0)[owners])
    owners = owners[entries]
    bounds, antecedents = _leave_out(offsets, items, owners, entries)
    joined = np.concatenate([offsets, offsets[-1] + bounds[1:]], dtype=np.int64)
    every = _distinct_supports(database, joined, np.concatenate([items, antecedents]))
    supports, antecedent_supports = np.split(every, [len(stored)])
    if not np.allclose(supports, stored, rtol=1e-6, atol=1e-6):
        raise InputError("`data` is not what this result was mined from: its expected supports differ")
    confidence = np.minimum(supports[owners] / antecedent_supports, 1.0)

    kept = np.flatnonzero(confidence >= min_confidence - TIE)
    consequents = items[entries[kept]]
    lift = confidence[kept] * database.row_probabilities.sum() / database.item_expected_supports[consequents]
    columns = [
        coded_lists(bounds, antecedents, database.labels).take(to_arrow(kept)),
        coded_lists(np.arange(len(kept) + 1), consequents, database.labels),
        *map(to_arrow, (supports[owners[kept]], confidence[kept], lift)),
    ]
    return pa.RecordBatch.from_arrays(columns, names=["antecedent", "consequent", *_MEASURES])


def _distinct_supports(
    database: PlainDatabase, offsets: NDArray[np.int64], items: NDArray[np.int32]
) -> NDArray[np.float64]:
    """Go to the data once for each distinct itemset: most antecedents recur."""
    buffers = [None, pa.py_buffer(offsets * items.itemsize), pa.py_buffer(items)]
    coded = pa.Array.from_buffers(pa.large_binary(), len(offsets) - 1, buffers).dictionary_encode()
    _, bounds, distinct = coded.dictionary.buffers()
    bounds = np.frombuffer(bounds, np.int64, len(coded.dictionary) + 1) // items.itemsize
    return expected_supports(database, bounds, np.frombuffer(distinct, np.int32, bounds[-1])).take(
        unwrap(coded.indices)
    )


def _database_codes(
    lists: pa.ListArray, database: PlainDatabase
) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
    import pyarrow.compute as pc

    offsets, codes, used = split_lists(lists)
    known = pc.index_in(used, value_set=database.labels) if used.type == database.labels.type else None
    if known is None or known.null_count:
        raise InputError("`data` is not what this result was mined from: it lacks some of the result's items")
    return offsets, unwrap(known).take(codes)


def _leave_out(
    offsets: NDArray[np.int32], items: NDArray[np.int32], owners: NDArray[np.intp], entries: NDArray[np.intp]
) -> tuple[NDArray[np.int64], NDArray[np.int32]]:
    """For each i, list the items of itemset `owners[i]` other than the one at `entries[i]`."""
    lengths = np.diff(offsets)[owners] - 1
    bounds = np.concatenate([[0], np.cumsum(lengths)])
    positions = np.arange(bounds[-1]) + np.repeat(offsets[owners] - bounds[:-1], lengths)
    positions += positions >= np.repeat(entries, lengths)
    return bounds, items.take(positions)
