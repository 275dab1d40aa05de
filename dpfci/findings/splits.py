"""The ways to split itemsets into an antecedent and a consequent, as numbers of a catalog."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from dpfci.engines.options import TIE
from dpfci.findings.association import CrossTables, quotient
from dpfci.findings.catalog import EMPTY, Catalog, Numbers
from dpfci.findings.itemsets import Itemsets, runs

_ITEMS_AT_ONCE = 1 << 23
"""An itemset of length k has k(k - 1) items in its antecedents, so long itemsets go fewer at a time."""

Columns = TypeVar("Columns", bound=tuple[NDArray[Any], ...])


class Splits(NamedTuple):
    owner: NDArray[np.int64]
    """This is the row of the rule's itemset."""
    next: NDArray[np.int64]
    """This is the first of the eligible items that may still join the consequent."""
    whole: Numbers
    antecedent: Numbers
    consequent: Numbers


class _Subsets(NamedTuple):
    """These are antecedents with some items dropped. `whole` and `core` also hold the consequent."""

    rule: NDArray[np.int64]
    antecedent: Numbers
    whole: Numbers
    core: Numbers
    """All further subsets hold these items: the consequent, and those that were considered and kept."""


def pick(columns: Columns, rows: NDArray[np.intp] | NDArray[np.bool_] | slice) -> Columns:
    if isinstance(rows, np.ndarray) and rows.dtype == bool:
        rows = np.flatnonzero(rows)
    return type(columns)(*(column[rows] for column in columns))


def joined(pieces: list[Columns]) -> Columns:
    return type(pieces[0])(*map(np.concatenate, zip(*pieces, strict=True)))


def confidences(catalog: Catalog, whole: Numbers, antecedent: Numbers) -> NDArray[np.float64]:
    return np.minimum(quotient(*map(catalog.supports, (whole, catalog.within(antecedent, whole)))), 1.0)


def confident_splits(
    catalog: Catalog, splits: Splits, eligible: Itemsets, min_confidence: float, steps: int
) -> Iterator[Splits]:
    """Move up to `steps` of its itemset's eligible items from each antecedent to the consequent.

    Confidence only falls on the way, so only the rules that reach it go on (Agrawal and Srikant 1994).
    """
    lengths = catalog.lengths(splits.antecedent)
    choices = (eligible.offsets[splits.owner + 1] - splits.next) * (lengths > 1)
    for run in runs(choices * lengths, _ITEMS_AT_ONCE):
        counts = choices[run]
        found = pick(splits, np.arange(run.start, run.stop).repeat(counts))
        entries = found.next + np.arange(len(found.next)) - (np.cumsum(counts) - counts).repeat(counts)
        found = found._replace(
            next=entries + 1, antecedent=catalog.toggled(found.antecedent, eligible.items[entries])
        )
        found = pick(found, confidences(catalog, found.whole, found.antecedent) >= min_confidence - TIE)
        found = found._replace(consequent=catalog.toggled(found.consequent, eligible.items[found.next - 1]))
        yield found
        if steps > 1 and len(found.owner):
            yield from confident_splits(catalog, found, eligible, min_confidence, steps - 1)


def weakest_p_values(catalog: Catalog, rules: Splits) -> NDArray[np.float64]:
    """Test whether each item of an antecedent raises the confidence, among the records that hold the others.

    Return each rule's greatest p-value.
    """
    lengths, p_values = catalog.lengths(rules.antecedent), np.zeros(len(rules.whole))
    for place in range(lengths.max(initial=0)):
        rows = np.flatnonzero((lengths > place) & (p_values < 1))
        whole, antecedent = rules.whole[rows], rules.antecedent[rows]
        item = catalog.item(antecedent, place)
        parts = antecedent, catalog.toggled(whole, item), catalog.toggled(antecedent, item)
        tables = CrossTables(whole, *(catalog.within(part, whole) for part in parts))
        p_values[rows] = np.maximum(p_values[rows], tables.p_value(catalog))
    return p_values


def improving(catalog: Catalog, rules: Splits, min_improvement: float) -> NDArray[np.bool_]:
    """Return whether each rule beats, by `min_improvement`, all rules with a subset of its antecedent."""
    ceilings = confidences(catalog, rules.whole, rules.antecedent) - min_improvement + TIE
    alive = confidences(catalog, rules.consequent, np.full_like(rules.consequent, EMPTY)) <= ceilings
    lengths = catalog.lengths(rules.antecedent)
    start = _Subsets(np.arange(len(alive)), rules.antecedent, rules.whole, rules.consequent)
    start = pick(start, alive & (lengths > 1) & (ceilings < 1))

    def drop(subsets: _Subsets, items: NDArray[np.int32]) -> _Subsets:
        """Drop an item from each subset, and reject the rules that do not improve on the smaller one."""
        fewer = subsets._replace(
            antecedent=catalog.toggled(subsets.antecedent, items), whole=catalog.toggled(subsets.whole, items)
        )
        alive[fewer.rule[confidences(catalog, fewer.whole, fewer.antecedent) > ceilings[fewer.rule]]] = False
        return fewer

    # Most rules fall to a subset that lacks just one item.
    for place in range(lengths[start.rule].max(initial=0)):
        subsets = pick(start, alive[start.rule] & (lengths[start.rule] > place))
        drop(subsets, catalog.item(subsets.antecedent, place))

    stack = [(0, pick(start, lengths[start.rule] > 2))]
    while stack:
        place, subsets = stack.pop()
        subsets = pick(subsets, alive[subsets.rule] & (lengths[subsets.rule] > place))
        # Dropping items adds hits, up to the core's, and takes no misses away (Bayardo et al. 1999).
        hits = catalog.supports(subsets.core)
        tried = catalog.supports(catalog.within(subsets.antecedent, subsets.whole))
        misses = np.maximum(tried - catalog.supports(subsets.whole), 0)
        subsets = pick(subsets, hits > ceilings[subsets.rule] * (hits + misses))
        for run in runs(lengths[subsets.rule], _ITEMS_AT_ONCE):
            some = pick(subsets, run)
            items = catalog.item(rules.antecedent[some.rule], place)
            keeping = some._replace(core=catalog.toggled(some.core, items))
            stack.append((place + 1, joined([keeping, drop(some, items)])))
    return alive
