"""Itemsets as features: the probability that each record holds each."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from dpfci.database.arrays import offsets_of, to_arrow
from dpfci.database.lists import Lists
from dpfci.findings.itemsets import runs
from dpfci.findings.passes import Passes
from dpfci.results.batches import BATCH_SIZE, unwrap
from dpfci.results.headroom import MemoryGuard

if TYPE_CHECKING:
    from scipy.sparse import csr_array


def held_blocks(batches: Iterable[pa.RecordBatch], passes: Passes) -> Iterator[tuple[pa.RecordBatch, Lists]]:
    """Yield runs of a table's rows, each with the records that may hold its itemsets."""
    for batch in batches:
        itemsets = passes.match(batch["itemset"])
        for block in passes.blocks(itemsets):
            yield batch[block], passes.holdings(itemsets.between(block.start, block.stop))


def feature_matrix(batches: Iterable[pa.RecordBatch], passes: Passes) -> csr_array:
    from scipy import sparse

    blocks, growth = (
        [Lists.sized(np.zeros(1, np.int64))],
        MemoryGuard("transform fewer itemsets, or fewer rows"),
    )
    entries = 0
    for _, held in held_blocks(batches, passes):
        blocks.append(held)
        entries += len(held.numbers)
        # Joining the blocks, and transposing them, takes as much again.
        growth.add(24 * len(held.numbers), f"the features have grown to {entries:,} values")
    offsets = offsets_of(np.concatenate([np.diff(held.offsets) for held in blocks]))
    records, chances = (np.concatenate([held[field] for held in blocks]) for field in (1, 2))
    blocks.clear()
    # Many of scikit-learn's models take only 32-bit indices.
    offsets = offsets.astype(np.int32 if entries < 2**31 else np.int64)
    return sparse.csc_array((chances, records, offsets), (passes.records, len(offsets) - 1)).tocsr()


def feature_rows(
    batches: Iterable[pa.RecordBatch], passes: Passes, ids: pa.Array | None
) -> Iterator[pa.RecordBatch]:
    """Yield the features as a long table of the values above 0. Without `ids`, records go by position."""
    for batch, held in held_blocks(batches, passes):
        owners = np.arange(len(batch), dtype=np.int32).repeat(np.diff(held.offsets))
        for run in runs(np.diff(unwrap(batch["itemset"].offsets))[owners] + 1, BATCH_SIZE):
            records = to_arrow(held.numbers[run].astype(np.int64))
            records = records if ids is None else ids.take(records)
            columns = {
                "itemset": batch["itemset"].take(to_arrow(owners[run])),
                "transaction": records.dictionary_encode() if pa.types.is_string(records.type) else records,
                "probability": to_arrow(held.chances[run]),
            }
            yield pa.RecordBatch.from_arrays(list(columns.values()), list(columns))
