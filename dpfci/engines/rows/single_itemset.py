"""The mathematics of one itemset, for compiled code that runs a search of its own.

This is all that `scripts/experiments` may use of the kernels. Every routine takes `ItemsetContext.state`
first. After `load_itemset`, `closed_bounds` and `sample_absorbed` are about that itemset.
"""

from __future__ import annotations

from typing import Any

from dpfci.compiled.arena import take
from dpfci.compiled.jit import routine
from dpfci.compiled.lanes import popcount
from dpfci.compiled.pointers import as_floats, is_set, pointer
from dpfci.compiled.records import Pins
from dpfci.compiled.words import lowest_bit
from dpfci.database.plain import PlainDatabase
from dpfci.engines.closed_probability import ACCURACY
from dpfci.engines.options import TIE, Options
from dpfci.engines.rows.closedness import bound_by_gaps
from dpfci.engines.rows.gaps import collect_gaps, list_gaps
from dpfci.engines.rows.goal import chernoff_means
from dpfci.engines.rows.plan import RowsPlan
from dpfci.engines.rows.sampling import draw_worlds, new_sampler
from dpfci.engines.rows.state import ROW_WORDS, UNITS, RowsNode, RowsWalk, as_rows_walk, length_of, sums_of
from dpfci.engines.rows.units import close_units, new_units
from dpfci.engines.tails.recurrence import PADDING, convolve
from dpfci.engines.walker import Walker

__all__ = [
    "ACCURACY",
    "ItemsetContext",
    "closed_bounds",
    "load_itemset",
    "lowest_bit",
    "popcount",
    "sample_absorbed",
    "tail_by_recurrence",
]

_ARENA_BYTES_PER_ROW = 1 << 13


class ItemsetContext:
    """This is one thread's memory, with none of dpfci's prunings. It must outlive the use of `state`."""

    def __init__(self, database: PlainDatabase, options: Options) -> None:
        plan, self._pins = RowsPlan(database.census, options, 0.0, threshold_prunes=False), Pins()
        search = plan.search(database.excerpt)
        arena_bytes = _ARENA_BYTES_PER_ROW * (len(database) + len(database.labels))
        self._walker = Walker(search.above_root(self._pins), arena_bytes)
        self.state = self._walker.state
        self.threshold: float = options.min_probability + TIE
        """A probability must exceed this."""
        self.chernoff_mean = chernoff_means(options.min_support, self.threshold, 0.0)[0]
        """An itemset whose expected support is at most this is too rarely frequent (Lemma 4.1)."""


@routine
def tail_by_recurrence(state: Any, chances: Any) -> float:
    """Return P(frequent) for rows of these probabilities. This unloads the itemset."""
    walk = as_rows_walk(pointer(state))
    walk.arena.top = 0
    masses = as_floats(take(walk.arena, len(chances) + PADDING))
    lowest, size = convolve(pointer(chances), len(chances), masses)
    frequent = 0.0
    for place in range(max(walk.goal.min_support - lowest, 0), size):
        frequent += masses[place]
    return frequent


@routine
def load_itemset(state: Any, itemset: Any, rows: Any, lacks: Any, counts: Any, cancel: Any) -> int:
    """Take an itemset and its rows. Return the number of its events Cᵢ that can happen.

    `lacks[row]` has a bit for each item that the row lacks. `counts[item]` is the itemset's count with the
    item added, and 0 for its own items.
    """
    walk, planes = as_rows_walk(pointer(state)), lacks.shape[1]
    walk.arena.top, walk.cancel, node = 0, pointer(cancel), walk.path + 1
    node.itemset, node.length, node.count = pointer(itemset), len(itemset), len(rows)
    units = new_units(walk, node.count, planes, walk.path.units)
    for unit in range(node.count):
        units.places[unit] = rows[unit] * ROW_WORDS
        units.lengths[unit] = length_of(walk.goal, sums_of(units, unit))
        for plane in range(planes):
            units.lacks[plane * units.stride + unit] = lacks[rows[unit], plane]
    close_units(units, node.count)
    node.units, node.layout, node.slots = units, UNITS, len(counts)
    return _measure_events(walk, node, counts)


@routine
def _measure_events(walk: RowsWalk, node: RowsNode, counts: Any) -> int:
    units, events, absorbed = node.units, 0, False
    node.live, node.gap_lengths = take(walk.arena, units.planes), take(walk.arena, node.slots)
    node.short = node.live
    node.tallies, node.tally = take(walk.arena, node.slots), node.count
    for plane in range(units.planes):
        node.live[plane] = 0
    for item in range(node.slots):
        if counts[item] < walk.goal.min_support:
            continue
        events += 1
        # Gaps with no rows are all one event, and the kernels take it once.
        if counts[item] == node.count:
            if absorbed:
                continue
            absorbed = True
        lacks, length = units.lacks + (item >> 6) * units.stride, 0
        for unit in range(node.count):
            length += units.lengths[unit] & -(lacks[unit] >> (item & 63) & 1)
        # dpfci ignores a long gap. Capped, it stays in the list for the sampler.
        node.gap_lengths[item] = min(length, walk.goal.ignored_length - 1)
        node.tallies[item] = counts[item]
        node.live[item >> 6] |= 1 << (item & 63)
    return events


@routine
def closed_bounds(state: Any) -> tuple[float, float]:
    """Return Lemma 4.4's bounds on the frequent closed probability."""
    walk = as_rows_walk(pointer(state))
    lower, upper, _ = bound_by_gaps(walk, walk.path + 1, list_gaps(walk, walk.path + 1), ACCURACY)
    return lower, upper


@routine
def sample_absorbed(state: Any, worlds: int) -> tuple[float, int]:
    """Return the Karp-Luby estimate of P(frequent and not closed), and the worlds drawn: `worlds` or more."""
    walk = as_rows_walk(pointer(state))
    node = walk.path + 1
    keys, listed = list_gaps(walk, node)
    collect_gaps(walk, node, node.units, keys, listed, 0.0, False)
    sampler = new_sampler(walk, node)
    while sampler.worlds < worlds and not is_set(walk.cancel):
        draw_worlds(walk, sampler)
    return sampler.total / sampler.worlds, sampler.worlds
