"""The model of the true labels given the scores, and joint draws from it.

Labels are drawn in turn. Each has a logistic regression on its own score, and on a few *parents*: on their
scores, and on their drawn values if they come before it. Rival labels are drawn in one *step*, so that
at most one is chosen. With versions, a label's score is its probability given the labels before it.

A record's draws of a label are the bits of one word. They go by its number, however the data is cut.
"""

from __future__ import annotations

import functools
import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dpfci.compiled.elementary import exp, log
from dpfci.compiled.hashing import GOLDEN, mix
from dpfci.compiled.jit import inlined, kernel, routine
from dpfci.compiled.lanes import LANES, load, store
from dpfci.compiled.pointers import pointer
from dpfci.compiled.words import lowest_bit
from dpfci.database import arrays
from dpfci.database.lists import Lists
from dpfci.database.plain import PlainDatabase

Floats = NDArray[np.float64]
Words = NDArray[np.int64]

KEPT, AT_MOST_ONE, EXACTLY_ONE = range(3)
"""A step keeps its label as the data has it, or draws among its labels."""
NO_PARENT = -1
CURVE = 5
"""The calibration curve that all labels share has so many terms."""
_LEAST_SCORE, _SLIP = 1e-6, 0.02
"""A version is taken to be wrong about a label with the probability `_SLIP` at least."""


class Chain(NamedTuple):
    """There is one model for each *fold* of the checked records, which was fitted without that fold."""

    order: NDArray[np.int32]
    steps: NDArray[np.int64]
    """Step `i` has the labels `order[steps[i]:steps[i + 1]]`."""
    kinds: NDArray[np.int64]
    curves: Floats
    parents: NDArray[np.int32]
    weights: Floats
    """By fold and label: the intercept, the own score's slope, and two weights for each parent."""


class Records(NamedTuple):
    """Record `i` is the rows `starts[i]:starts[i + 1]`, and has the number `numbers[i]` in the whole data."""

    rows: Lists
    chances: Floats
    starts: NDArray[np.int64]
    numbers: NDArray[np.int64]

    @classmethod
    def of(cls, part: PlainDatabase, first: int) -> Records:
        starts = np.arange(len(part) + 1) if part.record_offsets is None else part.record_offsets
        fixed = map(arrays.read_only, (part.row_probabilities, starts, np.arange(first, first + len(part))))
        return cls(part.excerpt.lists, *fixed)

    def between(self, some: slice) -> Records:
        return self._replace(starts=self.starts[some.start : some.stop + 1], numbers=self.numbers[some])


class _Scratch(NamedTuple):
    scores: Floats
    logits: Floats
    calibrated: Floats
    """These three have each label's score, its calibrated logit, and its calibrated probability."""
    given: Floats
    """This has each label's probability in each version. The last version is the record's absence."""
    beliefs: Floats
    """This has each version's weight in each draw, given the labels so far."""
    chances: Floats
    totals: Floats


@functools.cache
def _ranks(draws: int) -> Floats:
    """Return orders of the draws. With one, each draw gets its own part of [0, 1): a Latin hypercube."""
    random = np.random.RandomState(0)  # numpy promises never to change this one's stream.
    return np.array([random.permutation(draws) for _ in range(1024)], np.float64)


def _scratch(records: Records, chain: Chain, draws: int) -> _Scratch:
    labels, versions = len(chain.order), int(np.diff(records.starts).max(initial=0)) + 1
    shapes = (versions, labels), (versions, draws), (int(np.diff(chain.steps).max()), draws), (draws,)
    return _Scratch(*np.zeros((3, labels)), *(np.zeros(shape) for shape in shapes))


def drawn(records: Records, chain: Chain, folds: NDArray[np.int64], draws: int) -> Words:
    """Return each record's word of each label, from the model of its fold."""
    words = np.zeros((len(folds), len(chain.order)), np.int64)
    _draw(records, chain, folds, _ranks(draws), _scratch(records, chain, draws), words)
    return words


