"""What every search offers to the scheduler: a tree that can be walked in pieces.

A node's branches are numbered from 0, and a *prefix* is the path of branch numbers that leads to a node.
Prefixes compare as tuples, which is the order of a depth-first walk and the order of a result's rows.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from dpfci.database.arrays import entries_of, offsets_of
from dpfci.database.census import Census
from dpfci.database.excerpt import Excerpt

Prefix = tuple[int, ...]

METHODS = ("exact", "bounds", "sampled", "borderline")
"""These are the words of the `method` column, by code."""


class Stretch(NamedTuple):
    """A stretch is the subtrees from prefix `start` up to, but not including, prefix `stop`.

    All but the last number of either must lead to a node that a `WalkResult` has passed through.
    """

    start: Prefix
    stop: Prefix


class Found(NamedTuple):
    """Itemset `i` is the ascending codes `items[offsets[i]:offsets[i + 1]]`; `offsets` starts at 0."""

    offsets: NDArray[np.int32]
    items: NDArray[np.int32]
    columns: dict[str, NDArray[Any]]
    """These are the result's other columns, by name and in order. `method` holds codes of METHODS."""
    borderline_out: int = 0
    """This counts the itemsets left out by an estimate whose interval holds the threshold."""

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in (self.offsets, self.items, *self.columns.values()))

    def take(self, rows: NDArray[np.intp]) -> Found:
        """Return some of the itemsets. The offsets are 64 bits wide."""
        entries, offsets = entries_of(self.offsets, rows)
        columns = {name: values[rows] for name, values in self.columns.items()}
        return Found(offsets, self.items[entries], columns, self.borderline_out)  # type: ignore[arg-type]

    @classmethod
    def joined(cls, pieces: Sequence[Found]) -> Found:
        """Return the pieces one after another. The offsets are 64 bits wide if they must be."""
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
    """A task walked from its stretch's start up to, but not including, `reached`, and found this."""

    found: Found
    reached: Prefix
    """This is the stretch's `stop` if the task finished, or else the first prefix that it did not visit."""
    widths: tuple[int, ...]
    """If the task did not finish, `widths[d]` is the number of branches of the node `reached[:d]`.

    So `(*reached[:d], b)` is a place to cut for any `reached[d] < b < widths[d]` that lies before `stop`.
    """
    work: int


class Fork(NamedTuple):
    """A fork describes a node by items, which outlast any change to how branches are numbered."""

    itemset: NDArray[np.int32]
    """Every answer in the node's subtree holds these ascending codes."""
    branches: NDArray[np.int32]
    """Each branch adds one of these items. No other item decides where an answer in the subtree lies."""


OWN_ROW = -1
"""This stands in place of an item for a root's branch 0, which only reports the root itself."""


class Ordering(NamedTuple):
    """An ordering says how a search assigns itemsets to branches."""

    decider: str
    """An itemset lies under the "first", or the "last", of a node's branches whose item it holds. With
    "first, then last", it lies under the first at the root, and the last further down."""
    name: str
    """This names the order of the rows. Tuning that only prunes more or less keeps the name valid."""


class Assessment(NamedTuple):
    """An assessment holds one itemset's values, however low, and whether its kind admits it."""

    qualifies: bool
    frequent: bool
    """If the itemset is frequent and does not qualify, the absorbers are the reason."""
    columns: dict[str, Any]
    """Its row of a result would hold these values, as Python numbers and with `method` as a word."""
    absorbers: list[tuple[int, float]]
    """These (code, value) pairs count against it, strongest first. `Kind.absorption` names the value."""


class Search(Protocol):
    """A search is a database prepared for one set of options. It pickles, and threads may share it."""

    ordering: Ordering

    @property
    def width(self) -> int:
        """Return at least the root's width. `Stretch((0,), (width,))` is all, and cuts at any `(b,)`."""

    def walk(self, stretch: Stretch, budget: int, cancel: NDArray[np.int32]) -> WalkResult:
        """Walk until the stretch ends or `budget` is spent, but visit at least one node.

        Work is counted, not timed, in units of very roughly a nanosecond. How the tree is cut never changes
        a bit of what is found. An empty stretch gives no rows and the right columns. Setting `cancel[0]`
        from another thread ends even a long node at once; that result must then be thrown away.
        """

    def fork(self, path: Prefix) -> Fork | None:
        """Return the node at the end of a path, or None if there is none or its subtree is pruned."""


class PairRule(NamedTuple):
    """An item matters in another's rows only if the rows that hold both add up to `least`."""

    per_chance: float
    """A row adds this times its probability of holding the two, and `per_row`."""
    per_row: float
    least: float


class Plan(Protocol):
    """A plan is all of a search that follows from the options and the census, without rows. It pickles.

    With the root's branches known, each can be searched on its own rows, and gives the same bits.
    """

    ordering: Ordering
    dense: bool
    """This is true if the rows are best searched all together."""
    summed: bool
    """This is true if they are better still summed in passes. The plan then has a `summed_search`."""
    merging: bool
    """This is true if the search is faster when equal rows come as `patterns`."""
    required: tuple[int, ...]
    """A row that lacks one of these items affects nothing. The others are the *root's rows*."""
    pair_rule: PairRule
    most_records: float
    """A branch or a root with more records than this may be left out, since another search covers it."""

    @property
    def divisible(self) -> bool:
        """Return whether the root's branches may be searched apart."""

    @property
    def takes_patterns(self) -> bool:
        """Return whether the search accepts an excerpt with `patterns`."""

    def relevant(self, root: Census) -> NDArray[np.bool_]:
        """Return by code whether each item may affect the result, given the census of the root's rows."""

    def root(self, root: Census) -> Fork:
        """Return the root, with the branches that may hold an answer. Some may turn out to hold none."""

    def branch(self, root: Fork, index: int) -> Plan:
        """Return the plan for one branch's rows. Its root is that branch's node, or leads only to it."""

    def memory_bytes(self, rows: int, lists: int, entries: int, merged: bool) -> int:
        """Estimate the bytes that one thread's search takes, including its excerpt."""

    def search(self, rows: Excerpt) -> Search:
        """Return the search of the root's rows, which must have at least their relevant items."""
