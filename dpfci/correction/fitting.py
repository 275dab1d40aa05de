"""The chain is fitted to the checked records, once without each fold. Every processor gives the same bits.

All labels first share one calibration curve. Each label's own regression is then drawn towards that curve by
a penalty, so that a label which the sample seldom shows keeps what the others have taught.
"""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import NDArray

from dpfci.compiled.elementary import portable_log
from dpfci.compiled.jit import kernel
from dpfci.compiled.threads import in_threads
from dpfci.correction.chain import (
    AT_MOST_ONE,
    CURVE,
    EXACTLY_ONE,
    KEPT,
    NO_PARENT,
    Chain,
    Floats,
    calibrated_logit,
    curve_terms,
    logistic,
)

Flags = NDArray[np.bool_]

FOLDS = 10
_PARENTS, _MOST_LINKED, _FEWEST_SEEN = 12, 2000, 3
"""A label has up to so many parents. Only the commonest labels, if seen so often, have parents or are any."""
_MOST_FITTED = 5000
"""More records than these would improve a model too little to be worth their time."""
_CURVE_PRIOR = np.array([[0, 1, 0, 0, 0], [2, 0.5, 1, 4, 4]])
_LABEL_PRIOR = np.array([[0, 1, *[0, 0] * _PARENTS], [1, 0.4, *[1.5, 1.5] * _PARENTS]])
"""Each weight has a normal prior with this mean and this standard deviation."""
_FEW_LABELS, _GRID = 32, 16


def unfitted(truth: Flags, kept: Flags, rival_groups: NDArray[np.int32] | None) -> Chain:
    """Return the chain's steps. The kept labels come first, and then the others from the commonest down."""
    labels = truth.shape[1]
    groups = np.full(labels, -1) if rival_groups is None else np.where(kept, -1, rival_groups)
    steps = np.unique(np.where(groups < 0, np.arange(labels), labels + groups), return_inverse=True)[1]
    seen = np.bincount(steps, truth.sum(axis=0))
    order = np.lexsort((steps, -seen[steps], ~kept)).astype(np.int32)
    firsts = np.flatnonzero(np.diff(steps[order], prepend=-1))
    always = (seen[steps] == len(truth)) & (groups >= 0)
    kinds = np.where(kept, KEPT, np.where(always, EXACTLY_ONE, AT_MOST_ONE))[order[firsts]]
    empty = np.empty((0, 0)), np.empty((0, 0, 0), np.int32), np.empty((0, 0, 0))
    return Chain(order, np.append(firsts, labels), kinds.astype(np.int64), *empty)