def scores_of(records: Records, chain: Chain, truth: Words) -> tuple[Floats, Floats]:
    """Return each record's score of each label: on its own, and given the true labels before it."""
    alone, given = np.zeros((2, *truth.shape))
    _score(records, chain, _scratch(records, chain, 1), truth, alone, given)
    return alone, given


def rows_of(words: Words, draws: int) -> tuple[NDArray[np.int64], NDArray[np.int32]]:
    """Return the offsets and items of a row for each record and draw."""
    lengths = np.zeros(len(words) * draws, np.int64)
    _list_bits(words, draws, lengths, np.empty(0, np.int32))
    offsets = arrays.offsets_of(lengths)
    items = np.empty(offsets[-1], np.int32)
    _list_bits(words, draws, offsets.copy(), items)
    return offsets, items


@kernel
def _list_bits(words: Words, draws: int, ends: NDArray[np.int64], items: NDArray[np.int32]) -> None:
    for record in range(len(words)):
        for label in range(words.shape[1]):
            word = words[record, label]
            while word:
                row = record * draws + lowest_bit(word)
                if len(items):
                    items[ends[row]] = label
                ends[row], word = ends[row] + 1, word & (word - 1)


@inlined
def logistic(logit: float) -> float:
    return 1.0 / (1.0 + exp(-min(max(logit, -40.0), 40.0)))


@routine
def curve_terms(score: float) -> tuple[float, float, float, float, float]:
    """Scores of just 0 and 1 have terms of their own, since they often stand for all beyond some limit."""
    logit = log(max(score, _LEAST_SCORE) / max(1.0 - score, _LEAST_SCORE))
    return 1.0, logit, logit / math.sqrt(1.0 + abs(logit)), 1.0 * (score <= 0.0), 1.0 * (score >= 1.0)


@inlined
def calibrated_logit(score: float, curve: Any) -> float:
    terms, logit = curve_terms(score), 0.0
    for term in range(CURVE):
        logit += curve[term] * terms[term]
    return min(max(logit, -20.0), 20.0)


@routine
def _open(records: Records, record: int, scratch: _Scratch) -> int:
    """Lay out a record's scores. Return its versions with its absence, or 0 if it is one certain row."""
    rows, first, versions = (
        records.rows,
        records.starts[record],
        records.starts[record + 1] - records.starts[record],
    )
    uncertain, absence = versions > 1 or records.chances[first] < 1.0, 1.0
    for label in range(len(scratch.scores)):
        scratch.scores[label] = 0.0
        for version in range(versions + 1 if uncertain else 0):
            scratch.given[version, label] = 0.0
    for version in range(versions):
        weight = records.chances[first + version]
        absence -= weight
        for entry in range(rows.offsets[first + version], rows.offsets[first + version + 1]):
            label, chance = rows.numbers[entry], rows.chances[entry] if len(rows.chances) else 1.0
            scratch.scores[label] = min(scratch.scores[label] + weight * chance, 1.0)
            scratch.given[version, label] = chance
        for draw in range(len(scratch.totals)):
            scratch.beliefs[version, draw], scratch.beliefs[versions, draw] = weight, max(absence, 0.0)
    return versions + 1 if uncertain else 0


@routine
def _score_given(scratch: _Scratch, versions: int, label: int, draw: int) -> float:
    held = total = 0.0
    for version in range(versions):
        held += scratch.beliefs[version, draw] * scratch.given[version, label]
        total += scratch.beliefs[version, draw]
    for version in range(versions):
        scratch.beliefs[version, draw] /= total
    return held / total


@routine
def _learn(scratch: _Scratch, versions: int, label: int, word: int) -> None:
    """Weigh the versions by how well they agree with each draw of a label."""
    for version in range(versions if scratch.scores[label] > 0.0 else 0):
        chance = min(max(scratch.given[version, label], _SLIP), 1.0 - _SLIP)
        for draw in range(len(scratch.totals)):
            scratch.beliefs[version, draw] *= chance if word >> draw & 1 else 1.0 - chance


