"""The definitions, written out plainly for small data. Nothing here comes from dpfci.

A row is a collection of items, or a dict from item to probability. `probabilities` holds one for each
row; None makes the rows certain.
"""

import itertools
import math
from collections import defaultdict

import numpy as np

TIE = 1e-12


def reaches(value, threshold):
    return value >= threshold - TIE


def exceeds(value, threshold):
    return value > threshold + TIE


def subsets(items):
    """Every itemset that the items can form, but for the empty one."""
    items = sorted(set(items))
    return [frozenset(c) for size in range(1, len(items) + 1) for c in itertools.combinations(items, size)]


def support_masses(probabilities):
    """P(support = i) for i = 0..n, by the textbook recurrence."""
    masses = np.ones(1)
    for p in probabilities:
        masses = np.append(masses * (1 - p), 0.0) + np.append(0.0, masses * p)
    return masses


def tail(probabilities, support):
    """P(at least `support` of the rows exist)."""
    return math.fsum(support_masses(probabilities)[max(support, 0) :])


def poisson_tail(mean, support):
    """P(Poisson(mean) >= support)."""
    if mean == 0:
        return float(support <= 0)
    return 1 - math.fsum(math.exp(i * math.log(mean) - mean - math.lgamma(i + 1)) for i in range(support))


def chances(rows, probabilities, itemset):
    """The probability that each row holds the itemset, for the rows in which it is above 0."""
    found = []
    for row, p in zip(rows, [1.0] * len(rows) if probabilities is None else probabilities, strict=True):
        if all(item in row for item in itemset):
            found.append(p * math.prod(row[item] for item in sorted(itemset)) if isinstance(row, dict) else p)
    return [p for p in found if p > 0]


def closed_probabilities(rows, probabilities, min_support):
    """P(frequent and closed) of every itemset for which it is above 0, from all possible worlds."""
    rows = [frozenset(row) for row in rows]
    probabilities = [1.0] * len(rows) if probabilities is None else probabilities
    outcomes = [[(e, w) for e, w in ((True, p), (False, 1 - p)) if w > 0] for p in probabilities]
    totals = defaultdict(float)
    for outcome in itertools.product(*outcomes):
        weight = math.prod(w for _, w in outcome)
        world = [row for row, (exists, _) in zip(rows, outcome, strict=True) if exists]
        # An itemset is closed when it is all that some of the rows have in common.
        closed_sets = set()
        for row in world:
            closed_sets |= {row} | {row & other for other in closed_sets}
        for itemset in closed_sets:
            if itemset and sum(itemset <= row for row in world) >= min_support:
                totals[itemset] += weight
    return dict(totals)


def closed(rows, probabilities, min_support, min_probability):
    """Kind closed: {itemset: frequent closed probability}."""
    everything = closed_probabilities(rows, probabilities, min_support)
    return {itemset: p for itemset, p in everything.items() if exceeds(p, min_probability)}


def probabilistic_support(rows, probabilities, itemset, min_probability, poisson=False):
    """The greatest i with P(support >= i) >= min_probability."""
    held = chances(rows, probabilities, itemset)
    if poisson:
        tails = [poisson_tail(math.fsum(held), i) for i in range(len(rows) + 1)]
    else:
        masses = support_masses(held)
        tails = [math.fsum(masses[i:]) for i in range(len(masses))]
    return max(
        i for i, value in enumerate(tails) if i == 0 or (value > 0 and reaches(value, min_probability))
    )


def _grow(rows, measure, keep):
    """{itemset: measure} of the itemsets to keep, given that a superset of one that is not kept is not."""
    items = {item for row in rows for item in row}
    found, level = {}, {frozenset()}
    while level:
        values = {x: measure(x) for x in {x | {item} for x in level for item in items - x}}
        level = {x for x, value in values.items() if keep(value)}
        found |= {x: values[x] for x in level}
    return found


def frequent(rows, probabilities, min_support, min_probability, poisson=False):
    """Kind frequent: {itemset: probabilistic support}."""
    return _grow(
        rows,
        lambda itemset: probabilistic_support(rows, probabilities, itemset, min_probability, poisson),
        lambda support: support >= min_support,
    )


