"""How far each itemset stands out in the data as it is, and how the shuffles are to be put on that scale.

With a for the probability that a record holds the itemset, and z for a group's indicator or the outcome, the
*statistic* is Σ a·z less its mean over the shuffles, in standard deviations. A record that does not know the
itemset gets the mean a of those in its stratum that do, so that it adds nothing on either side.

Which records know it may depend on the group, and so may the size of a block. The shuffles hide that, so the
observed statistic goes by the variance that these very records give, less what any added skew explains.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from dpfci.findings.association import Floats, quotient
from dpfci.findings.design import SCORE_BITS, Design
from dpfci.findings.itemsets import Itemsets
from dpfci.findings.passes import Passes
from dpfci.findings.shuffles import ShufflePlan, Shuffles
from dpfci.findings.tallies import (
    CUBES,
    SQUARES,
    TOTAL,
    Tallies,
    TallyRequest,
    add_spanning,
    block_sums,
    moments,
)

_SUMS_AT_ONCE, _TALLIES_AT_ONCE = 1 << 22, 1 << 21
_NO_RUN = slice(0, 0)


class Observed(NamedTuple):
    """Each array has a row for each itemset. All but the last have a column for each side."""

    inside: Floats
    """This is the share in the group, or the mean outcome of the records that hold the itemset."""
    elsewhere: Floats
    mean: Floats
    weight: Floats
    """A shuffle's statistic is its sum less `mean`, times `weight`."""
    excess: Floats
    """This is the observed sum less `mean`. Its own weight is `scale`."""
    scale: Floats
    skew: Floats
    squares: Floats
    """This is the sum of the squares of the units' values, centred in their classes."""

    @property
    def statistic(self) -> Floats:
        # A skew of γ moves the quantile u to u + γ(u² - 1)/6 (Cornish and Fisher). This undoes that.
        plain, bend = self.excess * self.scale, np.maximum(self.skew, 0) / 6
        raised = np.maximum(plain, 0) + bend
        return np.minimum(plain, 2 * raised / (1 + np.sqrt(1 + 4 * bend * raised)))


class _Spread(NamedTuple):
    """Each array has a row for each class, and a column for each line."""

    mean: Floats
    variance: Floats
    """This, times the sum of the squares of the units' centred values, is the variance of their sum."""
    skew: Floats
    """This is the third central moment of z."""


