"""The checked sample verifies a support, by prediction-powered inference (Angelopoulos et al. 2023).

With a for the model's chance that a record holds the itemset and y for the truth, the errors y - a of the
checked records are a random sample of those of all. Their mean corrects the expected support, and their
spread gives the interval. That holds however poor the model is; a good one only makes the errors small.

As in Wilson's interval, a support is judged by the variance that the errors would have if it were the true
one. So an itemset that the sample never showed still gets an interval.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from dpfci.compiled.elementary import normal_below
from dpfci.compiled.jit import inlined, kernel
from dpfci.compiled.lanes import popcount
from dpfci.compiled.pointers import pointer
from dpfci.database import arrays
from dpfci.database.lists import Lists

DRAWS, HELD_OUT_DRAWS = 16, 63
_Z = 1.959964


@dataclass(frozen=True, eq=False)
class CheckedSample:
    labels: pa.Array
    records: int
    """The whole data has so many."""
    words: NDArray[np.int64]
    """By label and checked record: the truth as the sign bit, and draws of a model that never saw it."""
    scores: NDArray[np.float32]
    """By label and checked record, these are the scores as the data gave them."""
    kept: NDArray[np.bool_]
    """These labels are certain in the data, and were not checked."""
    rival_groups: NDArray[np.int32] | None
    by_item: bool
    """The data's items had probabilities before it was corrected."""

    @classmethod
    def of(
        cls, labels: pa.Array, records: int, truth: Any, scores: Any, words: Any, *more: Any
    ) -> CheckedSample:
        """The arrays have a row for each checked record."""
        words = words & (1 << HELD_OUT_DRAWS) - 1 | truth.astype(np.int64) << HELD_OUT_DRAWS
        return cls(labels, records, np.ascontiguousarray(words.T), scores.T.astype(np.float32), *more)

    def among(self, labels: pa.Array) -> CheckedSample:
        """Return the sample in the codes of a database that has left out some of the labels."""
        if labels.equals(self.labels):
            return self
        codes = arrays.to_numpy(pc.index_in(labels, self.labels), np.intp)
        by_label = {name: own[codes] for name, own in vars(self).items() if isinstance(own, np.ndarray)}
        return replace(self, labels=labels, **by_label)

    def verified(self, offsets: Any, items: Any, expected: Any, min_support: float) -> NDArray[np.float64]:
        """Return the estimates, low ends, high ends, and chances of reaching a support, of some itemsets.

        `expected` has their expected supports in the corrected data. An empty itemset is an impossible one.
        """
        checked, values = self.words.shape[1], np.empty((4, len(expected)))
        itemsets = Lists(offsets.astype(np.int64), items.astype(np.int32), expected.astype(np.float64))
        words, joint = arrays.read_only(self.words.ravel()), np.empty(checked, np.int64)
        _verify(words, itemsets, self.records - checked, float(min_support), joint, values)
        return values


@kernel
def _verify(
    words: NDArray[np.int64],
    itemsets: Lists,
    others: int,
    min_support: float,
    joint: NDArray[np.int64],
    values: NDArray[np.float64],
) -> None:
    offsets, items, expected = itemsets
    checked, both = len(joint), pointer(joint)
    for itemset in range(len(expected)):
        for record in range(checked):
            both[record] = -1 if offsets[itemset + 1] > offsets[itemset] else 0
        for entry in range(offsets[itemset], offsets[itemset + 1]):
            own = pointer(words) + items[entry] * checked
            for record in range(checked):
                both[record] &= own[record]
        seen = first = second = third = 0
        for record in range(checked):
            truth = both[record] >> HELD_OUT_DRAWS & 1
            error = truth * (HELD_OUT_DRAWS + 1) - popcount(both[record])
            seen, first, second = seen + truth, first + error, second + error * error
            third += error * error * error
        mean = first / checked
        squares = max(second - first * mean, 0.0) / HELD_OUT_DRAWS**2
        cubes = (third - mean * (3.0 * second - 2.0 * first * mean)) / HELD_OUT_DRAWS**3
        claimed = expected[itemset] - seen
        estimate = expected[itemset] + others * mean / HELD_OUT_DRAWS
        spread = _spread(checked, others, claimed, squares, cubes)
        ends = estimate, estimate - _reach(spread[0], spread[1]), estimate + _reach(spread[0], spread[2])
        for column in range(3):
            values[column, itemset] = min(max(ends[column], seen), seen + others)
        gap = estimate - (math.ceil(min_support) - 0.5)
        variance = spread[0] + (spread[1] * gap if gap > 0.0 else -spread[2] * gap)
        values[3, itemset] = normal_below(gap / math.sqrt(max(variance, 1e-9)))
        if not seen < min_support <= seen + others:
            values[3, itemset] = seen >= min_support


@inlined
def _spread(
    checked: int, others: int, claimed: float, squares: float, cubes: float
) -> tuple[float, float, float]:
    """Return the estimate's variance, and its gain for each record by which the truth is lower or higher.

    The gains follow from the errors' skew, with one further error of each sign that the sample may have
    missed. A wrong claim is only as likely as the model `claimed` the itemset for other records.
    """
    # The mean error is off by its sampling. The others' own errors add to that, and so do their few draws.
    stands_for = (checked + others) / checked
    variance = others * (stands_for + 1 / DRAWS - 1 / HELD_OUT_DRAWS) * squares / (checked - 1)
    gain = (stands_for - 0.5) / (squares + 1.0)
    return variance, gain * (min(claimed / stands_for / (_Z * _Z), 1.0) - cubes), gain * (1.0 + cubes)


@inlined
def _reach(variance: float, gain: float) -> float:
    """Return the distance at which a support is `_Z` of its own standard deviations from the estimate."""
    shift = _Z * _Z * gain / 2.0
    return shift + math.sqrt(shift * shift + _Z * _Z * variance)
