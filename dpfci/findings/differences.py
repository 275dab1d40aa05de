"""How far each itemset stands out in the data as it is, and how the shuffles are to be put on that scale.

With a for the probability that a record holds the itemset, and z for a group's indicator or the outcome, the
*statistic* is Σ a·z less its mean over the shuffles, in standard deviations. A record that does not know the
itemset gets the mean a of those in its stratum that do, so that it adds nothing on either side.

Which records know it may depend on the group, and so may the size of a block. The shuffles hide that, so the
observed statistic goes by the variance that these very records give, less what any added skew explains.

The probabilities are scaled to whole numbers whose sums a float holds exactly. So no order of additions, in
a matrix product on any threads or processor, can change a bit.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dpfci.compiled.elementary import nearest
from dpfci.compiled.jit import kernel
from dpfci.database.arrays import entries_of, offsets_of, places_by_code
from dpfci.database.lists import Lists
from dpfci.findings.design import LEFT_OUT, SCORE_BITS, Cells, Design
from dpfci.findings.itemsets import Itemsets
from dpfci.findings.passes import Passes

Floats = NDArray[np.float64]

_TALLIES_AT_ONCE, _VALUES_AT_ONCE = 1 << 21, 1 << 24
_TOTAL, _SQUARES, _CUBES = -3, -2, -1
"""A tally has each line's weighted sum of some values, and then these three sums of the values themselves."""


class Observed(NamedTuple):
    """Each array has a row for each itemset, and a column for each side."""

    statistic: Floats
    inside: Floats
    """This is the share in the group, or the mean outcome of the records that hold the itemset."""
    elsewhere: Floats
    mean: Floats
    weight: Floats
    """A shuffle's statistic is its sum less `mean`, times `weight`."""


class _Spread(NamedTuple):
    """Each array has a row for each class, and a column for each line."""

    mean: Floats
    variance: Floats
    """This, times the sum of the squares of the units' centred values, is the variance of their sum."""
    skew: Floats
    """This is the third central moment of z."""


