"""What every search offers to the scheduler: a tree that can be walked in pieces.

A node's branches are numbered from 0, and a *prefix* is the path of branch numbers that leads to a node.
Prefixes compare as tuples, which is the order of a depth-first walk and the order of a result's rows.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from dpfci.database.arrays import offsets_of
from dpfci.database.census import Census
from dpfci.database.excerpt import Excerpt

Prefix = tuple[int, ...]

METHODS = ("exact", "bounds", "sampled", "borderline")
"""The words of the `method` column, by code."""


class Stretch(NamedTuple):
    """The subtrees from prefix `start` up to, and without, prefix `stop`.

    All but the last number of either must lead to a node that a `WalkResult` has passed through.
    """

    start: Prefix
    stop: Prefix


class Found(NamedTuple):
    """Itemset `i` is the ascending codes `items[offsets[i]:offsets[i + 1]]`; `offsets` starts at 0."""

    offsets: NDArray[np.int32]
    items: NDArray[np.int32]
    columns: dict[str, NDArray[Any]]
    """The result's other columns, by name and in order. `method` holds uint8 codes of METHODS."""
    borderline_out: int = 0
    """Sampled itemsets whose interval holds the threshold, and which their estimate left out."""

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in (self.offsets, self.items, *self.columns.values()))

    @classmethod
    def joined(cls, pieces: Sequence[Found]) -> Found:
        """One after another. The offsets are 64 bits wide if they must be."""
        if len(pieces) == 1:
            return pieces[0]
        offsets = offsets_of(np.concatenate([np.diff(piece.offsets) for piece in pieces]))
        return cls(
            offsets.astype(np.int32) if offsets[-1] < 1 << 31 else offsets,  # type: ignore[arg-type]
            np.concatenate([piece.items for piece in pieces]),
            {name: np.concatenate([piece.columns[name] for piece in pieces]) for name in pieces[0].columns},
            sum(piece.borderline_out for piece in pieces),
        )


class WalkResult(NamedTuple):
    """What one task did: it walked from its stretch's start up to, and without, `reached`."""

    found: Found
    reached: Prefix
    """The stretch's `stop` if it finished; otherwise the first prefix that it did not visit."""
    widths: tuple[int, ...]
    """If it did not finish, `widths[d]` is the number of branches of the node `reached[:d]`.

    So `(*reached[:d], b)` is a place to cut for any `reached[d] < b < widths[d]` that lies before `stop`.
    """
    work: int


class Fork(NamedTuple):
    """A node in terms of items, which outlast any change to how branches are numbered."""

    itemset: NDArray[np.int32]
    """Ascending codes. Every answer in the node's subtree holds them."""
    branches: NDArray[np.int32]
    """The item of each branch. No answer in the subtree is decided by an item that is not listed."""


OWN_ROW = -1
"""In place of an item, for a root's branch 0 that only reports the root itself."""


class Ordering(NamedTuple):
    """How a search deals itemsets out to branches."""

    decider: Literal["first", "last", "first, then last"]
    """An itemset lies under the first, or the last, of a node's branches whose item it holds; or under
    the first at the root, and the last further down."""
    name: str
    """Of the order of the rows. Tuning that only prunes more or less keeps it; any other change may not."""


class Assessment(NamedTuple):
    """One itemset's values, however low, and whether its kind's definition admits it."""

    qualifies: bool
    frequent: bool
    """Whether it is frequent enough. If so and it does not qualify, the absorbers are why."""
    columns: dict[str, Any]
    """What its row of a result would hold, as Python numbers, with `method` as a word."""
    absorbers: list[tuple[int, float]]
    """Items that stand against it, the strongest first, each as (code, value).

    The kind's `absorption` says what the value is.
    """


class Search(Protocol):
    """A database prepared for one set of options. It pickles, and threads may share it."""

    ordering: Ordering

    @property
    def width(self) -> int:
        """The root's branches, or more: `Stretch((0,), (width,))` is the whole search, cut at any `(b,)`."""

    def walk(self, stretch: Stretch, budget: int, cancel: NDArray[np.int32]) -> WalkResult:
        """Walk until the stretch ends or `budget` is spent, but visit at least one node.

        Work is counted, not timed, in units of very roughly a nanosecond. How the tree is cut never changes
        a bit of what is found. An empty stretch gives no rows and the right columns. Setting `cancel[0]`
        from another thread ends even a long node at once; that harvest is then to be thrown away.
        """

    def fork(self, path: Prefix) -> Fork | None:
        """The node at the end of a path. None if there is none, or its subtree is pruned."""


class PairRule(NamedTuple):
    """An item matters in another's rows only if the rows that hold both add up to `least`."""

    per_chance: float
    """A row adds this times its probability of holding the two, and `per_row`."""
    per_row: float
    least: float


class Plan(Protocol):
    """A search before it has seen a row: all that follows from the options and the census. It pickles.

    With the root's branches known, each can be searched on its own rows, and gives the same bits.
    """

    ordering: Ordering
    dense: bool
    """Whether the rows are best searched all together."""
    merging: bool
    """Whether the search is faster if equal rows come as `patterns`."""
    required: tuple[int, ...]
    """A row that lacks one of these items bears on nothing. The others are the *root's rows*."""
    pair_rule: PairRule

    @property
    def divisible(self) -> bool:
        """Whether the root's branches may be searched apart."""

    @property
    def takes_patterns(self) -> bool:
        """Whether its excerpt may have `patterns`."""

    def relevant(self, root: Census) -> NDArray[np.bool_]:
        """By code, whether the item may bear on the result, given the census of the root's rows."""

    def root(self, root: Census) -> Fork:
        """With the branches that may hold an answer. Some may turn out to hold none."""

    def branch(self, root: Fork, index: int) -> Plan:
        """The plan for one branch's rows. Its own root is that branch's node, or has it as its one branch."""

    def room(self, rows: int, lists: int, entries: int, merged: bool) -> int:
        """About the bytes that one thread's search takes, with its excerpt."""

    def search(self, rows: Excerpt) -> Search:
        """On the root's rows, with at least their relevant items."""
