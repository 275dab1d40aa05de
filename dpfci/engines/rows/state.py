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
"""How a node is laid out: as in `sparse_nodes`, in `dense_nodes`, or in `column_nodes`."""
ADDITIVE = -1
KEY_SLOT = 0xFFFFFFFF
"""A gap's key holds its length above these bits, and its item's slot in them."""
EXCLUDED, REQUIRED = 1, 2
FEW = 96
"""Up to this many rows, their product is cheaper than the series, and never needs a second try."""
ROW_WORDS, SUM_WORDS = 4, 16
"""The words of a row's sums, and how many a row and a merged unit have: see `integer_sums`."""


class RowsGoal(Record):
    """What is searched for, in the units of the sums. An item's rank is 0 for the commonest."""

    min_support: int
    floor: float
    min_length: int
    max_length: int
    codes: Int32s
    """The database's code for each rank."""
    roles: Int32s
    """For each rank: EXCLUDED if no result may hold it, REQUIRED if all must, and otherwise 0."""
    absorbing: int
    """1 if a further item can absorb an itemset. One that all its rows hold then joins it at once."""
    by_count: int
    """1 if each node orders its branches by their counts, and 0 if all go by rank."""
    certain: int
    """1 if every row that may exist does."""
    threshold: float
    """The least frequent probability. It and the next two are for the kinds that supports define."""
    normal_quantile: float
    floor_support: int
    sure_tally: int
    """Rows that are known to have this much are frequent."""
    least_row: int
    greatest_row: int
    """A row's tally, less its count, lies between the two."""
    level_bits: int
    """Without so many low bits, it is 128 at most."""
    prune_by_tally: int
    """1 if an item's tally rules out much more than its count."""
    count_bits: int
    count_mask: int
    tally_scale: float
    live_tally: int
    branch_tally: int
    """An item with a lower tally cannot extend a node."""
    merge_from: int
    """Nodes with this many rows merge them."""
    merging_items: int
    """They are laid out for that only if they have so many live items at most."""
    few_items: int
    dense_share: int
    """A node stays in lists if it has more than a few live items, and its rows hold under one in so many."""
    sum_scale: float
    sum_quantum: float
    tally_quantum: float
    """One over each scale."""
    quantum: float
    """LOG counts in units of so many nats."""
    most_log: float
    """That of a row which is certain, in nats."""
    step_bits: int
    step: float
    """A row's *length* is its LOG in whole steps, up to 255. A step is so many of its bits, or nats.

    Lengths choose and order the gaps. Unlike a LOG, one fits in a byte.
    """
    ignored_length: int
    """A gap this long is as good as never empty. It is 0 for the kinds that look at no gap."""
    ignored_error: float
    """What all such gaps, and all items that are not live, can amount to."""
    rejecting_length: int
    """A gap that is no longer, with a step more for each row, is empty so often that the itemset is out."""


class Units(Record):
    """Units as *strips* of a word to a unit, `stride` apart: `places`, `tallies`, `lengths` and `lacks`.

    The strips end in padding up to whole lanes: no tally, and every item lacking.
    """

    size: int
    merged: int
    pool: Int64s
    places: Int64s
    """Where in the pool each unit's sums are. Their TALLY is repeated below."""
    tallies: Int64s
    lengths: Int64s
    lacks: Int64s
    """Bit i of `lacks[plane * stride + unit]` is set if the unit lacks the item in slot 64·plane + i."""
    planes: int
    stride: int


class Columns(Record):
    """Some rows as a bit each, in a column of `words` words for each slot.

    Row r's sums are the r-th in `pool`.
    """

    words: int
    bits: Int64s
    levels: Bytes
    """By row, its tally, less its count and `level_bits`, rounded up."""
    lengths: Bytes


class RowDelta(Record):
    """Which of its parent's rows a node of columns kept, so that its sums can be had from the parent's."""

    pool: Int64s
    words: int
    before: Int64s
    """The parent's `row_mask`; or the node's own, if the parent has no columns."""
    after: Int64s
    summed: int
    """1 once the sixteen words that follow this record's cache line are its sums."""


class RowsNode(PathNode):
    """An itemset with its units. Its live items sit in *slots*."""

    itemset: Int32s
    length: int
    count: int
    """Of its rows; -1 for the node above the root."""
    tally: int
    layout: int
    units: Units
    """In a node of columns, those of the columns: its own are the ones in `row_mask`."""
    slots: int
    ranks: Int32s
    tallies: Int64s
    """By slot, of the units that hold the item. In a node of columns, the mean in it may be too high."""
    gap_lengths: Int64s
    """By slot: the sum of its rows' lengths. From `walk.gap_limit` up, any value that is as high."""
    live: Int64s
    """A bit for each slot whose item is live."""
    short: Int64s
    """Of those, the ones whose gaps are below `walk.gap_limit`."""
    extending: Int64s
    """A bit for each slot whose item may extend the itemset."""
    branches: Int32s
    """Lists them. The child on a branch is extended by the items of the branches before it alone."""
    own_row: int
    """1 for the root, whose branch 0 is its own row, and comes before those of `branches`."""
    backwards: int
    """1 for a root whose `branches` are walked from the last to the first."""
    closing: int
    """1 if its children take in every item that all their rows hold."""
    together: int
    """For kind maximal: so many of its first branches are known to be frequent all together."""

    rows: Units
    """Unmerged units, its own or an ancestor's. Those that lack none of `row_bits` are its rows.

    If they are merged, as all are where rows came as patterns, its rows are found in `walk.patterns`.
    """
    row_bits: int

    starts: Int64s
    """In sparse nodes, row r holds `entries[starts[r]:starts[r + 1]]`, and `holders` is the transpose."""
    entries: Int32s
    entry_count: int
    """How many entries may be read."""
    holder_starts: Int64s
    holders: Int32s

    columns: Columns
    row_mask: Int64s
    mass: int
    """In a node of columns, the sum of its rows' MEAN."""
    chances: Floats
    """In a node of columns with FEW uncertain rows, their probabilities. `rows` then has their places."""

    delta: RowDelta

    mean: float
    """From here on, for the kinds that supports define."""
    frequent: float
    support: int
    """The probabilistic support."""
    sums: Floats
    """What `series.tail` takes, with `order` and `slack`."""
    order: int
    slack: float


