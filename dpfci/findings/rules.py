"""Association rules from the itemsets of a result, with their measures from expected supports in the data."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from dpfci.database.arrays import to_arrow
from dpfci.engines.options import TIE
from dpfci.errors import InputError
from dpfci.findings.catalog import EMPTY, Catalog
from dpfci.findings.itemsets import MISSING, Itemsets, runs
from dpfci.findings.passes import Passes
from dpfci.findings.splits import Splits, confidences, confident_splits, improving, joined, pick
from dpfci.results.batches import unwrap
from dpfci.results.headroom import MemoryGuard
from dpfci.results.rules import RuleOptions

_ADVICE = "raise `min_confidence`, lower `max_consequent`, or mine fewer itemsets"
_CATALOG_ENTRIES = 1 << 25
"""A catalog that has grown to this many items is replaced by an empty one."""
_ITEMS_IN_BATCH = 1 << 23


class ReusableColumns(NamedTuple):
    """This says which of the itemsets' own columns can be reused."""

    supports: bool
    """This is true if the supports were counted in this same data."""
    tails: bool
    """This is true if the frequent probabilities are exact, and are those at the rules' `min_support`."""


def form_rules(
    table: Iterable[pa.RecordBatch],
    passes: Passes,
    options: RuleOptions,
    targets: tuple[int, ...],
    trust: ReusableColumns,
) -> list[pa.RecordBatch]:
    """Return the rules in the order of their itemsets, then by the consequent's length and items.

    `targets` are the codes of `options.consequent`.
    """
    batches: list[pa.RecordBatch] = []
    catalog, growth = Catalog(passes, _ADVICE), MemoryGuard(_ADVICE)
    for batch in table:
        if catalog.entries > _CATALOG_ENTRIES:
            catalog = Catalog(passes, _ADVICE)
        itemsets, stored = passes.match(batch["itemset"]), unwrap(batch["expected_support"])
        # Sums of probabilities are all taken anew, so that rounding cannot cost a rule its confidence of 1.
        if trust.supports and passes.is_certain:
            held = np.flatnonzero(itemsets.lengths)
            catalog.add_known(itemsets.take(held), stored[held], passes.mass)
        pieces, count = [], sum(map(len, batches))
        for splits in _splits(itemsets, stored, catalog, options, targets):
            pieces.append(splits)
            count += len(splits.owner)
            growth.add(60 * len(splits.owner), f"the rules have grown to {count:,}")
        if not pieces:
            continue
        rules = joined(pieces)
        if options.max_consequent != 1:
            rules = pick(rules, np.lexsort([catalog.lengths(rules.consequent), rules.owner]))
        for run in runs(catalog.lengths(rules.whole), _ITEMS_IN_BATCH):
            batches.append(_measured(pick(rules, run), batch, passes, catalog, options, trust.tails))
            growth.add(batches[-1].nbytes, f"the rules have grown to {count:,}")
    return list(filter(len, batches))


def _splits(
    itemsets: Itemsets, stored: np.ndarray, catalog: Catalog, options: RuleOptions, targets: tuple[int, ...]
) -> Iterator[Splits]:
    """Yield the rules of some itemsets that pass every test but that of their probability."""
    if (stored[itemsets.lengths == 0] > 0).any():
        raise InputError("`data` is not what this result was mined from: it lacks some of the result's items")
    eligible = itemsets
    if targets:
        eligible = itemsets.recoded(np.where(np.isin(itemsets.items, targets), itemsets.items, MISSING))
    rows = np.flatnonzero((stored > 0) & (eligible.lengths > 0))
    whole = catalog.add(itemsets.take(rows))
    supports = catalog.supports(whole)
    if not np.allclose(supports, stored[rows], rtol=1e-6, atol=1e-6):
        raise InputError("`data` is not what this result was mined from: its expected supports differ")
    start = pick(Splits(rows, eligible.offsets[rows], whole, whole, np.full_like(whole, EMPTY)), supports > 0)
    steps = options.max_consequent or len(itemsets.items)
    for rules in confident_splits(catalog, start, eligible, options.min_confidence, steps):
        if options.min_lift is not None:
            rules = pick(rules, _measures(catalog, rules)["lift"] >= options.min_lift * (1 - TIE))
        if options.min_improvement is not None:
            rules = pick(rules, improving(catalog, rules, options.min_improvement))
        yield rules


def _measures(catalog: Catalog, rules: Splits) -> dict[str, np.ndarray]:
    parts = rules.antecedent, rules.consequent, np.full_like(rules.whole, EMPTY)
    within = [catalog.within(part, rules.whole) for part in parts]
    both, antecedent, consequent, records = map(catalog.supports, (rules.whole, *within))
    confidence = confidences(catalog, rules.whole, rules.antecedent)
    return {
        "expected_support": both,
        "confidence": confidence,
        "lift": confidence * records / consequent,
        "leverage": (both - antecedent * (consequent / records)) / records,
    }


def _measured(
    rules: Splits,
    batch: pa.RecordBatch,
    passes: Passes,
    catalog: Catalog,
    options: RuleOptions,
    reuse_tails: bool,
) -> pa.RecordBatch:
    probabilities = {}
    if options.min_rule_probability is not None:
        from dpfci.findings.certainty import Thresholds, rule_probabilities

        assert options.min_support is not None
        frequent = unwrap(batch["frequent_probability"])[rules.owner] if reuse_tails else None
        thresholds = Thresholds(options.min_support, options.min_confidence)
        probability, error = rule_probabilities(passes, catalog, rules, frequent, thresholds)
        kept = probability >= options.min_rule_probability - TIE
        rules, probabilities = pick(rules, kept), {"probability": probability[kept], "error": error[kept]}
    values = _measures(catalog, rules) | probabilities
    sides = [catalog.itemsets(side).labelled(passes.labels) for side in (rules.antecedent, rules.consequent)]
    return pa.RecordBatch.from_arrays(
        [*sides, *map(to_arrow, values.values())], ["antecedent", "consequent", *values]
    )
