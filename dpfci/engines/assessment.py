"""One itemset: its values, however low, and the items that absorb it."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from dpfci.database.arrays import read_only
from dpfci.database.census import MOST_LOG
from dpfci.database.lists import add_totals
from dpfci.database.plain import PlainDatabase
from dpfci.engines.dispatch import prepare
from dpfci.engines.options import TIE, Options
from dpfci.engines.protocol import METHODS, Assessment, Found, Stretch
from dpfci.engines.support import state
from dpfci.engines.tails.recurrence import frequent_probability
from dpfci.engines.tails.series import tail_radius
from dpfci.engines.thresholds import SupportModel
from dpfci.engines.values import SupportValues

_ABSORBERS = 10
_LEAST_NATS, _LEAST_CHANCE = 21.0, 7.6e-10
"""An item that absorbs with a lower probability than this is not worth naming."""


def assess(
    database: PlainDatabase,
    codes: tuple[int, ...],
    options: Options,
    cancel: NDArray[np.int32] | None = None,
    records: int = 0,
    found: Found | None = None,
) -> Assessment:
    """Return an itemset's values and absorbers. Setting `cancel[0]` ends the work and spoils the answer.

    The database may be just the itemset's rows, out of `records` in all, with only the `relevant_items`.
    For kind closed, the caller may already have `found` what the search narrowed `to_itemset` gives.
    """
    cancel = np.zeros(1, np.int32) if cancel is None else cancel
    if options.traits.by_worlds:
        return _by_worlds(database, codes, options, cancel, found)
    return _by_supports(database, codes, options, cancel, records or len(database))


def relevant_items(options: Options, mean: float, means: NDArray[np.float64]) -> NDArray[np.bool_]:
    """Return by code which items can affect an assessment. `means` has the mean with each item added."""
    if not options.traits.absorption:
        return np.zeros(len(means), bool)
    if options.traits.by_worlds:
        return (means > 0) & (means >= mean * (1 - 1e-6) - MOST_LOG)
    margin = tail_radius(mean, 2 * _LEAST_NATS) + 1
    target = (
        options.min_support if options.traits.ranks_by_mean else max(options.min_support, int(mean - margin))
    )
    near = (means > 0) & (means * (1 + 1e-6) >= SupportModel(options).least_mean(target))
    tenth = np.sort(means)[-_ABSORBERS:][0]
    sure = options.traits.ranks_by_mean and tenth > target + margin  # Then enough absorbers are known.
    return near & (means >= tenth) if sure else near


def to_itemset(options: Options, codes: tuple[int, ...], labels: int) -> Options:
    """Return the options narrowed to one itemset."""
    others = tuple(np.setdiff1d(np.arange(labels), codes).tolist())
    return dataclasses.replace(
        options, include=codes, exclude=others, min_length=1, max_length=len(set(codes))
    )


def _by_worlds(
    database: PlainDatabase,
    codes: tuple[int, ...],
    options: Options,
    cancel: NDArray[np.int32],
    found: Found | None,
) -> Assessment:
    """Assess an itemset of kind closed, by running the search narrowed to that itemset."""
    rows, row_chances = database.rows_holding(codes)
    records, chances = database.by_record(rows, row_chances)
    columns, frequent = SupportValues(options, len(database)).of_one(chances)
    columns |= {"probability": 0.0, "error": 0.0, "method": "exact"}
    if len(records) >= options.min_support:
        if found is None:
            search = prepare(
                database, to_itemset(options, codes, len(database.labels)), threshold_prunes=False
            )
            found = search.walk(Stretch((0,), (search.width,)), 1 << 60, cancel).found
        if len(found.items):  # There is no row if a further item is certain wherever it occurs.
            columns |= {name: found.columns[name].item() for name in ("probability", "error")}
            columns["method"] = METHODS[found.columns["method"].item()]
    absorbers = []
    least = columns["expected_support"] - _LEAST_NATS
    extensions = _extensions(database, codes, rows, row_chances, least, options.min_support)
    for code, holders, with_item in itertools.islice(extensions, 3 * _ABSORBERS):
        kept = np.zeros(len(records))
        kept[np.searchsorted(records, holders)] = with_item
        allowed = 1 - chances + np.minimum(kept, chances)
        if chance := float(np.prod(allowed)):
            absorbers.append(
                (code, chance * frequent_probability(np.minimum(kept / allowed, 1), options.min_support))
            )
    absorbers = sorted((pair for pair in absorbers if pair[1] > _LEAST_CHANCE), key=lambda pair: -pair[1])
    qualifies = columns["probability"] > options.min_probability + TIE
    return Assessment(qualifies, frequent, columns, absorbers[:_ABSORBERS])


def _by_supports(
    database: PlainDatabase, codes: tuple[int, ...], options: Options, cancel: NDArray[np.int32], records: int
) -> Assessment:
    """Assess an itemset of a kind that supports define. Its own rows are enough for that."""
    values = SupportValues(options, records)
    rows, row_chances = database.rows_holding(codes)
    columns, frequent = values.of_one(database.by_record(rows, row_chances)[1])
    absorbers: list[tuple[int, float]] = []
    if frequent and options.traits.absorption:
        keeping = not options.traits.ranks_by_mean
        target = columns["probabilistic_support"] if keeping else options.min_support
        shown = "probabilistic_support" if keeping else "frequent_probability"
        for code, _, kept in _extensions(
            database, codes, rows, row_chances, values.model.least_mean(target), 1
        ):
            superset, still_frequent = values.of_one(kept)
            if superset[shown] >= target if keeping else still_frequent:
                absorbers.append((code, superset[shown]))
            if len(absorbers) == _ABSORBERS or cancel[0]:
                break
    absorbers.sort(key=lambda absorber: -absorber[1])
    return Assessment(frequent and not absorbers, frequent, columns, absorbers)


def _extensions(
    database: PlainDatabase,
    codes: tuple[int, ...],
    rows: NDArray[np.int64],
    chances: NDArray[np.float64],
    least: float,
    least_rows: int,
) -> Iterator[tuple[int, NDArray[np.int64], NDArray[np.float64]]]:
    """Yield each item that leaves `least` support in `least_rows` rows, most first, with its records."""
    weights = np.zeros(len(database.row_probabilities))
    weights[rows] = chances
    within = database.excerpt._replace(weights=weights)
    counts, means = np.zeros(len(database.labels), np.int64), np.zeros(len(database.labels))
    add_totals(within.lists, read_only(weights), counts, means)
    means[list(codes)] = means[database.rivals_of(codes)] = means[counts < least_rows] = 0
    near = np.flatnonzero((means > 0) & (means * (1 + state.MARGIN) >= least))
    near, start = near[np.argsort(-means[near], kind="stable")], 0
    while len(some := near[start : 2 * start + _ABSORBERS]):  # The caller seldom wants many.
        wanted, start = np.zeros_like(counts), start + len(some)
        wanted[some] = counts[some]
        holders = within.holders(wanted)
        for code in some.tolist():
            own = slice(*holders.offsets[code : code + 2])
            left = holders.numbers[own].astype(np.int64)
            kept = weights[left] * (holders.chances[own] if len(holders.chances) else 1)
            yield code, *database.by_record(left[kept > 0], kept[kept > 0])
