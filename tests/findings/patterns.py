"""Significant itemsets and rules by their definitions, for small data. Nothing here comes from dpfci."""

import functools
import math

import numpy as np
from scipy.stats import hypergeom

from tests.oracle import subsets


class Data:
    """Each row has a weight and each item's probability, which is NaN where its column is unknown."""

    def __init__(self, columns, weights=None, rivals=()):
        self.columns, self.rivals = {name: np.asarray(own, float) for name, own in columns.items()}, rivals
        self.weights = np.ones(len(next(iter(columns.values())))) if weights is None else np.asarray(weights)
        self.items = [name for name, own in self.columns.items() if np.nansum(own * self.weights) > 0]
        self.support = functools.cache(self._support)

    def _support(self, itemset, known):
        """The expected support among the rows that know some items."""
        if any(len(itemset.intersection(group)) > 1 for group in self.rivals):
            return 0.0
        chances = self.weights.copy()
        for item in known:
            chances *= np.nan_to_num(self.columns[item]) if item in itemset else ~np.isnan(self.columns[item])
        return math.fsum(chances)

    def table(self, left, right, given=frozenset()):
        whole = left | right | given
        return [self.support(own | given, whole) for own in (whole, left, right, frozenset())]

    def covariance(self, left, right):
        both, one, other, total = self.table(left, right)
        return both / total - one * other / total**2 if total else 0.0

    def p_value(self, left, right, given=frozenset()):
        both, one, other, total = self.table(left, right, given)
        a, d = (max(math.floor(own + 1e-6), 0) for own in (both, total - one - other + both))
        b, c = (math.ceil(own - 1e-6) for own in (one - both, other - both))
        return _tail(a, b, c, d) if a * d > b * c else 1.0

    def factor(self, length):
        return 2 ** (length - 1) * math.comb(len(self.items), length)

    def rated(self, itemset):
        """Return an itemset's columns, and its weakest split."""
        splits = [(part, itemset - part) for part in subsets(itemset)[:-1] if min(itemset) in part]
        weakest = min(splits, key=lambda split: self.covariance(*split))
        both, one, other, total = self.table(*weakest)
        return {
            "expected_support": both,
            "lift": both * total / (one * other) if both else 0.0,
            "leverage": self.covariance(*weakest),
            "p_value": max(self.p_value(*split) for split in splits),
            "split": weakest,
        }

    def candidates(self, alpha):
        found = {}
        for itemset in subsets(self.items):
            if len(itemset) > 1 and self.support(itemset, itemset) >= 1:
                own = self.rated(itemset)
                own["adjusted_p_value"] = min(own["p_value"] * self.factor(len(itemset)), 1)
                if own["leverage"] > 1e-12 and own["adjusted_p_value"] <= alpha:
                    found[itemset] = own
        return dict(sorted(found.items(), key=lambda pair: -pair[1]["leverage"]))

    def findings(self, alpha):
        """Drop each candidate whose two parts, regressed on the findings, lose half their covariance."""
        waiting, found = self.candidates(alpha), []
        while waiting:
            found.append(next(iter(waiting)))
            del waiting[found[-1]]
            gram = np.array([[self.covariance(one, other) for one in found] for other in found])
            for itemset, own in list(waiting.items()):
                left, right = ([self.covariance(part, other) for other in found] for part in own["split"])
                if left @ np.linalg.solve(gram, right) >= own["leverage"] / 2:
                    del waiting[itemset]
        return found

    def rule_p_value(self, antecedent, consequent):
        return max(self.p_value(frozenset([item]), consequent, antecedent - {item}) for item in antecedent)

    def rule_factor(self, antecedent, consequent):
        length = len(antecedent | consequent)
        return self.factor(length) * math.comb(length, len(consequent)) * 2 ** len(consequent)


@functools.cache
def _tail(a, b, c, d):
    return hypergeom.sf(a - 1, a + b + c + d, a + b, a + c)