@kernel
def _score(
    records: Records, chain: Chain, scratch: _Scratch, truth: Words, alone: Floats, given: Floats
) -> None:
    for record in range(len(truth)):
        versions = _open(records, record, scratch)
        for step in range(len(chain.kinds)):
            members = chain.order[chain.steps[step] : chain.steps[step + 1]]
            for label in members:
                alone[record, label] = score = scratch.scores[label]
                given[record, label] = (
                    _score_given(scratch, versions, label, 0) if versions and score else score
                )
            for label in members:
                _learn(scratch, versions, label, truth[record, label])


@routine
def _fill_chances(
    chain: Chain, fold: int, label: int, versions: int, words: Words, scratch: _Scratch, line: Any
) -> None:
    """Write a label's probability in each draw into `line`, and add it to the step's totals."""
    weights, parents, draws = (
        pointer(chain.weights[fold, label]),
        chain.parents[fold, label],
        len(scratch.totals),
    )
    base, varies = weights[0], versions > 0 and scratch.scores[label] > 0.0
    for at in range(len(parents)):
        if parents[at] != NO_PARENT:
            base += weights[3 + 2 * at] * scratch.calibrated[parents[at]]
    for draw in range(draws):
        own = scratch.logits[label]
        if varies:
            own = calibrated_logit(_score_given(scratch, versions, label, draw), pointer(chain.curves[fold]))
        line[draw] = base + weights[1] * own
    for at in range(len(parents)):
        word = 0 if parents[at] == NO_PARENT else words[parents[at]]
        while word:
            line[lowest_bit(word)] += weights[2 + 2 * at]
            word &= word - 1
    for draw in range(0, draws, LANES):
        chances = 1.0 / (1.0 + exp(0.0 - load(line + draw)))
        store(line + draw, chances)
        store(pointer(scratch.totals) + draw, load(pointer(scratch.totals) + draw) + chances)


@kernel
def _draw(
    records: Records, chain: Chain, folds: NDArray[np.int64], ranks: Floats, scratch: _Scratch, words: Words
) -> None:
    draws, totals = ranks.shape[1], pointer(scratch.totals)
    for record in range(len(words)):
        versions, fold, own = _open(records, record, scratch), folds[record], words[record]
        curve, stream = pointer(chain.curves[fold]), mix((records.numbers[record] + 1) * GOLDEN)
        unscored = calibrated_logit(0.0, curve)
        seldom = logistic(unscored)
        for label in range(len(own)):
            score = scratch.scores[label]
            scratch.logits[label] = calibrated_logit(score, curve) if score else unscored
            scratch.calibrated[label] = logistic(scratch.logits[label]) if score else seldom
        for step in range(len(chain.kinds)):
            members = chain.order[chain.steps[step] : chain.steps[step + 1]]
            if chain.kinds[step] == KEPT:
                own[members[0]] = ((2 << draws - 1) - 1) * (scratch.scores[members[0]] > 0.5)
                continue
            for draw in range(draws):
                totals[draw] = 0.0
            for at in range(len(members)):
                _fill_chances(chain, fold, members[at], versions, own, scratch, pointer(scratch.chances[at]))
            random = mix(stream + step * GOLDEN)
            order, shift = pointer(ranks[random >> 53 & 1023]), (random & (1 << 40) - 1) * 2.0**-40
            least = 0.0 if chain.kinds[step] == EXACTLY_ONE else 1.0
            for draw in range(draws):  # From here on, `totals` is what is left of each draw's random number.
                totals[draw] = (order[draw] + shift) / draws * max(totals[draw], least)
            taken = 0
            for at in range(len(members)):
                word = 0
                for draw in range(0, draws, LANES):
                    left = load(totals + draw) - load(pointer(scratch.chances[at]) + draw)
                    store(totals + draw, left)
                    word |= (0.0 - left > 0.0) << draw
                own[members[at]], taken = word & ~taken, word
                _learn(scratch, versions, members[at], own[members[at]])