class Differences:
    """This sends itemsets to the blocks of the data, and works out their statistics from the blocks' sums."""

    def __init__(self, shuffles: Shuffles, passes: Passes) -> None:
        design = shuffles.design
        self._design, self._passes = design, passes
        self._needs_means = design.has_blocks or passes.knowledge is not None
        self.plan = ShufflePlan(shuffles, passes.block_records, long_runs=self._needs_means)
        self._units = np.bincount(design.units.strata)[:, None]
        self._shuffled = _spread(moments(design, np.ones(len(design.levels)))[:, :1])
        is_counting = passes.is_certain and not (self._needs_means or len(design.scores))
        bits = 51 - passes.records.bit_length() - (SCORE_BITS if len(design.scores) else 0)
        self._scale = 1.0 if is_counting else 2.0**bits
        sums = max(self.plan.runs[0].stop * (design.sides - 1), len(self.plan.spanning))
        self.most = max(
            min(_SUMS_AT_ONCE // sums, _TALLIES_AT_ONCE // (design.records.count * (design.lines + 3))), 1
        )
        """So many itemsets may be taken at once."""

    def shuffled(
        self, itemsets: Itemsets, advance: Callable[[int], Any]
    ) -> Iterator[tuple[slice, Observed, Floats]]:
        """Yield each run, what was observed, and the itemsets' sums in that run. Each block is progress."""
        request, observed = self._request(itemsets, 0), None
        count = len(self.plan.runs) * len(self.plan.blocks)
        steps = iter(np.diff(np.arange(count + 1) * itemsets.size // count).tolist())
        for run in self.plan.runs:
            sums = self._summed(request, run, lambda: advance(next(steps)))
            observed = observed or self._observed(sums, request)
            yield run, observed, sums.shuffled

    def products(self, itemsets: Itemsets, leaders: int) -> tuple[Observed, Floats]:
        """Return what was observed, and the sums of the centred values times those of the first itemsets."""
        request = self._request(itemsets, leaders)
        sums = self._summed(request, _NO_RUN)
        totals = sums.by_class[..., TOTAL]
        centring = [(totals * means).sum(axis=1) for means in totals[:leaders] / self._units.T]
        return self._observed(sums, request), sums.products - np.transpose(centring)

    def _request(self, itemsets: Itemsets, leaders: int) -> TallyRequest:
        patterns: dict[tuple[int, ...], int] = {(): 0}
        codes = np.zeros(itemsets.size, np.intp)
        if (knowledge := self._passes.knowledge) is not None:
            needs = itemsets.recoded(knowledge[itemsets.items])
            own = np.split(needs.items - len(knowledge), needs.offsets[1:-1])
            codes[:] = [patterns.setdefault(tuple(columns.tolist()), len(patterns)) for columns in own]
        request = TallyRequest(itemsets, list(patterns), codes, self._scale, 0)
        if self._needs_means and len(self.plan.blocks) > 1:
            request = request._replace(means=self._summed(request, _NO_RUN).means(codes, slice(None)))
        return request._replace(leaders=leaders)

    def _summed(
        self, request: TallyRequest, run: slice, after_block: Callable[[], Any] = lambda: None
    ) -> Tallies:
        pieces = self.plan.pieces(run)
        spanning, answers = next(pieces), self._passes.beside(pieces, block_sums, request)
        sums = next(answers)
        after_block()
        for answer in answers:
            sums = Tallies(*map(np.add, sums, answer))
            after_block()
        if spanning.spanning:
            add_spanning(sums, request, spanning)
        return sums

    def _observed(self, sums: Tallies, request: TallyRequest) -> Observed:
        design, shuffled = self._design, self._shuffled
        own = _Spread(*(each[request.pattern_of] for each in _spread(np.moveaxis(sums.moments, 0, 2))))
        total, squares, cubes = (sums.by_class[..., [column]] for column in (TOTAL, SQUARES, CUBES))
        centre = total / self._units
        cubes = cubes - centre * (3 * squares - 2 * centre * total)
        # Rounding alone gives a constant some spread.
        squares = np.where(squares - centre * total > 1e-10 * squares, squares - centre * total, 0)
        mean = (total * shuffled.mean).sum(axis=1)
        weight, scale = (
            quotient(1, np.sqrt((squares * each.variance).sum(axis=1))) for each in (shuffled, own)
        )
        skew = (cubes * own.skew).sum(axis=1) * (scale * scale * scale)
        skew -= (cubes * shuffled.skew).sum(axis=1) * (weight * weight * weight)
        if design.has_blocks:  # A few blocks say too little of a variance to let it raise a statistic.
            scale, skew = np.minimum(scale, weight), np.zeros_like(skew)
        excess = sums.by_class[..., :TOTAL].sum(axis=1) - mean
        if len(design.scores):
            excess, skew, mean = (np.hstack([each, -each]) for each in (excess, skew, mean))
            weight, scale = weight.repeat(2, axis=1), scale.repeat(2, axis=1)
        counts = sums.counts[request.pattern_of, :, : TOTAL + 1]
        shares = _compared(sums.by_stratum[..., : TOTAL + 1] / self._scale, counts, design)
        return Observed(*shares, mean, weight, excess, scale, skew, squares[..., 0].sum(axis=1))


def _spread(sums: Floats) -> _Spread:
    """Return the moments of z from the sums that `moments` gives. The worst way to weigh the units counts."""
    total, by_known = (sums[factor].sum(axis=-1, keepdims=True) for factor in (0, 4))
    size = total[0]
    mean, second, third = quotient(sums[1:4, 0], size)
    of_sum = sums[2] - mean * (2 * sums[1] - mean * total)
    centring = quotient(2 * by_known - quotient(by_known[0] * total, size), size)
    variances = quotient(np.maximum(of_sum, 0), np.where(total - centring > 0.1, total - centring, 0))
    return _Spread(mean, variances.max(axis=0), third - mean * (3 * second - 2 * mean * mean))


def _compared(sums: Floats, counts: Floats, design: Design) -> tuple[Floats, Floats]:
    """Return both sides' means. They are averaged over the strata with the weights of Mantel and Haenszel."""
    both, size = sums[..., :-1], counts[..., -1:]
    total, part = sums[..., -1:], counts[..., :-1]
    if len(design.scores):
        total, part = part, total
    weights = quotient(part * (size - part), size)
    means = []
    for own, records in ((both, part), (total - both, size - part)):
        plain = quotient(own.sum(axis=1), records.sum(axis=1))
        if design.records.count > 1:
            adjusted = quotient((weights * quotient(own, records)).sum(axis=1), weights.sum(axis=1))
            plain = np.where(weights.sum(axis=1) > 0, adjusted, plain)
        means.append(plain.repeat(design.sides // design.lines, axis=1))
    return means[0], means[1]
