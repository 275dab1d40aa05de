"""Rival labels that nobody named are found in a sample of the rows, and then checked against all of them.

The data *shows* rivals where labels `name=value` never sum above 1, or where some labels always sum to 1.
It only *suggests* them where sums stay within 1 far more often than they do once each label's scores are
shuffled among its rows, or where every row has the same few labels. Suggested rivals are asked about.
"""

from __future__ import annotations

import functools
import math
from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from dpfci.compiled.jit import inlined, kernel
from dpfci.database import arrays
from dpfci.database.lists import Lists
from dpfci.database.plain import PlainDatabase
from dpfci.readers.assemble.labels import labels_of
from dpfci.readers.assemble.transactions import Tally
from dpfci.readers.faults import At
from dpfci.readers.infer.advice import Choice, Question
from dpfci.readers.infer.score_sums import BY_CHANCE, Scores, runs_within_one
from dpfci.readers.parts import Parts, added_up
from dpfci.readers.rows import RawRows
from dpfci.readers.summary import shown

GLANCE, SAMPLE = (200, 32, 60_000), (5000, 1000, 1_000_000)
"""A sample has so many rows, and so many for each rare label, as far as so many entries allow."""
_COINCIDENCE = 0.1
"""Independent scores sum to 1 at most this often, which is when they have one decimal."""
_SLIPS = 0.1
"""This share of the rows may miss 1 by a mistake."""
_MOST_MINGLED, _FEW, _SMALL = 500, 5, 0.03
_NEVER_ABOVE = "never sum above 1, which chance does not explain"

Codes = NDArray[np.intp]
Request = tuple[Codes, int, float]
"""A request names a group, the total that its sums should have, and how far they may be off."""


class Sums(NamedTuple):
    """These are facts about a group's sums in the rows that hold any of it."""

    sizes: Counter[int]
    """This counts the rows by how many of the labels they hold."""
    uncertain: int
    exceeding: int
    misses: int
    first_miss: tuple[tuple[At, float], ...]

    def __add__(self, later: Any) -> Sums:  # type: ignore[override]
        return Sums(*(own + other for own, other in zip(self, later, strict=True)))

    @property
    def are_exact(self) -> bool:
        return not (self.misses or self.exceeding)


def _holders(rows: RawRows, labels: pa.Array, codes: Codes) -> Lists:
    weights = np.ones(len(rows))
    return PlainDatabase.adopt(
        offsets=rows.offsets,
        items=rows.items,
        labels=labels,
        row_probabilities=weights,
        item_probabilities=rows.chances,
    ).holders(codes)


def _sums_of(scores: Scores, rows: RawRows, total: int, rounding: float) -> Sums:
    misses, sizes = scores.misses(total, rounding), np.bincount(scores.sizes)
    first = misses[:1] if len(misses) or scores.within_one else [scores.sums.argmax()]
    return Sums(
        Counter({size: int(sizes[size]) for size in np.flatnonzero(sizes).tolist()}),
        int((scores.values < 1).any()),
        int(not scores.within_one),
        len(misses),
        tuple((rows.at(int(scores.rows[at])), float(scores.sums[at])) for at in first),
    )


def _sums_in(rows: RawRows, labels: pa.Array, requests: list[Request]) -> list[Sums]:
    groups = [codes for codes, _, _ in requests]
    if len(groups) == 1:  # One group, which may be thousands of labels wide, is not worth a transposition.
        scores: Iterable[Scores] = [Scores.in_rows(rows, groups[0], len(labels))]
    else:
        scores = map(functools.partial(Scores.of, _holders(rows, labels, np.concatenate(groups))), groups)
    return [_sums_of(own, rows, total, off) for own, (_, total, off) in zip(scores, requests, strict=True)]


@inlined
def _number_of(row: int) -> float:
    return (row * 2654435769 & 0xFFFFFFFF) / 4294967296.0


