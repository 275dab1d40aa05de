"""The probability that a rule reaches both its support and its confidence.

Each step costs more than the one before, and takes only the rules that are left:

1. Bernstein's bound from the expected supports shows that the confidence is all but sure. The probability is
   then the itemset's frequent probability.
2. The same bound with the true variance, after one pass over the data.
3. The joint distribution of hits and misses, from a second pass.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dpfci.compiled.lanes import LANES
from dpfci.compiled.threads import in_threads, shares
from dpfci.database.arrays import offsets_of
from dpfci.engines.options import TIE
from dpfci.engines.tails.decisions import TAIL_ACCURACY
from dpfci.findings.catalog import Catalog
from dpfci.findings.inversion import Windows, invert
from dpfci.findings.itemsets import Itemsets
from dpfci.findings.passes import Passes
from dpfci.findings.spectra import HIT_BLANK, HIT_MISS, HITS, MISS_BLANK, MISSES, RECORDS, Grids
from dpfci.findings.splits import Splits

_NATS, _FAR = 17.0, 4.14e-8
"""A count passes its `_tail_radius` on one side with probability at most e^-_NATS, which is below _FAR."""
_SURE_NATS, _SHORTFALL = 14.55, 4.8e-7
"""A frequent rule counts as confident if it falls short with at most this chance, e^-_SURE_NATS."""
_CUT_NATS = 18.0
"""A grid ends where the bound on φ has fallen by this many nats."""
_SERIES_ERROR = 6e-7
_LIGHT, _LIGHT_IF_JOINT = 0.08, 0.108
"""The series is first tried on probabilities up to this times the root of the damping."""
_FEW = 48
"""Up to this many records, all are heavy."""
_RULES_AT_ONCE = 1 << 13

Floats = NDArray[np.float64]


class Thresholds(NamedTuple):
    min_support: int
    min_confidence: float


def rule_probabilities(
    passes: Passes, catalog: Catalog, rules: Splits, frequent: Floats | None, thresholds: Thresholds
) -> tuple[Floats, Floats]:
    """Return the rules' probabilities and error bounds. `frequent` is P(support ≥ s), if it is known."""
    support, confidence = thresholds.min_support, max(thresholds.min_confidence - TIE, 0.0)
    rules = rules._replace(antecedent=catalog.within(rules.antecedent, rules.whole))
    hits = catalog.supports(rules.whole)
    misses = np.maximum(catalog.supports(rules.antecedent) - hits, 0)
    if passes.is_certain:
        return ((hits >= support) & (hits >= confidence * (hits + misses))).astype(float), np.zeros(len(hits))
    # NaN stands for a probability that is not known yet.
    if frequent is None:
        frequent = np.where(hits - support >= _tail_radius(hits), 1.0, np.nan)
    thresholds = Thresholds(support, confidence)
    # The mean of a term's square stands in for its variance.
    sure = _is_confident(thresholds, hits, misses, (hits, misses, 0.0), centred=False)
    probability = np.where(sure | (misses < _SHORTFALL) | (not confidence), frequent, np.nan)
    error = np.full(len(hits), TAIL_ACCURACY + _SHORTFALL)

    def compute(chosen: NDArray[np.intp]) -> None:
        sides = catalog.itemsets(rules.antecedent[chosen]), catalog.itemsets(rules.consequent[chosen])
        sums = passes.moments(*sides)
        variances = sums[:, HIT_BLANK], sums[:, MISS_BLANK], sums[:, HIT_MISS]
        sure = _is_confident(thresholds, hits[chosen], misses[chosen], variances, centred=True)
        probability[chosen] = np.where(sure, frequent[chosen], np.nan)
        left = np.flatnonzero(np.isnan(probability[chosen]))
        probability[chosen[left]], error[chosen[left]] = by_spectra(
            passes, sides[0].take(left), sides[1].take(left), sums[left], thresholds
        )

    left = np.flatnonzero(np.isnan(probability))
    left = left[np.argsort(rules.antecedent[left], kind="stable")]
    most = max(min(_RULES_AT_ONCE, passes.itemsets_at_once // 8), 1)
    in_threads(compute, [left[share] for share in shares(len(left), 64, most)])
    return probability, error


def by_spectra(
    passes: Passes, antecedents: Itemsets, consequents: Itemsets, sums: Floats, thresholds: Thresholds
) -> tuple[Floats, Floats]:
    """Return probabilities and errors by inversion. Rules left inaccurate retry with more heavy records."""
    probability, error = np.empty((2, len(sums)))
    left = np.arange(len(sums))
    for lightness in (1, 0.75, 0.5, 0.25, 0):
        if not len(left):
            break
        grids, windows, outside = _plan(sums[left], lightness)
        spectra = passes.spectra(antecedents.take(left), consequents.take(left), grids)
        inversions = invert(grids, windows, spectra, *thresholds)
        rounding = 1e-15 * windows.records + 1e-12 * np.sqrt(windows.records)
        probability[left] = inversions.probability
        error[left] = outside + inversions.left_out + inversions.series_error + rounding
        left = left[~(inversions.series_error <= _SERIES_ERROR)]
    return probability, error


def _is_confident(
    thresholds: Thresholds,
    hits: Floats,
    misses: Floats,
    parts: tuple[Floats, Floats, Floats | float],
    centred: bool,
) -> NDArray[np.bool_]:
    """Return whether each rule almost never reaches its support s and yet misses its confidence c.

    That would take c·misses - λ·hits > (1 - c - λ)·s, for any λ from 0 to 1 - c. The left side has the
    variance λ²·parts[0] + c²·parts[1] + (c + λ)²·parts[2]; or, if not `centred`, its terms' squares have
    that mean. λ would be the best for normal and independent counts.
    """
    support, c = thresholds
    margin, spare = (1 - c) * support - c * misses, hits - support
    best = spare * (c * c) * (parts[1] + parts[2]) / np.maximum(margin * (parts[0] + parts[2]), 1e-100)
    weight = np.where(margin > 0, np.clip(best, 0, 1 - c), 1 - c)
    variance = weight * weight * parts[0] + c * c * parts[1] + (c + weight) * (c + weight) * parts[2]
    return margin + weight * spare >= _tail_radius(variance, _SURE_NATS, c + weight if centred else c)


def _tail_radius(variance: Floats, nats: float = _NATS, step: Floats | float = 1.0) -> Floats:
    """Return Bernstein's radius for a sum of independent terms that pass their means by `step` at most."""
    third = step * (nats / 3)
    return third + np.sqrt(third * third + 2 * nats * variance)


def _plan(sums: Floats, lightness: float) -> tuple[Grids, Windows, Floats]:
    """Return the grids, the windows, and the chance of lying outside. Using only roots keeps bits equal."""
    records, rules = sums[:, [RECORDS]], np.arange(len(sums))[:, None]
    # Count the two outcomes that compete least, so that φ falls along both axes and on the diagonal.
    products = sums[:, [HIT_MISS, HIT_BLANK, MISS_BLANK]]
    counted = products.argmin(axis=1)
    means = np.hstack([sums[:, [HITS, MISSES]], records - sums[:, [HITS]] - sums[:, [MISSES]]])
    means = means[rules, np.array([[0, 1], [0, 2], [1, 2]])[counted]]
    damping = products[rules, np.array([[1, 2], [0, 2], [0, 1]])[counted]]
    variances = damping + products.min(axis=1, keepdims=True)
    # A count of no variance is its mean, which rounding may have moved.
    radius = np.where(variances > 0, _tail_radius(variances), 0.5)
    lowest, highest = np.maximum(np.ceil(means - radius), 0), np.minimum(np.floor(means + radius), records)
    outside = _FAR * ((variances > 0) * ((lowest > 0) * 1 + (highest < records))).sum(axis=1)
    periods = (highest - lowest).astype(np.int64) + 1 | 1
    # The bound has fallen far enough at the angle with this squared sine. The polynomial is above arcsin.
    squares = _CUT_NATS / np.maximum(2 * damping, _CUT_NATS)
    angles = np.sqrt(squares) * (1 + squares / 6 + 0.405 * squares * squares)
    tops = np.minimum((angles * periods / np.pi).astype(np.int64), periods // 2)
    joint, widths = products.min(axis=1) > 0, (tops // LANES + 1) * LANES
    light = lightness * np.where(joint, _LIGHT_IF_JOINT, _LIGHT)[:, None] * (records > _FEW)
    weights = 1 / np.maximum(light * np.sqrt(np.maximum(damping, 1)), 1e-200)
    cells = np.where(joint, (2 * tops[:, 0] + 1) * widths[:, 1], widths.sum(axis=1))
    periods, tops, weights = map(np.ascontiguousarray, (periods, tops, weights))
    return (
        Grids(counted, joint, periods, tops, weights, offsets_of(cells)),
        Windows(
            records[:, 0].astype(np.int64), lowest.astype(np.int64, order="C"), np.ascontiguousarray(damping)
        ),
        outside,
    )