def support_closed(rows, probabilities, min_support, min_probability, poisson=False):
    """Kind support-closed: {itemset: probabilistic support}."""
    found = frequent(rows, probabilities, min_support, min_probability, poisson)
    return {x: ps for x, ps in found.items() if all(found[y] < ps for y in found if y > x)}


def maximal(rows, probabilities, min_support, min_probability, poisson=False):
    """Kind maximal: {itemset: probabilistic support}."""
    found = frequent(rows, probabilities, min_support, min_probability, poisson)
    return {x: ps for x, ps in found.items() if not any(y > x for y in found)}


def expected_frequent(rows, probabilities, min_expected_support):
    """The expected-support model: {itemset: expected support}."""
    return _grow(
        rows,
        lambda itemset: math.fsum(chances(rows, probabilities, itemset)),
        lambda mean: mean > 0 and reaches(mean, min_expected_support),
    )


KINDS = {"closed": closed, "support-closed": support_closed, "frequent": frequent, "maximal": maximal}


# The whole model. A record is a list of versions, each a (weight, {item: probability}) pair.


def record_outcomes(record, groups):
    """{the items that the record truly has: probability}. It has at most one label of each group."""
    outcomes = defaultdict(float)
    outcomes[frozenset()] = max(1 - math.fsum(weight for weight, _ in record), 0)
    for weight, row in record:
        rivals = [[item for item in group if item in row] for group in groups]
        rivals += [[item] for item in row if not any(item in group for group in groups)]
        choices = [
            [
                (None, max(1 - math.fsum(row[item] for item in group), 0)),
                *((item, row[item]) for item in group),
            ]
            for group in rivals
        ]
        for chosen in itertools.product(*choices):
            outcomes[frozenset(item for item, _ in chosen) - {None}] += weight * math.prod(
                p for _, p in chosen
            )
    return {items: p for items, p in outcomes.items() if p > 0}


class Worlds:
    """All the possible worlds of some records, as far as an itemset can tell them apart."""

    def __init__(self, records, groups=()):
        self.outcomes = [record_outcomes(record, groups) for record in records]
        self.records = math.fsum(weight for record in records for weight, _ in record)
        self.itemsets = subsets(item for record in records for _, row in record for item in row)

    def chances(self, itemset):
        return [p for p in self.by_record(itemset) if p > 0]

    def by_record(self, itemset):
        held = [math.fsum(p for items, p in each.items() if set(itemset) <= items) for each in self.outcomes]
        return [min(p, 1.0) for p in held]

    def closed_probability(self, itemset, min_support):
        """Record by record, track what those that hold the itemset have in common, and how many they are."""
        states = {None: np.eye(min_support + 1)[0]}
        for outcomes in self.outcomes:
            after = defaultdict(float)
            for (common, masses), (items, p) in itertools.product(states.items(), outcomes.items()):
                if itemset <= items:
                    shifted = np.append(0.0, masses[:-1])
                    shifted[-1] += masses[-1]
                    after[items if common is None else common & items] += p * shifted
                else:
                    after[common] += p * masses
            states = after
        return float(states[itemset][-1]) if itemset in states else 0.0

    def closed_by_listing(self, min_support):
        """The same for every itemset, from the worlds one by one."""
        totals = defaultdict(float)
        for world in itertools.product(*(each.items() for each in self.outcomes)):
            for itemset, p in closed_probabilities([items for items, _ in world], None, min_support).items():
                totals[itemset] += p * math.prod(weight for _, weight in world)
        return dict(totals)

    def answer(self, kind, min_support, min_probability, poisson=False):
        """{itemset: its frequent closed probability for kind closed, otherwise its probabilistic support}."""
        if kind == "closed":
            values = {x: self.closed_probability(x, min_support) for x in self.itemsets}
            return {x: p for x, p in values.items() if exceeds(p, min_probability)}
        supports = {}
        for x in self.itemsets:
            held = self.chances(x)
            rows = ["x"] * len(held) + [""] * (len(self.outcomes) - len(held))
            supports[x] = probabilistic_support(
                rows, held + [1] * (len(rows) - len(held)), "x", min_probability, poisson
            )
        found = {x: support for x, support in supports.items() if support >= min_support}
        absorbs = {
            "frequent": lambda x, y: False,
            "support-closed": lambda x, y: found[y] >= found[x],
            "maximal": lambda x, y: True,
        }
        return {
            x: support
            for x, support in found.items()
            if not any(y > x and absorbs[kind](x, y) for y in found)
        }


