"""With a table of sums, the search sees no rows. It looks up each itemset, and *asks* for what is missing.

A walk that has asked goes on with a guess, so that it can ask for much at once. Its rows are thrown away, a
pass over the data fills the table, and the walk is repeated until it asks for nothing.
"""

from __future__ import annotations

import math

from dpfci.compiled.hashing import GOLDEN, mix
from dpfci.compiled.jit import inlined, routine
from dpfci.engines.support.row_sums import BOUNDED, NO_ITEM, UNIT
from dpfci.engines.support.state import SumTable, SupportNode, SupportWalk, TableEntry
from dpfci.engines.tails import float_sums, series
from dpfci.engines.thresholds import EXACT

UNSUMMED = BOUNDED - 1
BUCKETS = 1 << 20
USUAL_ORDER = 3
"""With the variances of many rows, the series seldom needs a higher order."""


class TableFull(Exception):
    """The caller should try again with room for more entries."""


@inlined
def _find(table: SumTable, key: int, check: int) -> int:
    """Return the number of an itemset's entry, or 0, which is that of the empty itemset."""
    number = int(table.buckets[key & BUCKETS - 1])
    while number and ((table.entries + number).key != key or (table.entries + number).check != check):
        number = (table.entries + number).next
    return number


@inlined
def _toggled(key: int, check: int, code: int) -> tuple[int, int]:
    return key ^ mix((2 * code + 1) * GOLDEN), check ^ mix((2 * code + 2) * GOLDEN)


@routine
def _with_item(walk: SupportWalk, parent: int, code: int) -> int:
    """Return the entry of an itemset with one more item. A new one is bounded by its known subsets."""
    table = walk.table
    link = table.entries + parent
    key, check = _toggled(link.key, link.check, code)
    number = _find(table, key, check)
    if number:
        return number
    if table.size == table.capacity:
        raise TableFull
    number, entry, table.size = table.size, table.entries + table.size, table.size + 1
    entry.key, entry.check, entry.parent, entry.code = key, check, parent, code
    entry.next, table.buckets[key & BUCKETS - 1] = table.buckets[key & BUCKETS - 1], number
    entry.order = entry.wanted = UNSUMMED if parent else BOUNDED
    entry.mean = min(link.mean, walk.data.means[code] + 1e-6)
    while link.code != NO_ITEM:
        fewer = _toggled(key, check, link.code)
        entry.mean = min(entry.mean, (table.entries + _find(table, fewer[0], fewer[1])).mean)
        link = table.entries + link.parent
    return number


@inlined
def whole_entry(walk: SupportWalk, node: SupportNode) -> TableEntry:
    """Return the entry of all of a node's items. Its own lacks those that joined because they are certain."""
    number = 0
    for place in range(node.length):
        number = _with_item(walk, number, node.itemset[place])
    return walk.table.entries + number


@inlined
def knows(entry: TableEntry, order: int) -> bool:
    """Return whether an entry has its sums up to an order. If it has not, ask for them."""
    entry.wanted = max(entry.wanted, order)
    return entry.order >= order


@inlined
def _is_summed(walk: SupportWalk, entry: TableEntry) -> bool:
    """Do `knows` for the mean and the count, but ask for all the sums that will probably be needed."""
    if entry.order >= 0:
        return True
    goal, variance = walk.goal, max(entry.mean * (1.0 - entry.mean / walk.goal.transactions), 0.0)
    is_near = entry.mean - goal.min_support < series.tail_radius(variance, series.NATS)
    is_near |= goal.keeping > 0 and abs(goal.normal_quantile) > 3.0  # The normal tail is too rough out there.
    return knows(entry, 0 if goal.model != EXACT else USUAL_ORDER if is_near else goal.keeping)


@routine
def table_loss(walk: SupportWalk, node: SupportNode, code: int, limit: float) -> float:
    """Do `loss`, rounded up. It is 0 if the item changes neither the count nor any rounded term."""
    table, single, least = walk.table, _toggled(0, 0, code), node.mean - limit - 1e-6
    own = link = table.entries + node.entry
    walk.spent += 3
    # The item with only the first few of the others often rules it out, and it then needs no entry.
    number = _find(table, link.key ^ single[0], link.check ^ single[1])
    while not number and link.code != NO_ITEM:
        link = table.entries + link.parent
        number = _find(table, link.key ^ single[0], link.check ^ single[1])
    if (table.entries + number).mean < least:
        return math.inf
    entry = table.entries + _with_item(walk, node.entry, code)
    if entry.mean < least or not knows(entry, BOUNDED):
        return math.inf
    if not _is_summed(walk, entry) or own.order < 0:
        return max(own.mean - entry.mean, 1.0)
    lost = ((own.high - entry.high) * 2.0**32 + (own.low - entry.low)) * UNIT
    return lost + UNIT * own.count if lost or own.count > entry.count else 0.0


@routine
def extend_in_table(walk: SupportWalk, parent: SupportNode, code: int, node: SupportNode) -> None:
    node.entry = _with_item(walk, parent.entry, code)
    entry = walk.table.entries + node.entry
    node.count = entry.count if _is_summed(walk, entry) else walk.goal.transactions
    node.mean, node.sums = entry.mean, walk.table.sums + float_sums.WORDS * node.entry
    node.slack = UNIT * (2.0 * node.count + 1024.0 * node.mean)
    walk.spent += 100
