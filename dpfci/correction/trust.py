"""The checked records show how far the scores can be trusted: their calibration, and dependent pairs."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dpfci.correction.sample import HELD_OUT_DRAWS, CheckedSample

_EDGES = np.array([0.02, 0.1, 0.3, 0.5, 0.7, 0.9, 0.98])
_PAIRS, _MOST_PAIRED = 10, 2000


class Calibration(NamedTuple):
    label: Any
    expected: float
    """This is the sum of the checked records' scores."""
    seen: int
    error: float
    """This is the mean distance between a score and the true share among similar scores."""
    deviations: float
    """That distance is so many standard deviations beyond what chance gives."""
    width: float
    """The label's interval is so wide, where that from the checked records alone is 1."""
    curve: NDArray[np.float64]
    """Each range of scores that occurs has a column here: its mean score, its true share, and its records."""


class Dependence(NamedTuple):
    labels: tuple[Any, Any]
    expected: float
    """So many checked records would hold both, if the labels were independent given the scores."""
    seen: int
    deviations: float


def calibrations(sample: CheckedSample) -> list[Calibration]:
    """The labels whose scores are furthest off, beyond chance, come first."""
    found, (truth, chances) = [], _outcomes(sample)
    for code in np.flatnonzero(~sample.kept):
        held, scores = truth[code], sample.scores[code].astype(np.float64)
        bins = np.searchsorted(_EDGES, scores)
        sizes, sums, hits = (np.bincount(bins, own)[np.bincount(bins) > 0] for own in (None, scores, held))
        # Half a record is added to each variance, since a score of 0 would make one slip infinitely far off.
        squares = ((hits - sums) ** 2 / (sums * (1 - sums / sizes) + 0.5)).sum()
        ninth = 2 / (9 * len(sizes))  # Wilson and Hilferty turn such a sum of squares into a normal value.
        found.append(
            Calibration(
                sample.labels[code].as_py(),
                float(scores.sum()),
                int(held.sum()),
                float(abs(hits - sums).sum() / len(scores)),
                float((np.cbrt(squares / len(sizes)) - 1 + ninth) / np.sqrt(ninth)),
                float((held - chances[code]).std() / held.std()) if held.std() else 1.0,
                np.array([sums / sizes, hits / sizes, sizes]),
            )
        )
    return sorted(found, key=lambda own: -own.deviations)


def dependences(sample: CheckedSample) -> list[Dependence]:
    """Return the pairs whose errors go together most, but for rival labels."""
    truth, chances = _outcomes(sample)
    codes = np.flatnonzero(~sample.kept)
    codes = codes[np.argsort(-truth[codes].sum(axis=1), kind="stable")[:_MOST_PAIRED]]
    truth, chances = truth[codes], chances[codes]
    errors = truth - chances
    excess, squares = errors @ errors.T, errors * errors
    # Rare pairs have few records to show their own variance, so that of independent errors is a floor.
    floor = np.outer(squares.sum(axis=1), squares.sum(axis=1)) / truth.shape[1]
    deviations = np.triu(excess / np.sqrt(np.maximum(squares @ squares.T, floor) + 0.5), 1)
    if sample.rival_groups is not None:
        groups = sample.rival_groups[codes]
        deviations[(groups == groups[:, None]) & (groups >= 0)] = 0
    strongest = np.argsort(-abs(deviations), axis=None, kind="stable")[:_PAIRS]
    found = []
    for one, other in zip(*np.unravel_index(strongest, deviations.shape), strict=True):
        if deviations[one, other]:
            first, second = (sample.labels[code].as_py() for code in sorted(codes[[one, other]]))
            seen = int(truth[one] @ truth[other])
            expected = max(float(seen - excess[one, other]), 0.0)
            found.append(Dependence((first, second), expected, seen, float(deviations[one, other])))
    return found


def _outcomes(sample: CheckedSample) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Return the truth, and its chance by a model that never saw it, by label and record."""
    truth = (sample.words < 0).astype(np.float64)
    return truth, (np.bitwise_count(sample.words.view(np.uint64)) - truth) / HELD_OUT_DRAWS
