"""Finding rival labels that nobody named.

The data *shows* rivals where labels `name=value` never sum above 1, or where neighbours always sum to 1.
It only *suggests* them where sums stay within 1 far more often than they do once each label's scores are
shuffled among its rows. Shown rivals are taken; suggested ones are asked about.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from dpfci.database import arrays
from dpfci.database.lists import Lists
from dpfci.database.plain import PlainDatabase
from dpfci.readers.advice import Choice, Doubt
from dpfci.readers.probabilities import Locator
from dpfci.readers.rivals import changed, labels_of, shown
from dpfci.readers.score_sums import BY_CHANCE, Scores, runs_within_one

_GLANCE, _SAMPLE = 200, 5000
"""The rows in which a sign must appear for all to be searched; and those that are shuffled."""
_COINCIDENCE = 0.1
"""How often, at most, independent scores sum to 1: when they have one decimal."""
_SLIPS = 0.1
"""The share of the rows that may miss 1 by a mistake."""
_MOST_MINGLED = 500

Codes = NDArray[np.intp]
Weigher = Callable[[list[Codes]], NDArray[np.bool_]]
"""Does as `weighed`, for all the data that a database is a sample of."""


class _Hint(NamedTuple):
    codes: Codes
    sign: str


def recognised_rivals(
    database: PlainDatabase,
    order: Codes,
    in_columns: bool,
    source: str,
    place: Locator,
    weigh: Weigher | None = None,
) -> list[Codes]:
    """The groups that the data shows among some labels, in the `order` of their columns or first mentions."""
    database = changed(database, row_probabilities=np.ones(len(database)))
    whole = _Search(database, order, in_columns, place)
    whole.take_named(weigh or functools.partial(weighed, database))
    glance = (
        whole if len(database) <= _GLANCE else _Search(some_rows(database, _GLANCE), whole.free, in_columns)
    )
    if glance is whole or glance.find_runs():
        whole.find_runs()
    if not whole.hints:
        whole.weigh_the_rest(glance)
    if not whole.hints:
        return whole.taken
    groups = [*whole.taken, *(hint.codes for hint in whole.hints if len(hint.codes))]
    everything = len(groups) == 1 and len(groups[0]) == len(database.labels)
    rivals = Choice(
        {"exclusive": everything or labels_of(database.labels, groups)},
        "a row has at most one " + ("item" if everything else "label of a group"),
    )
    codes, sign = whole.hints[0]
    named = f" of {shown(labels_of(database.labels, [codes]))}" if len(codes) else ""
    raise Doubt(
        f"{source}: the probabilities{named} {sign}, so they seem to be rivals, which `exclusive` names",
        [rivals] * bool(len(codes)) + [Choice({"exclusive": False}, "all items are independent")],
    )


def weighed(database: PlainDatabase, groups: list[Codes]) -> NDArray[np.bool_]:
    """For each group: whether a label is ever uncertain, whether two meet, and whether they sum above 1."""
    holders = changed(database, row_probabilities=np.ones(len(database))).holders(np.concatenate(groups))
    each = (Scores.of(holders, group) for group in groups)
    return np.array([((own.values < 1).any(), own.meetings > 0, not own.within_one) for own in each], bool)


def spread_rows(rows: int, count: int) -> NDArray[np.int64]:
    """About so many, at no fixed stride."""
    if rows <= count:
        return np.arange(rows)
    return np.unique((np.arange(count) * 0.6180339887498949 % 1 * rows).astype(np.int64))


def some_rows(database: PlainDatabase, count: int) -> PlainDatabase:
    if len(database) <= count:
        return database
    assert database.item_probabilities is not None
    rows = spread_rows(len(database), count)
    starts, lengths = database.offsets[rows], database.offsets[rows + 1] - database.offsets[rows]
    offsets = arrays.offsets_of(lengths)
    entries = np.arange(offsets[-1]) + np.repeat(starts - offsets[:-1], lengths)
    return changed(
        database,
        offsets=offsets,
        items=database.items[entries],
        item_probabilities=database.item_probabilities[entries],
        row_probabilities=np.ones(len(rows)),
        row_ids=None,
    )


class _Search:
    """Takes labels out of `free` as they join a group or a hint."""

    def __init__(self, database: PlainDatabase, order: Codes, in_columns: bool, place: Locator = str) -> None:
        self.database, self.free, self.in_columns, self.place = database, order, in_columns, place
        self.taken: list[Codes] = []
        self.hints: list[_Hint] = []
        self._is_free = np.zeros(len(database.labels), bool)
        self._is_free[order] = True

    @functools.cached_property
    def holders(self) -> Lists:
        return self.database.holders(self.free)

    @functools.cached_property
    def uncertain(self) -> NDArray[np.bool_]:
        return self.database.item_expected_supports < self.database.item_rows

    def scores(self, codes: Codes) -> Scores:
        return Scores.of(self.holders, codes)

    def _settle(self, codes: Codes, sign: str = "") -> None:
        self._is_free[codes] = False
        if sign:
            self.hints.append(_Hint(codes, sign))
        else:
            self.taken.append(codes)

    def _close_ranks(self) -> None:
        self.free = self.free[self._is_free[self.free]]

    def take_named(self, weigh: Weigher) -> None:
        """A value may hold `=` too, and so may the name, where a header has three levels."""
        labels = self.database.labels
        if not pa.types.is_string(labels.type):
            return
        marked = arrays.to_numpy(pc.match_substring(labels, "="), np.uint8).view(bool)
        for split in (str.partition, str.rpartition):
            codes = self.free[marked[self.free]]
            members: dict[str, list[int]] = {}
            for code, label in zip(codes.tolist(), *labels_of(labels, [codes]), strict=True):
                if split is str.partition or label.count("=") > 1:
                    members.setdefault(split(label, "=")[0], []).append(code)
            groups = [np.array(group) for group in members.values() if len(group) > 1]
            for group, (uncertain, meet, exceed) in zip(groups, weigh(groups) if groups else (), strict=True):
                # Labels that never meet give the same answers either way.
                if uncertain and not exceed and (meet or self.in_columns):
                    self._settle(group)
            self._close_ranks()

    def find_runs(self) -> bool:
        """Among neighbours. Returns whether there is any sign of rivals."""
        tries = len(self.free)
        runs = self._runs(0.0)
        while self._take_whole(runs):  # Labels that a group stood between are neighbours now.
            runs = self._runs(0.0)
        for codes, scores in itertools.chain(runs, self._runs(_SLIPS)):
            misses = scores.misses(1)
            if not self._is_free[codes].all() or len(misses) > _SLIPS * len(scores.sums):
                continue
            if scores.variety * math.log(_COINCIDENCE) < math.log(BY_CHANCE / tries):
                row = misses[0] if len(misses) else scores.sums.argmax()
                where = self.place(int(scores.rows[row]))
                self._settle(codes, f"sum to 1 in most rows, though to {scores.sums[row]:.7g} in {where}")
        for codes, scores in runs if self.in_columns else ():
            if self._is_free[codes].all() and scores.kept_within_one(tries):
                self._settle(codes, _NEVER_ABOVE)
        self._close_ranks()
        return bool(self.taken or self.hints)

    def _take_whole(self, runs: list[tuple[Codes, Scores]]) -> bool:
        """Those that sum to 1 in every row. Returns whether there are any."""
        free = len(self.free)
        whole = [(codes, scores) for codes, scores in runs if not len(scores.misses(1)) and scores.within_one]
        tiled = self.in_columns and sum(len(codes) for codes, _ in whole) == free
        for codes, scores in whole:
            if self._is_free[codes].all() and self._no_coincidence(
                scores, 0 if tiled else free - len(codes) + 1
            ):
                self._settle(codes)
        self._close_ranks()
        return len(self.free) < free

    def _runs(self, slips: float) -> list[tuple[Codes, Scores]]:
        runs = runs_within_one(self.holders, self.free, len(self.database), slips)
        return [(codes, self.scores(codes)) for codes in runs]

    def _no_coincidence(self, scores: Scores, tries: int) -> bool:
        """Columns stand side by side for a reason; the order in which labels appear says less."""
        if self.in_columns:
            return bool(np.ptp(scores.values) > 0) and tries * _COINCIDENCE**scores.meetings <= 0.025
        return tries * _COINCIDENCE**scores.variety <= BY_CHANCE

    def weigh_the_rest(self, glance: _Search) -> None:
        """All the labels that are left may be one group, as the k best scores are, or several that mingle."""
        if len(self.free) < 2:
            return
        first = glance.scores(self.free[glance.uncertain[self.free]])
        total = round(float(np.median(first.sums))) if len(first.sums) else 0
        if not (first.within_one or (total > 1 and not len(first.misses(total)))):
            return
        rest = self.free[self.uncertain[self.free]]
        sample = Scores.of(some_rows(self.database, _SAMPLE).holders(rest), rest)
        if first.within_one:
            if sample.kept_within_one(1) and self.scores(rest).within_one:
                with_certain = len(rest) < len(self.free) and self.scores(self.free).within_one
                self._settle(self.free if with_certain else rest, _NEVER_ABOVE)
        elif _COINCIDENCE**sample.variety < BY_CHANCE and not len(self.scores(rest).misses(total)):
            groups = [rest[own] for own in _untangled(sample, total)] if len(rest) <= _MOST_MINGLED else []
            if groups and all(not len(own.misses(1)) and own.within_one for own in map(self.scores, groups)):
                self.taken += groups
            else:
                self.hints.append(_Hint(rest[:0], f"sum to {total} in every row"))


_NEVER_ABOVE = "never sum above 1, which chance does not explain"


def _untangled(scores: Scores, count: int) -> Iterator[NDArray[np.bool_]]:
    """A sum that never varies is a null vector of the covariance, whose entries are alike within a group."""
    dense = np.zeros((len(scores.sums), scores.width))
    dense[scores.owners, scores.labels] = scores.values
    vectors = np.linalg.eigh(np.cov(dense, rowvar=False)).eigenvectors[:, :count]
    vectors /= np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-300)
    left = np.ones(scores.width, bool)
    while left.any():
        own = left & (vectors @ vectors[left.argmax()] > 0.7)
        own[left.argmax()] = True
        left &= ~own
        yield own
