"""The records that the closed search shares between its steps.

A *unit* is a row, or several rows that no item left in play tells apart. It points to its sums, which are
integers: they come out the same in any order, so neither merging nor cutting the search changes a bit.
An item's *gap* is the node's rows that lack it. An item is *live* while its gap may still matter.
"""

from __future__ import annotations

from dpfci.kernels.arena import Arena
from dpfci.kernels.memory import Floats, Int32s, Int64s, Record
from dpfci.kernels.output import Output

TALLY, LOG, MEAN, PROBABILITY = range(4)
"""A row's words. TALLY has the count in its low bits and a coarse upper bound on the mean above them, and
LOG is -log(1-p). A merged unit has the power sums of `series` in place of PROBABILITY."""
ROW_WORDS, SUM_WORDS = 4, 16

AUTO, NEVER_SAMPLE, ALWAYS_SAMPLE = range(3)
EXACT, BOUNDS, SAMPLED, BORDERLINE = range(4)
"""The codes of the result's `method` column."""


class Goal(Record):
    """What is searched for, in the units of the sums. An item's rank is 0 for the commonest."""

    min_support: int
    threshold: float
    """A probability must exceed this."""
    hopeless: float
    """Work on an itemset stops once its probability is known to be at most this. -1 reports every one."""
    floor: float
    min_length: int
    max_length: int
    sampling: int
    epsilon: float
    log_confidence: float
    """ln(4 / delta)."""
    seed: int
    codes: Int32s
    """The database's code for each rank."""
    excluded: Int32s
    """For each rank, whether no result may hold it."""
    count_mask: int
    live_tally: int
    branch_tally: int
    """An item with a lower tally cannot extend a node."""
    merge_from: int
    """Nodes with this many rows merge them."""
    sum_scale: float
    log_bits: int
    """LOG counts in units of 2^-log_bits."""
    ignored_log: int
    """A gap with this LOG or more is as good as never empty."""
    ignored_error: float
    """What all such gaps, and all items that are not live, can amount to."""
    rejecting_log: int
    """A gap with this LOG or less is empty so often that the itemset is out."""


class Units(Record):
    """Units by column. The columns end in padding up to whole lanes: no tally, and every item lacking."""

    size: int
    merged: int
    sums: Int64s
    """The address of each unit's sums, whose first two words are repeated below."""
    tallies: Int64s
    logs: Int64s
    lacks: Int64s
    """Bit i of `lacks[plane * stride + unit]` is set if the unit lacks the item in slot 64·plane + i."""
    planes: int
    stride: int


class Node(Record):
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
    """A bit for each slot whose item may extend the itemset. `branches` lists the `width` of them."""
    branches: Int32s
    width: int

    masked: int
    """Dense nodes use `units.lacks`."""
    rows: Units
    """Unmerged units, its own or an ancestor's. Those that lack none of `row_bits` are its rows."""
    row_bits: int

    starts: Int64s
    """In sparse nodes, row r holds `entries[starts[r]:starts[r + 1]]`, and `holders` is the transpose."""
    entries: Int32s
    entry_count: int
    """How many entries may be read."""
    holder_starts: Int64s
    holders: Int32s

    opened_by: int
    """The parent's branch that leads here."""
    branch: int
    limit: int
    on_edge: int
    """Whether the node is an ancestor of the stretch's end."""
    top: int
    """Where the arena's free part starts while the node is open."""


class Support(Record):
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
    member_sums: Int64s
    spare: int
    """With more members absent than this, the node cannot be frequent."""
    error: float
    """What the gaps that were left out can amount to."""
    absent: Floats
    """1 - p for each member."""
    removals: Int64s
    """What takes each member out of `Support.state`."""


class Work(Record):
    """One thread's state."""

    goal: Goal
    arena: Arena
    nodes: Node
    open_depth: int
    """The nodes down to this depth are still laid out in the arena."""
    support: Support
    gaps: Gaps
    output: Output
    item_tallies: Int64s
    """Zeros between uses, as are `item_marks`."""
    item_marks: Int32s
    cancel: Int32s
    spent: int


as_work = Work.viewer()
