"""The records that the closed search shares between its steps.

A *unit* is a row, or several rows that no item left in play tells apart. Its sums (`integer_sums`) lie in a
*pool*. An item's *gap* is the node's rows that lack it. An item is *live* while its gap may still matter.
"""

from __future__ import annotations

from dpfci.compiled.jit import inlined
from dpfci.compiled.pointers import Floats, Int32s, Int64s
from dpfci.compiled.records import Record
from dpfci.engines.ladder import Aims
from dpfci.engines.traversal import PathNode, Walk

TALLY, LOG, MEAN, PROBABILITY = range(4)
ROW_WORDS, SUM_WORDS = 4, 16
"""The words of a row's sums, and how many a row and a merged unit have: see `integer_sums`."""


class ClosedGoal(Record):
    """What is searched for, in the units of the sums. An item's rank is 0 for the commonest."""

    min_support: int
    floor: float
    min_length: int
    max_length: int
    codes: Int32s
    """The database's code for each rank."""
    excluded: Int32s
    """For each rank, whether no result may hold it."""
    count_bits: int
    count_mask: int
    tally_scale: float
    live_tally: int
    branch_tally: int
    """An item with a lower tally cannot extend a node."""
    merge_from: int
    """Nodes with this many rows merge them."""
    sum_scale: float
    log_bits: int
    """LOG counts in units of 2^-log_bits."""
    most_log: float
    """That of a row which is certain, in nats."""
    ignored_log: int
    """A gap with this LOG or more is as good as never empty."""
    ignored_error: float
    """What all such gaps, and all items that are not live, can amount to."""
    rejecting_log: int
    """A gap with this LOG or less is empty so often that the itemset is out."""


class Units(Record):
    """Units as *strips* of a word to a unit, `stride` apart: `places`, `tallies`, `logs` and `lacks`.

    The strips end in padding up to whole lanes: no tally, and every item lacking.
    """

    size: int
    merged: int
    pool: Int64s
    places: Int64s
    """Where in the pool each unit's sums are. Their first two words are repeated below."""
    tallies: Int64s
    logs: Int64s
    lacks: Int64s
    """Bit i of `lacks[plane * stride + unit]` is set if the unit lacks the item in slot 64·plane + i."""
    planes: int
    stride: int


class ClosedNode(PathNode):
    """An itemset with its units. Its live items sit in *slots*, in the order of their ranks."""

    itemset: Int32s
    length: int
    count: int
    units: Units
    slots: int
    ranks: Int32s
    tallies: Int64s
    """By slot, of the units that hold the item."""
    gap_logs: Int64s
    live: Int64s
    """A bit for each slot whose item is live."""
    extending: Int64s
    """A bit for each slot whose item may extend the itemset. `branches` lists them."""
    branches: Int32s
    own_row: int
    """1 for the root, whose branch 0 is its own row, and comes before those of `branches`."""

    dense: int
    """1 if it is laid out as in `dense_nodes`, 0 if as in `sparse_nodes`."""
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


class Distribution(Record):
    """The distribution of a node's support: as its sums if `additive`, else as a spectrum."""

    mean: float
    frequent: float
    error: float
    additive: int
    sure: int
    """Whether the node is frequent beyond doubt, so that no tail needs computing."""
    state: Int64s
    words: int
    """The length of `state`."""
    circle: Floats
    blocks: int
    constant: float
    """A tail is this times the total mass, plus the imaginary parts of the spectrum."""
    rounding: float
    """A spectrum's tail is off by at most `rounding` times its total mass, plus `aliasing`."""
    aliasing: float
    scratch: Floats
    circles: Floats
    circle_supports: Int64s
    """The short circles are kept, each with the support that it was made for."""


class Gaps(Record):
    """A node's gaps that matter, likeliest to be empty first, as bitsets over the *members* of any gap."""

    count: int
    bits: Int64s
    """Word w of gap g is `bits[w * stride + g]`."""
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
    """What takes each member out of `Distribution.state`."""


class Patterns(Record):
    """Rows that came merged: row r has probability `weights[r]`, and holds list `lists[r]` of the `count`."""

    rows: int
    lists: Int32s
    weights: Floats
    count: int
    starts: Int64s
    codes: Int32s


class ClosedWalk(Walk):
    """One thread's state."""

    goal: ClosedGoal
    aims: Aims
    path: ClosedNode
    support: Distribution
    gaps: Gaps
    patterns: Patterns
    item_tallies: Int64s
    """Zeros between uses, as are `item_marks`."""
    item_marks: Int32s


as_closed_walk = ClosedWalk.viewer()


@inlined
def sums_of(units: Units, unit: int) -> Int64s:
    return units.pool + units.places[unit]