def fitted(chain: Chain, truth: Flags, alone: Floats, given: Floats) -> Chain:
    """Checked record `i` lies in the fold `i % FOLDS`. The scores are those that `scores_of` gives."""
    steps = np.empty(len(chain.order), np.int64)
    steps[chain.order] = np.arange(len(chain.kinds)).repeat(np.diff(chain.steps))
    is_drawn = chain.kinds[steps] != KEPT

    def without(fold: int) -> tuple[Floats, NDArray[np.int32], Floats]:
        rows = np.flatnonzero(np.arange(len(truth)) % FOLDS != fold)
        rows = rows[:: -(-len(rows) // _MOST_FITTED)]
        held, scores = np.ascontiguousarray(truth[rows].T), np.ascontiguousarray(given[rows].T)
        curve = _curve(held[is_drawn].ravel(), scores[is_drawn].ravel())
        logits, chances = _calibrated(scores, curve)
        marginal = _calibrated(np.ascontiguousarray(alone[rows].T), curve)[1]
        parents = _parents(held - chances, marginal, held.sum(axis=1), steps)
        weights, ones = np.zeros((len(held), _LABEL_PRIOR.shape[1])), np.ones(len(rows))
        for label in np.flatnonzero(is_drawn):
            terms = [ones, logits[label]]
            for parent in parents[label][parents[label] != NO_PARENT]:
                terms += [held[parent] & (steps[parent] < steps[label]), marginal[parent]]
            weights[label, : len(terms)] = _regression(
                np.column_stack(terms), held[label] * ones, ones, _LABEL_PRIOR
            )
        return curve, parents, weights

    return Chain(*chain[:3], *map(np.stack, zip(*in_threads(without, range(FOLDS)), strict=True)))


def _curve(held: Flags, scores: Floats) -> Floats:
    """Fit the curve to scores that are put into narrow bins, so that many labels cost little."""
    logits = _calibrated(scores, _CURVE_PRIOR[0])[0] + (scores >= 1) - (scores <= 0)
    bins = np.rint(_GRID * logits).astype(np.int64)
    bins -= bins.min()
    counts = np.bincount(bins)
    means, hits = (np.bincount(bins, own)[counts > 0] for own in (scores, held))
    terms = np.empty((len(hits), CURVE))
    _fill_terms(means / counts[counts > 0], terms)
    return _regression(terms, hits.astype(np.float64), counts[counts > 0].astype(np.float64), _CURVE_PRIOR)


def _calibrated(scores: Floats, curve: Floats) -> tuple[Floats, Floats]:
    logits, chances = np.empty((2, *scores.shape))
    _calibrate(scores.ravel(), curve, logits.ravel(), chances.ravel())
    return logits, chances


def _correlations(one: Floats, other: Floats) -> Floats:
    """Return how each row goes with each of the other's. They are rounded, so that any sum is exact."""
    one, other = (np.rint(1024 * (own - own.mean(axis=1, keepdims=True))) for own in (one, other))
    sizes = [np.sqrt(np.maximum((own * own).sum(axis=1), 1)) for own in (one, other)]
    return one @ other.T / sizes[0][:, None] / sizes[1]


def _parents(
    errors: Floats, scores: Floats, seen: NDArray[np.int64], steps: NDArray[np.int64]
) -> NDArray[np.int32]:
    """Choose the labels whose scores go with a label's errors; or whose errors do, if they come before it."""
    linked = np.argsort(-seen, kind="stable")[: min(np.count_nonzero(seen >= _FEWEST_SEEN), _MOST_LINKED)]
    errors, is_earlier = errors[linked], steps[linked] < steps[linked, None]
    strength = np.maximum(
        abs(_correlations(errors, errors)) * is_earlier, abs(_correlations(errors, scores[linked]))
    )
    np.fill_diagonal(strength, 0)
    best = np.argsort(-strength, axis=1, kind="stable")[:, :_PARENTS]
    # Among many labels, chance alone would offer some that seem strong.
    least = math.sqrt(2 * portable_log(max(len(linked) / _FEW_LABELS, 1.0)) / errors.shape[1])
    parents = np.full((len(seen), _PARENTS), NO_PARENT, np.int32)
    parents[linked, : best.shape[1]] = np.where(
        np.take_along_axis(strength, best, 1) > least, linked[best], NO_PARENT
    )
    return parents


def _regression(terms: Floats, hits: Floats, trials: Floats, prior: Floats) -> Floats:
    """Return the likeliest weights of a logistic regression, by Newton's method."""
    size = terms.shape[1]
    means, deviations = prior[:, :size].astype(np.float64)
    weights = means.copy()
    _newton(terms, hits, trials, means, 1 / (deviations * deviations), np.empty((size, size + 1)), weights)
    return weights


@kernel
def _fill_terms(scores: Floats, terms: Floats) -> None:
    for row in range(len(scores)):
        own = curve_terms(scores[row])
        for term in range(CURVE):
            terms[row, term] = own[term]


@kernel
def _calibrate(scores: Floats, curve: Floats, logits: Floats, chances: Floats) -> None:
    for place in range(len(scores)):
        if place and scores[place] == scores[place - 1]:
            logits[place], chances[place] = logits[place - 1], chances[place - 1]
        else:
            logits[place] = calibrated_logit(scores[place], curve)
            chances[place] = logistic(logits[place])


@kernel
def _newton(
    terms: Floats,
    hits: Floats,
    trials: Floats,
    means: Floats,
    penalties: Floats,
    system: Floats,
    weights: Floats,
) -> None:
    """`system` takes the upper half of the Hessian, and the gradient as its last column."""
    size = len(weights)
    for _ in range(100):
        for one in range(size):
            for other in range(size):
                system[one, other] = penalties[one] * (one == other)
            system[one, size] = penalties[one] * (means[one] - weights[one])
        for row in range(len(terms)):
            logit = 0.0
            for one in range(size):
                logit += weights[one] * terms[row, one]
            chance = logistic(logit)
            for one in range(size):
                system[one, size] += (hits[row] - trials[row] * chance) * terms[row, one]
                spread = trials[row] * chance * (1.0 - chance) * terms[row, one]
                for other in range(one, size):
                    system[one, other] += spread * terms[row, other]
        for one in range(size):
            for other in range(one + 1, size):
                factor = system[one, other] / system[one, one]
                for column in range(other, size + 1):
                    system[other, column] -= factor * system[one, column]
        for one in range(size - 1, -1, -1):
            for other in range(one + 1, size):
                system[one, size] -= system[one, other] * system[other, size]
            system[one, size] /= system[one, one]
        # A step that would move some logit far is cut short, since it may overshoot.
        longest = 0.0
        for row in range(len(terms)):
            change = 0.0
            for one in range(size):
                change += system[one, size] * terms[row, one]
            longest = max(longest, abs(change))
        for one in range(size):
            weights[one] += system[one, size] / max(longest / 2.0, 1.0)
        if longest < 0.02:
            return
