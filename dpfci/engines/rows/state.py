"""The records that the row search shares between its steps.

A *unit* is a row, or several rows that no item left in play tells apart. Its sums (`integer_sums`) lie in a
*pool*. An item's *gap* is the node's rows that lack it. An item is *live* while its gap may still matter.
"""

from __future__ import annotations

from dpfci.compiled.arena import take
from dpfci.compiled.jit import inlined
from dpfci.compiled.lanes import LANES
from dpfci.compiled.pointers import Bytes, Floats, Int32s, Int64s
from dpfci.compiled.records import Record
from dpfci.engines.closed_probability import Accuracy
from dpfci.engines.traversal import PathNode, Walk

TALLY, LOG, MEAN, PROBABILITY = range(4)
LISTS, UNITS, COLUMNS = range(3)
"""A node has one of these layouts: see `layouts`."""
ADDITIVE = -1
KEY_SLOT = 0xFFFFFFFF
"""A gap's key holds its length above these bits, and its item's slot in them."""
EXCLUDED, REQUIRED = 1, 2
FEW = 96
"""Up to this many rows, their product is cheaper than the series, and never needs a second try."""
ROW_WORDS, SUM_WORDS = 4, 16
"""A row's sums take the first number of words, and a merged unit's the second: see `integer_sums`."""


class RowsGoal(Record):
    """The goal says what is searched for, in the units of the sums. The commonest item has rank 0."""

    min_support: int
    floor: float
    min_length: int
    max_length: int
    codes: Int32s
    """This gives the database's code for each rank."""
    roles: Int32s
    """A rank's role is EXCLUDED if no result may hold it, REQUIRED if all must, and otherwise 0."""
    absorbing: int
    """This is 1 if a further item can absorb an itemset. One that all its rows hold then joins at once."""
    by_count: int
    """This is 1 if each node orders its branches by their counts, and 0 if all go by rank."""
    certain: int
    """This is 1 if every row that may exist does."""
    threshold: float
    """This least frequent probability, and the next two fields, serve the kinds that supports define."""
    normal_quantile: float
    floor_support: int
    sure_tally: int
    """Rows whose tally is known to reach this are frequent."""
    least_row: int
    greatest_row: int
    """A row's tally, less its count, lies between `least_row` and this."""
    level_bits: int
    """Without this many low bits, a row's tally, less its count, is 128 at most."""
    prune_by_tally: int
    """This is 1 if the items' tallies rule out much more than their counts do."""
    count_bits: int
    count_mask: int
    tally_scale: float
    live_tally: int
    branch_tally: int
    """An item with a lower tally cannot extend a node."""
    merge_from: int
    """Nodes with this many rows merge them."""
    merging_items: int
    """A node is laid out for merging only if it has at most this many live items."""
    few_items: int
    dense_share: int
    """A node stays in lists if it has over `few_items` live items, and rows hold under 1 in this many."""
    sum_scale: float
    sum_quantum: float
    tally_quantum: float
    """Each quantum is one over its scale."""
    quantum: float
    """LOG counts in units of this many nats."""
    most_log: float
    """A row that is certain has this LOG, in nats."""
    step_bits: int
    step: float
    """A row's *length* is its LOG in whole steps, up to 255. A step is `step_bits` bits, or `step` nats.

    Lengths choose and order the gaps. Unlike a LOG, one fits in a byte.
    """
    ignored_length: int
    """A gap this long is as good as never empty. It is 0 for the kinds that look at no gap."""
    ignored_error: float
    """All such gaps, and all items that are not live, move a probability by at most this."""
    rejecting_length: int
    """A gap no longer than this, with one step added for each row, is so often empty that it prunes."""