class Distribution(Record):
    """Of a node's support: a spectrum of some `blocks`; or its sums, if those are ADDITIVE."""

    measured: int
    """0 while the latest node has had no need of it."""
    mean: float
    frequent: float
    error: float
    sure: int
    """Whether the node is frequent beyond doubt, so that no tail needs computing."""
    state: Int64s
    words: int
    """The length of `state`."""
    fine: int
    """1 if a spectrum is to keep all its digits."""
    circle: Floats
    blocks: int
    constant: float
    """A tail is this times the total mass, plus the imaginary parts of the spectrum."""
    rounding: float
    """A spectrum's tail is off by at most `rounding` times its total mass, plus `aliasing`."""
    aliasing: float
    known: Int64s
    """For `tail_of_sums`."""
    circles: Floats
    circle_supports: Int64s
    """The short circles are kept, each with the support that it was made for."""


class Gaps(Record):
    """A node's gaps that matter, likeliest to be empty first, as bitsets over the *members* of any gap."""

    count: int
    bits: Int64s
    """Word w of gap g is `bits[w * stride + g]`. The last in a stride has no member."""
    used: Int64s
    """The members of any gap. There may be others."""
    words: int
    stride: int
    members: int
    member_places: Int64s
    """Where in their pool the members' sums are."""
    spare: int
    """With more members absent than this, the node cannot be frequent."""
    error: float
    """What the gaps that were left out can amount to."""
    absent: Floats
    """1 - p for each member."""
    removals: Int64s
    """What takes each member out of `Distribution.state`. Sums lie at `removal_places`."""
    removal_places: Int64s


class Patterns(Record):
    """Rows that came merged: row r has probability `weights[r]`, and holds list `lists[r]` of the `count`."""

    rows: int
    lists: Int32s
    weights: Floats
    count: int
    starts: Int64s
    codes: Int32s


class RowsWalk(Walk):
    """One thread's state."""

    goal: RowsGoal
    accuracy: Accuracy
    path: RowsNode
    support: Distribution
    gaps: Gaps
    patterns: Patterns
    gap_limit: int
    """The node that is being laid out needs the length of every gap below this."""
    item_sums: Int64s
    """A word for each slot. It is all zeros between uses, as is `item_marks`. Both start at slot -1."""
    item_marks: Int32s
    rank_slots: Int32s
    """Scratch, by rank."""
    last_pruners: Int64s
    """By rank, the slot that last pruned that item's branch in columns. It often does so again."""
    masses: Floats
    """With the next three, for `decisions`."""
    lowest: int
    band: int
    convolved: int


as_rows_walk = RowsWalk.viewer()


@inlined
def sums_of(units: Units, unit: int) -> Int64s:
    return units.pool + units.places[unit]


@inlined
def planes_of(node: RowsNode) -> int:
    """The words in `live` and in `extending`."""
    return (node.slots + 63) >> 6


@inlined
def has_bit(words: Int64s, place: int) -> int:
    return words[place >> 6] >> (place & 63) & 1


@inlined
def length_of(goal: RowsGoal, sums: Int64s) -> int:
    """Of a single row."""
    return min(sums[LOG] >> goal.step_bits, 255)


@inlined
def far_tally(goal: RowsGoal, length: int) -> int:
    """A gap's LOG is at least its mean. So with this `least_mass`, it is as good as that long."""
    return int(length * goal.step * goal.tally_scale) + 1


@inlined
def least_mass(goal: RowsGoal, tally: int) -> int:
    """Of the rows of a tally, without what rounding added."""
    return (tally >> goal.count_bits) - (tally & goal.count_mask)


@inlined
def rejects(goal: RowsGoal, node: RowsNode, slot: int) -> bool:
    rows = node.count - (node.tallies[slot] & goal.count_mask)
    return node.gap_lengths[slot] + rows <= goal.rejecting_length


@inlined
def is_sure(goal: RowsGoal, tally: int) -> bool:
    """Whether rows of this tally are frequent, though each row's share of it was rounded up."""
    count = tally & goal.count_mask
    return count >= goal.min_support and tally - (count << goal.count_bits) >= goal.sure_tally


@inlined
def allocate_gaps(walk: RowsWalk, members: int) -> None:
    gaps = walk.gaps
    gaps.members, gaps.words, gaps.stride = members, (members + 63) >> 6, (gaps.count + 2 * LANES) & -LANES
    gaps.bits, gaps.used = take(walk.arena, (gaps.words + 1) * gaps.stride - 1), take(walk.arena, gaps.words)