@kernel
def _choose(
    offsets: NDArray[np.int64],
    items: NDArray[np.int32],
    shares: NDArray[np.float64],
    base: float,
    first: int,
    chosen: NDArray[np.bool_],
) -> None:
    """Give each row a number in [0, 1) by its position, and choose it if that is below a label's share.

    Most labels have small shares, so only the rows with small numbers need to be searched for those.
    """
    for row in range(len(chosen)):
        number = _number_of(first + row)
        chosen[row] = number < base
        for entry in range(offsets[row], offsets[row + 1] if base <= number < _SMALL else offsets[row]):
            chosen[row] |= number < shares[items[entry]]
    owner = 0
    for entry in range(len(items)):
        share = shares[np.uint32(items[entry])]
        if share > _SMALL:
            while offsets[owner + 1] <= entry:
                owner += 1
            chosen[owner] |= _number_of(first + owner) < share


def _sampled(rows: RawRows, shares: NDArray[np.float64], base: float, first: int) -> RawRows:
    _choose(rows.offsets, rows.items, shares, base, first, chosen := np.empty(len(rows), bool))
    return RawRows(rows.offsets, rows.items, None, rows.chances).take(np.flatnonzero(chosen))


def found_rivals(
    parts: Parts,
    tallies: list[Tally],
    labels: pa.Array,
    order: Codes,
    layout: str,
    words: Callable[[At], str],
) -> list[Codes]:
    """Return the groups that the data shows among some labels, in the `order` of their columns or mentions.

    The layout is "columns" where the labels are columns, and "best" where they are known to be a row's best.
    """
    sizes = [tally.rows for tally in tallies]
    counts = added_up(tally.counts for tally in tallies if len(tally.counts) == len(labels))

    def in_all_rows(requests: list[Request]) -> list[Sums]:
        answers = parts.ask(_sums_in, labels, requests) if requests else []
        return list(map(added_up, zip(*answers, strict=True)))

    def sample(rows: int, quota: int, entries: int) -> RawRows:
        held = np.maximum(counts[:, 0], 1)
        each = min(quota, entries * sum(sizes) / (len(order) * held.sum()))
        shares = np.where(counts[:, 1] > 0, each / held, 0.0)
        firsts = arrays.offsets_of(sizes)[:-1].tolist()
        base = min(rows / sum(sizes), max(entries / held.sum(), GLANCE[0] / sum(sizes)))
        return RawRows.joined(*parts.ask(_sampled, shares, base, each=firsts))

    if len(order) < 2 or not np.any(counts) or not counts[:, 1].any():
        return []
    taken = _named_groups(labels, order, layout == "columns", in_all_rows)
    free = order[~np.isin(order, np.concatenate([order[:0], *taken]))]
    search = functools.partial(_Search, labels, free, counts[:, 1] > 0, layout, words=words)
    if sum(sizes) > GLANCE[0] and not search(sample(*GLANCE), None).finds_signs():
        return taken
    whole = search(sample(*SAMPLE), in_all_rows)
    whole.finds_signs()
    groups = [*taken, *whole.taken, *(codes for codes, _ in whole.hints if len(codes))]
    for codes, sign in whole.hints[:1]:
        all_in_play = len(order) == len(labels) or layout != "columns"
        everything = all_in_play and len(groups) == 1 and len(groups[0]) == len(order)
        option = everything or labels_of(labels, groups)
        what = "item" if everything else "label of a group"
        rivals = Choice({"exclusive": option}, f"a row has at most one {what}")
        named = f" of {shown(labels_of(labels, [codes]))}" if len(codes) else ""
        raise Question(
            None,
            f"the probabilities{named} {sign}, so they seem to be rivals, which `exclusive` names",
            rivals if len(codes) else None,
            Choice({"exclusive": False}, "all items are independent"),
        )
    return groups