class Units(Record):
    """Units lie in *strips* of one word each, `stride` apart: `places`, `tallies`, `lengths` and `lacks`.

    The strips end in padding up to whole lanes: no tally, and every item lacking.
    """

    size: int
    merged: int
    pool: Int64s
    places: Int64s
    """Each unit's sums lie at this offset in the pool. `tallies` repeats their TALLY."""
    tallies: Int64s
    lengths: Int64s
    lacks: Int64s
    """Bit i of `lacks[plane * stride + unit]` is set if the unit lacks the item in slot 64·plane + i."""
    planes: int
    stride: int


class Columns(Record):
    """Each slot has a column of `words` words, with a bit for each row. Row r is the r-th in the pool."""

    words: int
    bits: Int64s
    levels: Bytes
    """Each row has a byte here: its tally, less its count and `level_bits`, rounded up."""
    lengths: Bytes


class RowDelta(Record):
    """A delta says which of its parent's rows a node of columns kept, so that sums can be subtracted."""

    pool: Int64s
    words: int
    before: Int64s
    """This is the parent's `row_mask`, or the node's own if the parent has no columns."""
    after: Int64s
    summed: int
    """This is 1 once the sixteen words after this record's cache line hold the node's sums."""


class RowsNode(PathNode):
    """A node is an itemset with its units. Its live items sit in *slots*."""

    itemset: Int32s
    length: int
    count: int
    """This counts the node's rows. It is -1 for the node above the root."""
    tally: int
    layout: int
    units: Units
    """In a node of columns these are all the columns' rows, and `row_mask` picks the node's own."""
    slots: int
    ranks: Int32s
    tallies: Int64s
    """Each slot has the tally of the units that hold its item. In columns, the mean may be too high."""
    gap_lengths: Int64s
    """Each slot has its gap's length. From `walk.gap_limit` up, the value is only known to be that high."""
    live: Int64s
    """This has a bit for each slot whose item is live."""
    short: Int64s
    """This has a bit for each live slot whose gap is below `walk.gap_limit`."""
    extending: Int64s
    """This has a bit for each slot whose item may extend the itemset."""
    branches: Int32s
    """This lists the extending slots. Only the items of earlier branches extend a branch's child."""
    own_row: int
    """This is 1 for the root, whose branch 0 is its own row and comes before those of `branches`."""
    backwards: int
    """This is 1 for a root whose `branches` are walked from the last to the first."""
    closing: int
    """This is 1 if the node's children take in every item that all their rows hold."""
    together: int
    """For kind maximal, this many of the first branches are known to be frequent all together."""

    rows: Units
    """These are its own or an ancestor's unmerged units. Those that lack none of `row_bits` are its rows.

    If they are merged, as all are where rows came as patterns, its rows are found in `walk.patterns`.
    """
    row_bits: int

    starts: Int64s
    """In sparse nodes, row r holds `entries[starts[r]:starts[r + 1]]`, and `holders` is the transpose."""
    entries: Int32s
    entry_count: int
    """This many entries may be read."""
    holder_starts: Int64s
    holders: Int32s

    columns: Columns
    row_mask: Int64s
    mass: int
    """In a node of columns, this is the sum of its rows' MEAN."""
    chances: Floats
    """A node of columns with FEW uncertain rows lists their probabilities here, and places in `rows`."""

    delta: RowDelta

    mean: float
    """The fields from here on serve the kinds that supports define."""
    frequent: float
    support: int
    """This is the probabilistic support."""
    sums: Floats
    """`series.tail` takes these sums, with `order` and `slack`."""
    order: int
    slack: float


class Distribution(Record):
    """A node's support is held as a spectrum of some `blocks`, or as its sums if `blocks` is ADDITIVE."""

    measured: int
    """This is 0 while the latest node has not needed its distribution."""
    mean: float
    frequent: float
    error: float
    sure: int
    """This is 1 if the node is surely frequent, so that no tail needs computing."""
    state: Int64s
    words: int
    """This is the length of `state`."""
    fine: int
    """This is 1 if a spectrum is to keep all its digits."""
    circle: Floats
    blocks: int
    constant: float
    """A tail is this times the total mass, plus the imaginary parts of the spectrum."""
    rounding: float
    """A spectrum's tail is off by at most `rounding` times its total mass, plus `aliasing`."""
    aliasing: float
    known: Int64s
    """`tail_of_sums` caches its latest answers here."""
    circles: Floats
    circle_supports: Int64s
    """The short circles are cached in `circles`, and this has the support that each was made for."""