# Findings.


def mean_support(worlds, itemset):
    """The expected support. That of the empty itemset counts the records that exist."""
    return math.fsum(worlds.chances(frozenset(itemset))) if itemset else worlds.records


def association_rules(worlds, itemsets):
    """{(antecedent, consequent): measures} for every way to split each itemset."""
    found = {}
    for itemset in filter(worlds.chances, map(frozenset, itemsets)):
        for consequent in subsets(itemset)[:-1]:
            antecedent, n = itemset - consequent, worlds.records
            both, left, right = (mean_support(worlds, x) for x in (itemset, antecedent, consequent))
            rivals = [frozenset(), *subsets(antecedent)[:-1]]
            best = max(mean_support(worlds, x | consequent) / mean_support(worlds, x) for x in rivals)
            found[antecedent, consequent] = {
                "expected_support": both,
                "confidence": both / left,
                "lift": both / left / (right / n),
                "leverage": both / n - left * right / n**2,
                "improvement": both / left - best,
            }
    return found


def rule_holds(hits, misses, min_support, min_confidence):
    return (hits >= min_support) & (hits >= (min_confidence - TIE) * (hits + misses))


def rule_probability_by_listing(worlds, antecedent, consequent, min_support, min_confidence):
    """From the possible worlds, one by one."""
    total = 0.0
    for world in itertools.product(*(each.items() for each in worlds.outcomes)):
        sides = [consequent <= items for items, _ in world if antecedent <= items]
        if rule_holds(sum(sides), len(sides) - sum(sides), min_support, min_confidence):
            total += math.prod(p for _, p in world)
    return total


def rule_probability(worlds, antecedent, consequent, min_support, min_confidence):
    """The same, from the table of P(so many records hold both sides, and so many the antecedent alone)."""
    masses = np.ones((1, 1))
    for outcomes in worlds.outcomes:
        hit, miss = (
            math.fsum(
                p for items, p in outcomes.items() if antecedent <= items and (consequent <= items) == side
            )
            for side in (True, False)
        )
        before, (rows, columns) = masses, masses.shape
        masses = np.zeros((rows + (hit > 0), columns + (miss > 0)))
        masses[:rows, :columns] = before * (1 - hit - miss)
        masses[-rows:, :columns] += before * hit
        masses[:rows, -columns:] += before * miss
    return float(masses[rule_holds(*np.indices(masses.shape), min_support, min_confidence)].sum())


def contrast_statistics(chances, groups):
    """{group: its mean less the rest's, in standard deviations over all permutations} for one itemset."""
    chances, groups, found = np.array(chances), np.array(groups), {}
    for group in sorted(set(groups.tolist())):
        inside, outside = chances[groups == group], chances[groups != group]
        deviation = math.sqrt(chances.var(ddof=1) * (1 / len(inside) + 1 / len(outside)))
        found[group] = (inside.mean() - outside.mean()) / deviation if deviation > 1e-6 else 0.0
    return found


def contrast_p_values(columns, groups, permutations):
    """(p-value, adjusted p-value) for each itemset's chances, given the permuted groups."""
    table = np.array(
        [
            [max(contrast_statistics(column, each).values()) for column in columns]
            for each in [groups, *permutations]
        ]
    )
    reached = table[0] - 1e-7
    return list(
        zip(
            (table >= reached).mean(axis=0),
            (table.max(axis=1, keepdims=True) >= reached).mean(axis=0),
            strict=True,
        )
    )
