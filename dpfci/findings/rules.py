"""Association rules from the itemsets of a result, with their measures from expected supports in the data."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from dpfci.database.arrays import offsets_of, to_arrow
from dpfci.engines.options import TIE
from dpfci.errors import InputError
from dpfci.findings.association import CrossTables, Floats, choices, rank_keys
from dpfci.findings.catalog import EMPTY, Catalog
from dpfci.findings.itemsets import MISSING, Itemsets, runs
from dpfci.findings.passes import Passes
from dpfci.findings.splits import (
    Splits,
    confidences,
    confident_splits,
    improving,
    joined,
    pick,
    weakest_p_values,
)
from dpfci.results.batches import unwrap, with_values
from dpfci.results.headroom import MemoryGuard
from dpfci.results.rules import MEASURES, RuleOptions

_ADVICE = "raise `min_confidence`, lower `max_consequent`, or mine fewer itemsets"
_CATALOG_ENTRIES = 1 << 25
"""A catalog that has grown to this many items is replaced by an empty one."""
_ITEMS_IN_BATCH = 1 << 23


class Sides(NamedTuple):
    """These are the codes of the options of the same names."""

    antecedent: tuple[int, ...]
    consequent: tuple[int, ...]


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
    sides: Sides,
    trust: ReusableColumns,
) -> list[pa.RecordBatch]:
    """Return the rules in the order of their itemsets, then by the consequent's length and items.

    With `top_k`, they come by falling leverage, and among equals by falling confidence.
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
            catalog.add_known(itemsets.take(held), stored[held])
        pieces, count = [], sum(map(len, batches))
        for splits in _splits(itemsets, stored, catalog, options, sides):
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
            if options.top_k is not None:
                both = pa.concat_batches(batches)
                keys = [rank_keys(unwrap(both[name])) for name in ("confidence", "leverage")]
                batches = [both.take(to_arrow(np.lexsort(keys)[: options.top_k]))]
    return list(filter(len, batches))


def evaluated_rules(
    batch: pa.RecordBatch, passes: Passes, options: RuleOptions, tests: int
) -> pa.RecordBatch:
    """Return some rules with their values on other data, and with p-values adjusted for so many `tests`."""
    catalog = Catalog(passes, "evaluate fewer rules")
    antecedent, consequent = (catalog.add(passes.match(batch[side])) for side in Sides._fields)
    rows = np.flatnonzero((antecedent != EMPTY) & (consequent != EMPTY))
    whole = catalog.union(antecedent[rows], consequent[rows])
    rules = Splits(rows, rows, whole, antecedent[rows], consequent[rows])
    values = {name: np.full(len(batch), float(name == "adjusted_p_value")) for name in options.columns[2:]}
    for name, own in _measures(catalog, rules).items():
        values[name][rows] = own
    rules = pick(rules, catalog.supports(whole) > 0)
    for name, own in _probabilities(rules, passes, catalog, options, None).items():
        values[name][rules.owner] = own
    if options.alpha is not None:
        values["adjusted_p_value"][rules.owner] = np.minimum(weakest_p_values(catalog, rules) * tests, 1)
    return with_values(batch, values)


def _splits(
    itemsets: Itemsets, stored: np.ndarray, catalog: Catalog, options: RuleOptions, sides: Sides
) -> Iterator[Splits]:
    """Yield the rules of some itemsets that pass every test but that of their probability."""
    if (stored[itemsets.lengths == 0] > 0).any():
        raise InputError("`data` is not what this result was mined from: it lacks some of the result's items")
    eligible, usable = itemsets, stored > 0
    if sides.antecedent or sides.consequent:
        stays = np.isin(itemsets.items, sides.antecedent)
        usable &= np.diff(offsets_of(stays)[itemsets.offsets]) == len(sides.antecedent)
        if sides.consequent:
            stays |= ~np.isin(itemsets.items, sides.consequent)
        eligible = itemsets.recoded(np.where(stays, MISSING, itemsets.items))
    rows = np.flatnonzero(usable & (eligible.lengths > 0))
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
        if options.alpha is not None:
            rules = pick(rules, _adjusted_p_values(catalog, rules) <= options.alpha)
        yield rules


def _measures(catalog: Catalog, rules: Splits) -> dict[str, Floats]:
    tables = CrossTables.of(catalog, rules.whole, rules.antecedent, rules.consequent)
    confidence = confidences(catalog, rules.whole, rules.antecedent)
    values = catalog.supports(rules.whole), confidence, tables.lift(catalog), tables.leverage(catalog)
    return dict(zip(MEASURES, values, strict=True))


def _adjusted_p_values(catalog: Catalog, rules: Splits) -> Floats:
    """Adjust for all the itemsets that the items could form, and for all the consequents of each."""
    lengths = catalog.lengths(rules.whole)
    factors = choices(catalog.items, lengths, 2) * choices(lengths, catalog.lengths(rules.consequent), 1)
    return np.minimum(weakest_p_values(catalog, rules) * factors, 1)


def _probabilities(
    rules: Splits, passes: Passes, catalog: Catalog, options: RuleOptions, frequent: Floats | None
) -> dict[str, Floats]:
    if options.min_rule_probability is None:
        return {}
    from dpfci.findings.certainty import Thresholds, rule_probabilities

    assert options.min_support is not None
    thresholds = Thresholds(options.min_support, options.min_confidence)
    probability, error = rule_probabilities(passes, catalog, rules, frequent, thresholds)
    return {"probability": probability, "error": error}


def _measured(
    rules: Splits,
    batch: pa.RecordBatch,
    passes: Passes,
    catalog: Catalog,
    options: RuleOptions,
    reuse_tails: bool,
) -> pa.RecordBatch:
    frequent = unwrap(batch["frequent_probability"])[rules.owner] if reuse_tails else None
    values = _probabilities(rules, passes, catalog, options, frequent)
    if options.min_rule_probability is not None:
        kept = values["probability"] >= options.min_rule_probability - TIE
        rules, values = pick(rules, kept), {name: own[kept] for name, own in values.items()}
    if options.alpha is not None:
        values["adjusted_p_value"] = _adjusted_p_values(catalog, rules)
    values = _measures(catalog, rules) | values
    sides = [catalog.itemsets(side).labelled(passes.labels) for side in (rules.antecedent, rules.consequent)]
    return pa.RecordBatch.from_arrays([*sides, *map(to_arrow, values.values())], options.columns)