class Differences:
    def __init__(self, design: Design, passes: Passes) -> None:
        self._design, self._passes, self._compared = design, passes, design.unit_of != LEFT_OUT
        self._sizes = np.bincount(design.unit_of[self._compared]).astype(np.float64)
        self._shuffled = _spread(design, np.ones(len(self._sizes)))
        self._in_order = np.array_equal(design.unit_of, np.arange(passes.records))
        self._knowing: dict[int, NDArray[np.bool_]] = {}
        is_dense = design.has_blocks or passes.knowledge is not None
        self.is_counting = passes.is_certain and not (is_dense or len(design.scores))
        """Every value is 0 or 1, so that float32 holds their sums."""
        bits = 51 - passes.records.bit_length() - (SCORE_BITS if len(design.scores) else 0)
        self._scale = 1.0 if self.is_counting else 2.0**bits
        most = _TALLIES_AT_ONCE // (design.records.count * (design.lines + 3))
        self.most = max(min(most, _VALUES_AT_ONCE // len(self._sizes) if is_dense else most), 1)
        """So many itemsets may be taken at once."""

    def of(self, itemsets: Itemsets) -> tuple[Lists, Observed]:
        """Return the units' values for each itemset, which the shuffles add up, and what was observed."""
        held, knowledge = self._passes.holdings(itemsets), self._passes.knowledge
        _scale_to_integers(held.chances, self._scale)
        if knowledge is None:
            return self._among(held, self._compared)
        needs = itemsets.recoded(knowledge[itemsets.items])
        if new := sorted(set(needs.items.tolist()) - self._knowing.keys()):
            self._knowing |= self._passes.knowing(new)
        patterns: dict[tuple[int, ...], int] = {}
        own = np.split(needs.items, needs.offsets[1:-1])
        codes = np.array([patterns.setdefault(tuple(items.tolist()), len(patterns)) for items in own])
        members, answers = places_by_code(codes, len(patterns)), []
        for pattern, chosen in zip(patterns, members, strict=True):
            known = np.logical_and.reduce([self._compared, *map(self._knowing.__getitem__, pattern)])
            answers.append(self._among(_taken(held, chosen), known))
        order, (values, observed) = np.argsort(np.concatenate(members)), zip(*answers, strict=True)
        lengths, *entries = zip(*((np.diff(own.offsets), *own[1:]) for own in values), strict=True)
        whole = Lists(offsets_of(np.concatenate(lengths)), *map(np.concatenate, entries))
        return _taken(whole, order), Observed(*(np.vstack(own)[order] for own in zip(*observed, strict=True)))

    def _among(self, held: Lists, known: NDArray[np.bool_]) -> tuple[Lists, Observed]:
        """Do `of` for itemsets that the same records know."""
        design, unknown = self._design, np.flatnonzero(self._compared & ~known)
        cells = design.records._replace(strata=np.where(known, design.records.strata, np.int32(LEFT_OUT)))
        every = Lists(offsets_of([len(known)]), np.arange(len(known), dtype=np.int32), np.ones(len(known)))
        shape = design.records.count, design.lines
        sums, counts = _tallied(held, cells, *shape), _tallied(every, cells, *shape)
        values, by_class, spread = held, sums, self._shuffled
        if len(unknown) or len(design.scores) or design.has_blocks or not self._in_order:
            lengths = np.diff(held.offsets) + len(unknown)
            values = Lists.sized(
                offsets_of(np.full_like(lengths, len(self._sizes)) if design.has_blocks else lengths)
            )
            means = np.rint(_quotient(sums[..., _TOTAL], counts[..., _TOTAL]))
            centred = np.flatnonzero(self._compared if design.has_blocks else [])
            _by_unit(held, known, unknown, centred, means, design, np.zeros(len(self._sizes)), values)
            by_class = _tallied(values, design.units, design.units.count, design.lines)
        if len(unknown) or design.has_blocks:
            spread = _spread(
                design, self._sizes - np.bincount(design.unit_of[unknown], None, len(self._sizes))
            )
        statistic, mean, weight = self._standardised(by_class, spread)
        inside, elsewhere = _compared(
            sums[..., : _TOTAL + 1] / self._scale, counts[..., : _TOTAL + 1], design
        )
        return values, Observed(statistic, inside, elsewhere, mean, weight)

    def _standardised(self, sums: Floats, own: _Spread) -> tuple[Floats, Floats, Floats]:
        shuffled, units = self._shuffled, np.bincount(self._design.units.strata)[:, None]
        total, squares, cubes = (sums[..., [column]] for column in (_TOTAL, _SQUARES, _CUBES))
        centre = total / units
        cubes = cubes - centre * (3 * squares - 2 * centre * total)
        # Rounding alone gives a constant some spread.
        squares = np.where(squares - centre * total > 1e-10 * squares, squares - centre * total, 0)
        mean = (total * shuffled.mean).sum(axis=1)
        weight, scale = (
            _quotient(1, np.sqrt((squares * each.variance).sum(axis=1))) for each in (shuffled, own)
        )
        skew = (cubes * own.skew).sum(axis=1) * (scale * scale * scale)
        skew -= (cubes * shuffled.skew).sum(axis=1) * (weight * weight * weight)
        if self._design.has_blocks:  # A few blocks say too little of a variance to let it raise a statistic.
            scale, skew = np.minimum(scale, weight), np.zeros_like(skew)
        statistic = (sums[..., :_TOTAL].sum(axis=1) - mean) * scale
        if len(self._design.scores):
            statistic, skew = np.hstack([statistic, -statistic]), np.hstack([skew, -skew])
            mean, weight = np.hstack([mean, -mean]), np.hstack([weight, weight])
        # A skew of γ moves the quantile u to u + γ(u² - 1)/6 (Cornish and Fisher). This undoes that.
        bend = np.maximum(skew, 0) / 6
        raised = np.maximum(statistic, 0) + bend
        return np.minimum(statistic, 2 * raised / (1 + np.sqrt(1 + 4 * bend * raised))), mean, weight


def _quotient(above: Any, below: Any) -> Floats:
    """Return the quotient, or 0 where the divisor is."""
    return np.where(below > 0, above, 0) / np.where(below > 0, below, 1)


def _taken(lists: Lists, chosen: NDArray[np.intp]) -> Lists:
    entries, offsets = entries_of(lists.offsets, chosen)
    return Lists(offsets, lists.numbers[entries], lists.chances[entries])


def _spread(design: Design, known: Floats) -> _Spread:
    """Return the moments of z, where each unit has so many `known` records."""
    (classes, lines, z), shape = design.units, (design.units.count, design.lines)

    def by_line(weights: Floats) -> Any:
        return np.bincount(classes * np.int64(shape[1]) + lines, weights, shape[0] * shape[1]).reshape(shape)

    def by_class(weights: Floats) -> Any:
        return np.bincount(classes, weights)[:, None]

    def variance(own: Floats) -> Floats:
        """`own` is in proportion to the variances of the units' values."""
        total = by_class(own)
        of_sum = by_line(own * z * z) - mean * (2 * by_line(own * z) - mean * total)
        centring = _quotient(
            2 * by_class(own * known) - _quotient(by_class(known * known) * total, size), size
        )
        return _quotient(np.maximum(of_sum, 0), np.where(total - centring > 0.1, total - centring, 0))

    size = by_class(known)
    mean, second, third = (_quotient(by_line(known * own), size) for own in (z, z * z, z * z * z))
    # How a block's variance grows with its size is not known, so the worst of three ways counts.
    ways = (np.minimum(known, 1), known, known * known) if design.has_blocks else (known,)
    greatest = np.maximum.reduce(list(map(variance, ways)))
    return _Spread(mean, greatest, third - mean * (3 * second - 2 * mean * mean))


def _compared(sums: Floats, counts: Floats, design: Design) -> tuple[Floats, Floats]:
    """Return both sides' means. They are averaged over the strata with the weights of Mantel and Haenszel."""
    both, size = sums[..., :-1], counts[..., -1:]
    total, part = sums[..., -1:], counts[..., :-1]
    if len(design.scores):
        total, part = part, total
    weights = _quotient(part * (size - part), size)
    means = []
    for own, records in ((both, part), (total - both, size - part)):
        plain = _quotient(own.sum(axis=1), records.sum(axis=1))
        if design.records.count > 1:
            adjusted = _quotient((weights * _quotient(own, records)).sum(axis=1), weights.sum(axis=1))
            plain = np.where(weights.sum(axis=1) > 0, adjusted, plain)
        means.append(plain.repeat(design.sides // design.lines, axis=1))
    return means[0], means[1]


def _tallied(lists: Lists, cells: Cells, strata: int, lines: int) -> Floats:
    sums = np.zeros((len(lists.offsets) - 1, strata, lines + 3))
    _tally(lists, cells, sums)
    return sums


@kernel
def _scale_to_integers(chances: Floats, scale: float) -> None:
    for entry in range(len(chances)):
        chances[entry] = nearest(chances[entry] * scale)


@kernel
def _tally(lists: Lists, cells: Cells, sums: Floats) -> None:
    for itemset in range(len(sums)):
        for entry in range(lists.offsets[itemset], lists.offsets[itemset + 1]):
            place, value = np.uint32(lists.numbers[entry]), lists.chances[entry]
            if place < len(cells.strata) and cells.strata[place] != LEFT_OUT:
                own = sums[itemset, np.uint32(cells.strata[place])]
                own[np.uint32(cells.lines[place])] += value * cells.weights[place]
                own[_TOTAL] += value
                own[_SQUARES] += value * value
                own[_CUBES] += value * value * value


@kernel
def _by_unit(
    held: Lists,
    known: NDArray[np.bool_],
    unknown: NDArray[np.intp],
    centred: NDArray[np.intp],
    means: Floats,
    design: Design,
    totals: Floats,
    values: Lists,
) -> None:
    """Add up each itemset's values by unit. A list that has room to spare ends in numbers past all units."""
    unit_of, strata = design.unit_of, design.records.strata
    for itemset in range(len(means)):
        for entry in range(held.offsets[itemset], held.offsets[itemset + 1]):
            if known[held.numbers[entry]]:
                totals[unit_of[held.numbers[entry]]] += held.chances[entry]
        for record in unknown:
            totals[unit_of[record]] += means[itemset, strata[record]]
        for record in centred:
            totals[unit_of[record]] -= means[itemset, strata[record]]
        end = values.offsets[itemset]
        for unit in range(len(totals)):
            if totals[unit] != 0.0:
                values.numbers[end], values.chances[end] = unit, totals[unit]
                totals[unit], end = 0.0, end + 1
        for entry in range(end, values.offsets[itemset + 1]):
            values.numbers[entry], values.chances[entry] = len(totals), 0.0
