"""The records that the support search shares between its steps."""

from __future__ import annotations

from dpfci.compiled.jit import inlined
from dpfci.compiled.lanes import as_bits, as_float
from dpfci.compiled.pointers import Floats, Int32s, Int64s
from dpfci.compiled.records import Record
from dpfci.engines.closed_probability import Accuracy
from dpfci.engines.traversal import PathNode, Walk

BY_ITEM, BY_ROW, CERTAIN = range(3)
"""Where the data has its uncertainty."""

MARGIN = 1e-8
"""The share by which an expected support is raised before it rules anything out, to cover rounding."""


class SupportGoal(Record):
    """What is asked for."""

    absorbing: int
    """1 if a further item can absorb an itemset."""
    keeping: int
    """1 if it must keep the itemset's probabilistic support to do so, and not just `min_support`."""
    rejecting_loss: float
    """An item that takes at most this from an itemset's expected support rules out its supersets too."""
    model: int
    min_support: int
    threshold: float
    """The least frequent probability, or expected support, that counts: ties are allowed for already."""
    normal_quantile: float
    """A standard normal variable exceeds this with the threshold's probability."""
    transactions: int
    least_mean: float
    """No itemset with a lower expected support is an answer, or absorbs one."""
    floor_mean: float
    floor_support: int
    min_length: int
    max_length: int
    included: Int32s
    """By code, 1 for an item that every answer must hold."""
    included_count: int


class SupportData(Record):
    """The database by row, and for each candidate item the rows that hold it."""

    uncertainty: int
    offsets: Int64s
    items: Int32s
    item_chances: Floats
    row_chances: Floats
    versioned: int
    """1 if a record may have several rows. `records` then has each row's."""
    records: Int32s
    grouped: int
    """1 if there are rival labels. `groups` then has each code's."""
    groups: Int32s
    labels: int
    holder_offsets: Int64s
    holder_rows: Int32s
    holder_chances: Floats
    order: Int32s
    """The candidate items: first those that only absorb, then one for each branch of the root."""
    order_size: int
    means: Floats
    """By code, the expected support."""
    ranks: Int32s
    """By code, the place in `order`, or -1."""
    first_rank: int


class Projection(Record):
    """Some rows, with a *slot* for each item that matters in them, and in it the item's dense *vector*.

    A vector is a list of blocks. With item probabilities a block is the probabilities in 8 rows, and
    otherwise a word with a bit for each of 64 rows. For the rows {a: .9, b: .5}, {a: .4} and {b: 1}:

        slot 0, scratch    ?   ?   ?   …          or, with whole rows    ???
        slot 1, item a     .9  .4  0   0 …                               011
        slot 2, item b     .5  0   1   0 …                               101
    """

    whole: int
    """1 if this projection serves the whole search; otherwise each branch of the root makes its own."""
    size: int
    rows: Int32s
    chances: Floats
    """The probability of each row."""
    records: Int32s
    """The record of each row, if the data is `versioned`. A record's rows lie together."""
    joins: Int64s
    """For blocks of 8 such rows: bit i, up to 8, is set if row i has the record of the row before."""
    vectors: Int64s
    stride: int
    codes: Int32s
    """The item of each slot."""
    slots: Int32s
    """By code; 0 for an item that has none."""
    branch: int
    """The branch of the root that it was made for, or -1."""
    outside_mean: float
    """The greatest expected support, in these rows, of an earlier item that has no slot."""


class SupportNode(PathNode):
    """An itemset on the path, as the blocks of the projection in which it may occur."""

    size: int
    blocks: Int32s
    values: Int64s
    """The itemset's own vector, for the listed blocks alone."""
    rows: int
    count: int
    """Of its records."""
    mean: float
    sums: Floats
    """What `series.tail` takes. Only the exact model, on uncertain data, may read more than the mean."""
    slack: float
    """A bound on the rounding error of the mean and of each sum."""
    itemset: Int32s
    length: int
    missing: int
    """The included items that it lacks."""
    candidates: Int64s
    """The later items that may extend it, as keys in ascending order."""
    candidate_count: int
    position: int
    """The candidate that `branch` stands for."""


class Absorbers(Record):
    """The items that may absorb a node, likeliest first, and the *members*: records that may lack one.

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
    """What the items that were left out can amount to."""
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
    """The count and sums of the node's other records."""
    tails: Floats
    """P(frequent), for each number of members that hold the itemset. NaN at 0 until it is first needed."""
    scratch: Floats


class SupportWalk(Walk):
    """One thread's search."""

    goal: SupportGoal
    accuracy: Accuracy
    absorbers: Absorbers
    """With `accuracy`, for kind closed alone."""
    data: SupportData
    projection: Projection
    path: SupportNode
    """The two nodes past its end are for trials."""
    rows: Int32s
    chances: Floats
    """With `rows`, scratch for one itemset's rows, spelled out."""
    new_chances: Floats
    places: Int64s
    """Scratch for records that change, and for one record's rows."""
    masses: Floats
    lowest: int
    band: int
    convolved: int
    """The address of the node whose distribution is in `masses`, from `lowest` on."""
    probe: Int64s
    """Where a few of a node's blocks start in a vector, and their values. They rule out most absorbers."""
    tallies: Floats
    """By code; all 0 between uses."""
    touched: Int32s
    keys: Int64s
    """Scratch, with room for every item."""
    marks: Int32s
    """By code; all 0 between uses."""
    needed_means: Floats
    """For `needed_mean`; 0 until first needed."""
    poisson_means: Floats
    """By support, the least mean that reaches it under the Poisson model; 0 until it is first needed."""


@inlined
def candidate(mean: float, slot: int) -> int:
    """A key that sorts by expected support, rounded up to 20 bits, and then by slot."""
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
    """Whether the item is a rival label of one of the node's."""
    for place in range(node.length if data.grouped else 0):
        if are_rivals(data, code, node.itemset[place]):
            return True
    return False
