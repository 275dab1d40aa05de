"""The records that the support search shares between its steps."""

from __future__ import annotations

from dpfci.compiled.jit import inlined
from dpfci.compiled.lanes import as_bits, as_float
from dpfci.compiled.pointers import Floats, Int32s, Int64s
from dpfci.compiled.records import Record
from dpfci.engines.closed_probability import Accuracy
from dpfci.engines.traversal import PathNode, Walk

BY_ITEM, BY_ROW, CERTAIN, SUMMED = range(4)
"""These codes say where the data has its uncertainty, or that the search sees only a `SumTable`."""
ASKED, ASSESSED = 1, 2

MARGIN = 1e-8
"""An expected support is raised by this share before it rules anything out, to cover rounding."""


class SupportGoal(Record):
    absorbing: int
    """This is 1 if a further item can absorb an itemset."""
    keeping: int
    """This is 1 if an absorber must keep the itemset's probabilistic support, and not just `min_support`."""
    rejecting_loss: float
    """An item that takes at most this from an itemset's expected support rules out its supersets too."""
    model: int
    min_support: int
    threshold: float
    """This is the least frequent probability, or expected support, that counts. It allows for ties."""
    normal_quantile: float
    """A standard normal variable exceeds this with the threshold's probability."""
    sure_deviations: float
    """An expected support that is so many times its root above a support reaches it, whatever the rows."""
    transactions: int
    least_mean: float
    """No itemset with a lower expected support is an answer, or absorbs one."""
    floor_mean: float
    floor_support: int
    min_length: int
    max_length: int
    included: Int32s
    """This has a 1 at the code of each item that every answer must hold."""
    included_count: int


class SupportData(Record):
    """This holds the database by row, and for each candidate item the rows that hold it."""

    uncertainty: int
    offsets: Int64s
    items: Int32s
    item_chances: Floats
    row_chances: Floats
    versioned: int
    """This is 1 if a record may have several rows. `records` then gives each row's record."""
    records: Int32s
    grouped: int
    """This is 1 if there are rival labels. `groups` then gives each code's group."""
    groups: Int32s
    labels: int
    holder_offsets: Int64s
    holder_rows: Int32s
    holder_chances: Floats
    order: Int32s
    """These are the candidate items: first those that only absorb, then one for each branch of the root."""
    order_size: int
    means: Floats
    """This gives each code's expected support."""
    ranks: Int32s
    """This gives each code's place in `order`, or -1."""
    first_rank: int


class Projection(Record):
    """A projection is some rows, with a *slot* for each item that matters, which holds a dense *vector*.

    A vector is a list of blocks. With item probabilities a block is the probabilities in 8 rows, and
    otherwise a word with a bit for each of 64 rows. For the rows {a: .9, b: .5}, {a: .4} and {b: 1}:

        slot 0, scratch    ?   ?   ?   …          or, with whole rows    ???
        slot 1, item a     .9  .4  0   0 …                               011
        slot 2, item b     .5  0   1   0 …                               101
    """

    whole: int
    """This is 1 if the projection serves the whole search, and 0 if each branch of the root makes its own."""
    size: int
    rows: Int32s
    chances: Floats
    """This gives each row's probability."""
    records: Int32s
    """This gives each row's record, if the data is `versioned`. A record's rows lie together."""
    joins: Int64s
    """In a block of 8 such rows, bit i, up to 8, is set if row i has the record of the row before."""
    vectors: Int64s
    stride: int
    codes: Int32s
    """This gives each slot's item."""
    slots: Int32s
    """This gives each code's slot, or 0 if it has none."""
    branch: int
    """The projection was made for this branch of the root, or for none if -1."""
    outside_mean: float
    """No earlier item without a slot has a greater expected support in these rows."""


class SupportNode(PathNode):
    """A node is an itemset on the path, held as the blocks of the projection in which it may occur."""

    size: int
    blocks: Int32s
    values: Int64s
    """This is the itemset's own vector, for the listed blocks only."""
    rows: int
    count: int
    """This counts the node's records."""
    mean: float
    sums: Floats
    """`series.tail` takes these. Only the exact model, on uncertain data, may read more than the mean."""
    order: int
    """The sums go up to this order. At 1 they are only the mean, A₁ and B₁."""
    slack: float
    """This bounds the rounding error of the mean and of each sum."""
    itemset: Int32s
    length: int
    missing: int
    """This counts the included items that the itemset lacks."""
    candidates: Int64s
    """These later items may extend the itemset. They are keys in ascending order."""
    candidate_count: int
    position: int
    """`branch` stands for the candidate at this position."""
    entry: int
    """With a `SumTable`, a node has the number of its entry in place of blocks."""