class Gaps(Record):
    """A node's gaps that matter are bitsets over the *members* of any gap, likeliest to be empty first."""

    count: int
    bits: Int64s
    """Word w of gap g is `bits[w * stride + g]`. The last in a stride has no member."""
    used: Int64s
    """This masks the members that lie in a gap that was kept."""
    words: int
    stride: int
    members: int
    member_places: Int64s
    """Each member's sums lie at this offset in their pool."""
    spare: int
    """With more members absent than this, the node cannot be frequent."""
    error: float
    """The gaps that were left out move the probability by at most this."""
    absent: Floats
    """This has 1 - p for each member."""
    removals: Int64s
    """These take each member out of `Distribution.state`. If they are sums, see `removal_places`."""
    removal_places: Int64s


class Patterns(Record):
    """These rows came merged: row r has probability `weights[r]`, and holds list `lists[r]` of `count`."""

    rows: int
    lists: Int32s
    weights: Floats
    count: int
    starts: Int64s
    codes: Int32s


class RowsWalk(Walk):
    goal: RowsGoal
    accuracy: Accuracy
    path: RowsNode
    support: Distribution
    gaps: Gaps
    patterns: Patterns
    gap_limit: int
    """The node that is being laid out needs the length of every gap below this."""
    item_sums: Int64s
    """This has a word for each slot from -1 on, as has `item_marks`. Both are all zeros between uses."""
    item_marks: Int32s
    rank_slots: Int32s
    """This is scratch, indexed by rank."""
    last_pruners: Int64s
    """Each rank has the slot that last pruned its item's branch in columns, and often does so again."""


as_rows_walk = RowsWalk.viewer()


@inlined
def sums_of(units: Units, unit: int) -> Int64s:
    return units.pool + units.places[unit]


@inlined
def planes_of(node: RowsNode) -> int:
    """Return the number of words in `live` and in `extending`."""
    return (node.slots + 63) >> 6


@inlined
def has_bit(words: Int64s, place: int) -> int:
    return words[place >> 6] >> (place & 63) & 1


@inlined
def length_of(goal: RowsGoal, sums: Int64s) -> int:
    """Return the length of a single row from its sums."""
    return min(sums[LOG] >> goal.step_bits, 255)


@inlined
def far_tally(goal: RowsGoal, length: int) -> int:
    """Return the `least_mass` from which a gap counts as this long, since its LOG is at least its mean."""
    return int(length * goal.step * goal.tally_scale) + 1


@inlined
def least_mass(goal: RowsGoal, tally: int) -> int:
    """Return the scaled mean of a tally's rows, less the most that rounding can have added."""
    return (tally >> goal.count_bits) - (tally & goal.count_mask)


@inlined
def rejects(goal: RowsGoal, node: RowsNode, slot: int) -> bool:
    rows = node.count - (node.tallies[slot] & goal.count_mask)
    return node.gap_lengths[slot] + rows <= goal.rejecting_length


@inlined
def is_sure(goal: RowsGoal, tally: int) -> bool:
    """Return whether rows of this tally are frequent, though each row's share of it was rounded up."""
    count = tally & goal.count_mask
    return count >= goal.min_support and tally - (count << goal.count_bits) >= goal.sure_tally


@inlined
def allocate_gaps(walk: RowsWalk, members: int) -> None:
    gaps = walk.gaps
    gaps.members, gaps.words, gaps.stride = members, (members + 63) >> 6, (gaps.count + 2 * LANES) & -LANES
    gaps.bits, gaps.used = take(walk.arena, (gaps.words + 1) * gaps.stride - 1), take(walk.arena, gaps.words)
