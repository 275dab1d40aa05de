"""The options that choose association rules. A stored table of rules keeps them."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from dpfci.results.labels import show

MEASURES = ("expected_support", "confidence", "lift", "leverage")


@dataclass(frozen=True)
class RuleOptions:
    """These say which rules to form. `min_support` is a count, and only a rule's probability needs it."""

    min_confidence: float = 0.8
    consequent: tuple[str | int, ...] = ()
    max_consequent: int | None = 1
    min_lift: float | None = None
    min_improvement: float | None = None
    min_rule_probability: float | None = None
    min_support: int | None = None
    antecedent: tuple[str | int, ...] = ()
    alpha: float | None = None
    top_k: int | None = None

    @classmethod
    def from_facts(cls, facts: Mapping[str, Any]) -> RuleOptions:
        return cls(**{own.name: facts[own.name] for own in dataclasses.fields(cls) if own.name in facts})

    @property
    def facts(self) -> dict[str, Any]:
        """Return what a stored table keeps: the confidence, and the options that are not at their default."""
        chosen = {name: value for name, value in vars(self).items() if value != getattr(RuleOptions, name)}
        return {"min_confidence": self.min_confidence, **chosen, "ordered": self.top_k is not None}

    @property
    def columns(self) -> list[str]:
        odds = [] if self.min_rule_probability is None else ["probability", "error"]
        test = [] if self.alpha is None else ["adjusted_p_value"]
        return ["antecedent", "consequent", *MEASURES, *odds, *test]

    @property
    def in_words(self) -> str:
        """Return the words that follow the number of rules in a summary."""
        limits = {
            "confidence >=": self.min_confidence,
            "lift >=": self.min_lift,
            "improvement >=": self.min_improvement,
            f"probability (at support {self.min_support}) >=": self.min_rule_probability,
            "adjusted p-value <=": self.alpha,
        }
        said = [f"{name} {limit}" for name, limit in limits.items() if limit is not None]
        said += [f"{show(self.antecedent)} in the antecedent"] if self.antecedent else []
        most = self.max_consequent
        side = "one item" if most == 1 else f"up to {most:,} items" if most else "any items"
        if self.consequent:
            items = show(self.consequent)
            side = f"{side} of {items}" if len(self.consequent) > 1 else items
        best = "of highest leverage " if self.top_k else ""
        return f"{best}with {', '.join(said)} and {side} as the consequent"
