"""The values of given itemsets on any data, however low they are."""

from __future__ import annotations

import math
import time
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from dpfci.compiled.threads import in_threads
from dpfci.engines.options import Options
from dpfci.engines.protocol import METHODS, Found
from dpfci.engines.tails.recurrence import support_distribution
from dpfci.engines.values import SupportValues
from dpfci.findings.catalog import Catalog
from dpfci.findings.features import held_blocks
from dpfci.findings.itemsets import Itemsets
from dpfci.findings.passes import Passes
from dpfci.scheduling.task import ExecutorFactory

Values = dict[str, NDArray[Any]]

_NEGLIGIBLE = 1e-9
"""An itemset whose frequent probability comes out below this is not searched for."""
_TAIL_ERROR = 1.01e-7
_SECONDS_PER_SEARCH, _SECONDS_PER_ENTRY = 1e-3, 1e-8
_SECONDS_PER_ITEMSET = 3e-5


def evaluated(
    batches: Iterable[pa.RecordBatch], passes: Passes, options: Options, executor_factory: ExecutorFactory
) -> Iterator[tuple[pa.RecordBatch, Found]]:
    """Yield each batch with its `options.columns`. An itemset that no record can hold comes out empty."""
    support_values = SupportValues(options, passes.records)
    for batch in batches:
        itemsets = passes.match(batch["itemset"])
        some = [itemsets.between(block.start, block.stop) for block in passes.blocks(itemsets)]
        blocks = in_threads(lambda block: support_values.of_many(passes.holdings(block)), some)
        values = {name: np.concatenate([block[name] for block in blocks]) for name in blocks[0]}
        if options.traits.by_worlds:
            values |= _closed_values(itemsets, values, passes, options, executor_factory)
        columns = {name: values[name] for name in options.columns}
        yield batch, Found(itemsets.offsets.astype(np.int32), itemsets.items, columns)


def support_intervals(batches: Iterable[pa.RecordBatch], passes: Passes) -> Iterator[tuple[int, int]]:
    """Yield the bounds between which each itemset's support lies with a probability of 95% or more."""
    for _, held in held_blocks(batches, passes):
        for chances in np.split(held.chances, held.offsets[1:-1]):
            lowest, masses = support_distribution(chances)
            low, high = np.searchsorted(masses.cumsum(), [0.025, 0.975])
            yield lowest + int(low), lowest + int(high)


def _closed_values(
    itemsets: Itemsets, known: Values, passes: Passes, options: Options, executor_factory: ExecutorFactory
) -> Values:
    """Return P(frequent and closed), by running the search narrowed to one group of itemsets at a time.

    A search that meets too few of them in its time is given up, and the rest of the group is split in two.
    Narrowing changes no value, so the route makes no difference.
    """
    catalog = Catalog(passes, "evaluate fewer itemsets")
    numbers = catalog.add(itemsets)
    size, frequent = numbers.max() + 1, known["frequent_probability"]
    means = np.zeros(size)
    means[numbers] = known["expected_support"]
    # The search gives no row for an itemset that a further item absorbs for certain.
    values: Values = {
        "probability": np.zeros(size),
        "error": np.zeros(size),
        "method": np.zeros(size, np.uint8),
    }
    negligible = numbers[(frequent < _NEGLIGIBLE) & (known["count"] >= options.min_support)]
    values["error"][negligible], values["method"][negligible] = _TAIL_ERROR, METHODS.index("bounds")
    set_up = _SECONDS_PER_SEARCH + _SECONDS_PER_ENTRY * passes.entries
    groups = list(filter(len, [np.unique(numbers[frequent >= _NEGLIGIBLE])]))
    while groups:
        group = groups.pop()
        waiting, narrowed = (
            np.zeros(size + 1, bool),
            _narrowed(options, catalog.itemsets(group), len(passes.labels)),
        )
        waiting[group] = True
        allowed, began = set_up + _SECONDS_PER_ITEMSET * len(group), math.inf
        with passes.search(narrowed, means[group].min() * (1 - 1e-6), executor_factory) as tasks:
            for found in tasks:
                began = min(began, time.monotonic())  # The first task may have waited for the compiler.
                met = catalog.find(Itemsets(found.offsets.astype(np.int64), found.items.copy()))
                rows = np.flatnonzero(waiting[met])
                for name, column in values.items():
                    column[met[rows]] = found.columns[name][rows]
                waiting[met], allowed = False, allowed + set_up * len(rows)
                if len(group) > 1 and time.monotonic() - began > allowed:
                    groups += _halves(catalog, np.flatnonzero(waiting).astype(np.int32))
                    break
    values = {name: column[numbers] for name, column in values.items()}
    return values | {"probability": np.minimum(values["probability"], frequent)}


def _narrowed(options: Options, group: Itemsets, labels: int) -> Options:
    uses = np.bincount(group.items, minlength=labels)
    return replace(
        options,
        include=tuple(np.flatnonzero(uses == group.size).tolist()),
        exclude=tuple(np.flatnonzero(uses == 0).tolist()),
        min_length=int(group.lengths.min()),
        max_length=int(group.lengths.max()),
    )


def _halves(catalog: Catalog, group: NDArray[np.int32]) -> list[NDArray[np.int32]]:
    """Split a group into those with and those without the item that divides it most evenly."""
    if len(group) < 2:
        return [group] if len(group) else []
    itemsets, holding = catalog.itemsets(group), np.zeros(len(group), bool)
    item = np.abs(2 * np.bincount(itemsets.items) - len(group)).argmin()
    holding[itemsets.owners[itemsets.items == item]] = True
    return [group[holding], group[~holding]]
