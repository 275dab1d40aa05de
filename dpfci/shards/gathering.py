"""A few of a sharded database's rows, brought into memory."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from dpfci.database import arrays
from dpfci.database.base import AnyDatabase
from dpfci.database.census import Census
from dpfci.database.packed import Packed
from dpfci.database.plain import PlainDatabase
from dpfci.database.trimming import trimmed
from dpfci.engines.assessment import relevant_items
from dpfci.engines.options import Options
from dpfci.errors import RunError
from dpfci.results.headroom import available
from dpfci.shards.database import ShardedDatabase

_BYTES_TO_ASSESS = 60
"""The memory that an assessment takes for each entry, and for each row."""


def around(
    database: AnyDatabase, codes: tuple[int, ...], options: Options
) -> tuple[PlainDatabase, NDArray[np.int64]]:
    """Return an itemset's rows, with the items that bear on its assessment, and their records' positions."""
    census = Census.total(*database.each_part(_census_with, codes))
    means = census.item_means * ~database.rivals_of(codes)
    means[list(codes)] = 0
    kept = relevant_items(options, census.mass, means)
    kept[list(codes)] = True
    needed = _BYTES_TO_ASSESS * (census.rows + int(census.item_rows[kept].sum()))
    if needed > available():
        raise RunError(
            f"the {census.rows:,} rows that may hold the itemset take about {needed / 1e6:,.0f} MB, "
            "which this machine does not have: use a sample of the data, or a larger machine"
        )
    sizes, pieces, records = zip(*database.each_part(_rows_with, codes, kept), strict=True)
    positions = np.concatenate(
        [own + start for own, start in zip(records, arrays.offsets_of(sizes), strict=False)]
    )
    return Packed.joined(pieces).unpacked(database.labels, database.rival_groups), positions


def sample(database: ShardedDatabase, one_in: int) -> PlainDatabase:
    """Draw each record with a chance of one in `one_in`. The same data gives the same sample."""
    return Packed.joined(list(database.each_part(_sampled, one_in))).unpacked(
        database.labels, database.rival_groups
    )


def _census_with(part: PlainDatabase, codes: tuple[int, ...]) -> Census:
    weights = np.zeros(len(part.row_probabilities))
    rows, weights[rows] = part.rows_holding(codes)
    return Census.of(
        trimmed(part.excerpt._replace(weights=weights), np.ones(len(part.labels), bool), ()), len(part.labels)
    )


def _rows_with(
    part: PlainDatabase, codes: tuple[int, ...], kept: NDArray[np.bool_]
) -> tuple[int, Packed, NDArray[np.int64]]:
    rows, chosen = part.rows_holding(codes)[0], np.zeros(len(part.row_probabilities), bool)
    chosen[rows] = True
    records = np.unique(part.records[rows]).astype(np.int64)
    ids = None if part.row_ids is None else part.row_ids.take(arrays.to_arrow(records))
    return len(part), replace(_chosen(part, chosen, kept), ids=ids), records


def _sampled(part: PlainDatabase, one_in: int) -> Packed:
    chance = np.random.default_rng([len(part), int(part.items.sum())])
    return _chosen(
        part, (chance.integers(one_in, size=len(part)) == 0)[part.records], np.ones(len(part.labels), bool)
    )


def _chosen(part: PlainDatabase, rows: NDArray[np.bool_], items: NDArray[np.bool_]) -> Packed:
    return Packed.from_excerpt(
        trimmed(part.excerpt._replace(weights=part.row_probabilities * rows), items, ())
    )