def _named_groups(
    labels: pa.Array, order: Codes, in_columns: bool, weigh: Callable[[list[Request]], list[Sums]]
) -> list[Codes]:
    """A value may hold `=` too, and so may the name, where a header has three levels."""
    if not pa.types.is_string(labels.type):
        return []
    codes, taken = order[arrays.to_flags(pc.match_substring(labels, "="))[order]], list[Codes]()
    for split in (str.partition, str.rpartition):
        members: dict[str, list[int]] = {}
        for code, label in zip(codes.tolist(), *labels_of(labels, [codes]), strict=True):
            if split is str.partition or label.count("=") > 1:
                members.setdefault(split(label, "=")[0], []).append(code)
        groups = [np.array(group) for group in members.values() if len(group) > 1]
        for group, sums in zip(groups, weigh([(group, 1, 1.0) for group in groups]), strict=True):
            # Labels that never meet give the same answers either way.
            if sums.uncertain and not sums.exceeding and (max(sums.sizes) > 1 or in_columns):
                taken.append(group)
        codes = codes[~np.isin(codes, np.concatenate([codes[:0], *taken]))]
    return taken


class _Search:
    """This takes labels out of `free` as they join a group or a hint. With no `weigh`, it sees a sample."""

    def __init__(
        self,
        labels: pa.Array,
        free: Codes,
        uncertain: NDArray[np.bool_],
        layout: str,
        sample: RawRows,
        weigh: Any,
        words: Any,
    ) -> None:
        self.free, self.uncertain, self.layout, self.sample = free, uncertain, layout, sample
        self.holders = _holders(sample, labels, free)
        self._weigh, self._words = weigh, words if weigh else str
        self.taken: list[Codes] = []
        self.hints: list[tuple[Codes, str]] = []
        self._is_free = np.isin(np.arange(len(labels)), free)
        self._known: dict[bytes, Sums] = {}

    def _sums(self, groups: list[tuple[Codes, Scores]], total: int = 1) -> list[Sums]:
        new = [(codes, scores) for codes, scores in groups if codes.tobytes() not in self._known]
        if self._weigh:
            found = self._weigh([(codes, total, scores.rounding) for codes, scores in new])
        else:
            found = [_sums_of(scores, self.sample, total, scores.rounding) for _, scores in new]
        self._known.update(zip((codes.tobytes() for codes, _ in new), found, strict=True))
        return [self._known[codes.tobytes()] for codes, _ in groups]

    def _scored(self, codes: Codes) -> tuple[Codes, Scores]:
        return codes, Scores.of(self.holders, codes)

    def _settle(self, codes: Codes, sign: str = "") -> None:
        if self._is_free[codes].all():
            self._is_free[codes] = False
            self.free = self.free[self._is_free[self.free]]
            self.hints.append((codes, sign)) if sign else self.taken.append(codes)

    def _runs(self, slips: float) -> list[tuple[Codes, Scores]]:
        """Sums well below 1 say something only among columns, which may be a softmax without some classes."""
        least = 0.75 if self.layout == "columns" else 0.85
        runs = runs_within_one(self.holders, self.free, len(self.sample), slips, least)
        return list(map(self._scored, runs))

    def finds_signs(self) -> bool:
        tries, runs = len(self.free), self._runs(0.0)
        # Labels that a group stood between are neighbours once it is taken.
        while self._take_exact(runs, True) or self._take_exact(self._trimmed(runs), False):
            runs = self._runs(0.0)
        for codes, scores in runs + self._runs(_SLIPS):
            varied = scores.variety * math.log(_COINCIDENCE) < math.log(BY_CHANCE / tries)
            if self._is_free[codes].all() and len(scores.misses(1)) <= _SLIPS * len(scores.sums) and varied:
                (sums,) = self._sums([(codes, scores)])
                for at, total in sums.first_miss[:1] if sums.misses <= _SLIPS * sums.sizes.total() else ():
                    self._settle(codes, f"sum to 1 in most rows, though to {total:.7g} in {self._words(at)}")
        for codes, scores in runs if self.layout == "columns" else ():
            is_suggested = self._is_free[codes].all() and scores.kept_within_one(tries)
            if is_suggested and not self._sums([(codes, scores)])[0].exceeding:
                self._settle(codes, _NEVER_ABOVE)
        if not self.hints and len(rest := self.free[self.uncertain[self.free]]) > 1:
            self._weigh_the_rest(*self._scored(rest))
        return bool(self.taken or self.hints)

    def _in_the_same_rows(self) -> list[tuple[Codes, Scores]]:
        """Return the sets of labels that always come together, and whose sums are high."""
        offsets, rows, chances = self.holders
        sizes, owners = np.diff(offsets), np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))
        marks = np.bincount(owners, np.random.default_rng(0).random(len(self.sample))[rows], len(sizes))
        free = self.free[sizes[self.free] >= _FEW]
        _, sets, members = np.unique(marks[free], return_inverse=True, return_counts=True)
        means = np.bincount(sets, np.bincount(owners, chances, len(sizes))[free] / sizes[free], len(members))
        high = np.flatnonzero((members > 1) & (means > 0.95))[:_MOST_MINGLED]
        return [self._scored(free[sets == own]) for own in high]

    def _trimmed(self, groups: list[tuple[Codes, Scores]]) -> list[tuple[Codes, Scores]]:
        """Take out the labels that make a group's sums pass 1, such as a small column beside a softmax."""
        kept = []
        for codes, own in groups + self._in_the_same_rows():
            if own.sums.min() >= 1 - own.rounding and own.variety >= _FEW:
                is_exact = own.within_one and not len(own.misses(1))
                kept.append(codes if is_exact else codes[own.summing_to_one()])
        return [self._scored(codes) for codes in kept if len(codes) > 1]

    def _take_exact(self, groups: list[tuple[Codes, Scores]], neighbours: bool) -> bool:
        """Take the groups that always sum to 1, unless that may be chance. Tell whether there are any."""
        free = len(self.free)
        exact = [(codes, own) for codes, own in groups if not len(own.misses(1)) and own.within_one]
        tiled = sum(len(codes) for codes, _ in exact) == free

        def is_no_chance(codes: Codes, scores: Scores) -> bool:
            """Columns stand side by side for a reason, while the order in which labels appear says less."""
            tries = free - len(codes) + 1 if neighbours else free**2
            if neighbours and self.layout == "columns":
                is_unlikely = tiled or tries * _COINCIDENCE**scores.meetings <= 0.025
                return is_unlikely and bool(np.ptp(scores.values) > 0)
            return tries * _COINCIDENCE**scores.variety <= BY_CHANCE

        exact = [own for own in exact if is_no_chance(*own)]
        for (codes, _), sums in zip(exact, self._sums(exact), strict=True):
            if sums.are_exact:
                self._settle(codes)
        return len(self.free) < free

    def _weigh_the_rest(self, rest: Codes, scores: Scores) -> None:
        """All the labels that are left may be one group, as the k best scores are, or several that mingle."""
        total = round(float(np.median(scores.sums))) if len(scores.sums) else 0
        if scores.within_one and scores.meetings:
            sizes = np.bincount(scores.sizes)
            many = max(_FEW, (1 - _SLIPS) * len(scores.sums))
            best = 1 < sizes.argmax() == len(sizes) - 1 < len(rest) and sizes[-1] >= many
            best = (best and scores.variety >= _FEW) or self.layout == "best"
            if (best or scores.kept_within_one(1)) and not self._sums([(rest, scores)])[0].exceeding:
                with_certain = not self._sums([self._scored(self.free)])[0].exceeding
                sign = f"never sum above 1, and rows have just {len(sizes) - 1} labels, like the best scores"
                self._settle(self.free if with_certain else rest, sign if best else _NEVER_ABOVE)
        elif total > 1 and not len(scores.misses(total)) and _COINCIDENCE**scores.variety < BY_CHANCE:
            self._known.pop(rest.tobytes(), None)
            if not self._sums([(rest, scores)], total)[0].misses:
                found = scores.untangled(total) if len(rest) <= _MOST_MINGLED else []
                groups = [self._scored(rest[own]) for own in found]
                if groups and all(sums.are_exact for sums in self._sums(groups)):
                    self.taken += [codes for codes, _ in groups]
                else:
                    self.hints.append((rest[:0], f"sum to {total} in every row"))