class TableEntry(Record):
    """An entry says what is known of one itemset, which is its `parent` entry's with `code` added."""

    key: int
    check: int
    """These are the exclusive ors of the items' two random words."""
    next: int
    mean: float
    """While `order` is below 0, this is only an upper bound."""
    parent: int
    code: int
    order: int
    wanted: int
    """The sums are known up to `order`, and were asked for up to this."""
    count: int
    high: int
    low: int
    """These are the mean as a whole number of UNITs."""
    exact: float
    reached: int
    """Once the records are LISTED, these are what `SupportValues.near_threshold` gives."""
    assessment: int
    probability: float
    error: float
    method: int
    """Once `assessment` is ASSESSED, these are what `closed_probability` gives."""


class SumTable(Record):
    buckets: Int32s
    entries: TableEntry
    sums: Floats
    size: int
    capacity: int


class Absorbers(Record):
    """These items may absorb a node, likeliest first. The *members* are the records that may lack one.

    For the members {a 1, b .5} and, in two versions of weights .6 and .3, {a 1, c 1} or {a .5, b 1}, at node
    {a}:

        firsts    0    1         3       member m is the versions firsts[m]:firsts[m + 1]
        chances   1    .6   .15          that the version is true and holds the itemset
        held      1    .75               the sum of those for each member
        factors   .5   0    1            b's probability in each version
                  0    1    0            and c's
    """

    count: int
    codes: Int32s
    error: float
    """The items that were left out move the probability by at most this."""
    members: int
    versions: int
    member_records: Int32s
    firsts: Int32s
    chances: Floats
    held: Floats
    factors: Floats
    frequent: float
    frequent_error: float
    rest: SupportNode
    """This holds the count and sums of the node's other records."""
    tails: Floats
    """Entry k is P(frequent) if k members hold the itemset. Entry 0 is NaN until they are first needed."""
    scratch: Floats


class SupportWalk(Walk):
    goal: SupportGoal
    accuracy: Accuracy
    absorbers: Absorbers
    """Only kind closed uses this and `accuracy`."""
    data: SupportData
    projection: Projection
    table: SumTable
    path: SupportNode
    """The two nodes past the path's end are for trials."""
    rows: Int32s
    chances: Floats
    """This and `rows` are scratch, in which `list_rows` lists one itemset's rows."""
    new_chances: Floats
    places: Int64s
    """`new_chances` is scratch for the records that change, and this for one record's rows."""
    probe: Int64s
    """This holds the offsets and values of a few of a node's blocks, which rule out most absorbers."""
    tallies: Floats
    """This is indexed by code, and is all 0 between uses."""
    touched: Int32s
    keys: Int64s
    """This is scratch, with space for every item."""
    marks: Int32s
    """This is indexed by code, and is all 0 between uses."""
    needed_means: Floats
    """`needed_mean` caches its answers here. An entry is 0 until it is first needed."""
    poisson_means: Floats
    """`poisson_mean` caches its answers here, by support. An entry is 0 until it is first needed."""


@inlined
def candidate(mean: float, slot: int) -> int:
    """Return a key that sorts by expected support, rounded up to 20 bits, and then by slot."""
    return (((as_bits(mean) >> 32) + 1) << 32) | slot


@inlined
def mean_of(key: int) -> float:
    return as_float(key)


@inlined
def slot_in(key: int) -> int:
    return key & 0xFFFFFFFF


as_support_walk = SupportWalk.viewer()


@inlined
def are_rivals(data: SupportData, code: int, other: int) -> bool:
    return data.grouped != 0 and data.groups[code] == data.groups[other] >= 0


@inlined
def is_rival_of(data: SupportData, node: SupportNode, code: int) -> bool:
    """Return whether the item is a rival label of one of the node's items."""
    for place in range(node.length if data.grouped else 0):
        if are_rivals(data, code, node.itemset[place]):
            return True
    return False
