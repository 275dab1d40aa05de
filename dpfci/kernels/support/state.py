"""The records that the search works on."""

from __future__ import annotations

from dpfci.jit import inlined
from dpfci.kernels.arena import Arena
from dpfci.kernels.lanes import as_bits, as_float
from dpfci.kernels.memory import Floats, Int32s, Int64s, Record
from dpfci.kernels.output import Output

FREQUENT, SUPPORT_CLOSED, MAXIMAL = range(3)
"""Kinds of itemset."""
EXACT, POISSON, EXPECTED = range(3)
"""Models of the support."""
BY_ITEM, BY_ROW, CERTAIN = range(3)
"""Sorts of data."""

MARGIN = 1e-8
"""The share by which an expected support is raised before it rules anything out, to cover rounding."""


class Goal(Record):
    """What is asked for."""

    kind: int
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


class Data(Record):
    """The database by row, and for each candidate item the rows that hold it."""

    sort: int
    offsets: Int64s
    items: Int32s
    item_chances: Floats
    row_chances: Floats
    holder_offsets: Int64s
    holder_rows: Int32s
    holder_chances: Floats
    order: Int32s
    """The candidate items: first those that only absorb, then one for each branch of the root."""
    means: Floats
    """By code, the expected support."""
    ranks: Int32s
    """By code, the place in `order`, or -1."""
    first_rank: int


class Frame(Record):
    """Some rows, with a dense column for each item that matters in them.

    A column is a list of blocks. With item probabilities a block is the probabilities in 8 rows, and
    otherwise a word with a bit for each of 64 rows. Column 0 is for scratch.
    """

    whole: int
    """1 if this frame serves the whole search; otherwise each branch of the root makes its own."""
    size: int
    rows: Int32s
    chances: Floats
    """The probability of each row."""
    columns: Int64s
    stride: int
    codes: Int32s
    """The item of each column."""
    column_of: Int32s
    """By code; 0 for an item that has none."""
    branch: int
    """The branch of the root that it was made for, or -1."""
    outside_mean: float
    """The greatest expected support, in these rows, of an earlier item that has no column."""


class Node(Record):
    """An itemset on the path, as the blocks of the frame in which it may occur."""

    size: int
    blocks: Int32s
    values: Int64s
    """The itemset's own column, for the listed blocks alone."""
    count: int
    mean: float
    sums: Floats
    """What `series.tail` takes. Only the exact model, on uncertain data, may read more than the mean."""
    slack: float
    """A bound on the rounding error of the mean and of each sum."""
    itemset: Int64s
    length: int
    missing: int
    """The included items that it lacks."""
    candidates: Int64s
    """The later items that may extend it, as keys in ascending order."""
    candidate_count: int
    width: int
    branch: int
    position: int
    """The candidate that `branch` stands for."""
    top: int
    """Of the arena, past this node's memory."""


class Work(Record):
    """One thread's search."""

    goal: Goal
    data: Data
    frame: Frame
    output: Output
    nodes: Node
    """The path. The two nodes past its end are for trials."""
    arena: Arena
    bottom: int
    """Of the arena."""
    spent: int
    cancel: Int32s
    rows: Int32s
    chances: Floats
    """With `rows`, scratch for one itemset's rows, spelled out."""
    masses: Floats
    lowest: int
    band: int
    convolved: int
    """The address of the node whose distribution is in `masses`, from `lowest` on."""
    probe: Int64s
    """Places in a node's list of blocks, which are enough to rule out most absorbers."""
    tallies: Floats
    """By code; all 0 between uses."""
    touched: Int32s
    poisson_means: Floats
    """By support, the least mean that reaches it under the Poisson model; 0 until it is first needed."""


@inlined
def candidate(mean: float, column: int) -> int:
    """A key that sorts by expected support, rounded up to 20 bits, and then by column."""
    return (((as_bits(mean) >> 32) + 1) << 32) | column


@inlined
def mean_of(key: int) -> float:
    return as_float(key)


@inlined
def column_of(key: int) -> int:
    return key & 0xFFFFFFFF
