"""A table of association rules, and the options that chose them."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from dpfci.engines.kinds import KINDS
from dpfci.results.labels import show
from dpfci.results.listing import Listing
from dpfci.results.provenance import Provenance
from dpfci.wording import counted, printable


@dataclass(frozen=True)
class RuleOptions:
    """Which rules to form. `min_support` is a count, and only a rule's probability needs it."""

    min_confidence: float = 0.8
    consequent: tuple[str | int, ...] = ()
    max_consequent: int | None = 1
    min_lift: float | None = None
    min_improvement: float | None = None
    min_rule_probability: float | None = None
    min_support: int | None = None

    @property
    def measures(self) -> list[str]:
        odds = [] if self.min_rule_probability is None else ["probability", "error"]
        return ["expected_support", "confidence", "lift", "leverage", *odds]


class Rules(Listing):
    """A table with one row for each rule, in the order of the itemsets and then of the consequents."""

    def __init__(
        self,
        labels: pa.DataType,
        batches: list[pa.RecordBatch],
        options: RuleOptions,
        provenance: Callable[[], Provenance | None],
        remarks: list[str],
    ) -> None:
        sides = [(name, pa.list_(labels)) for name in ("antecedent", "consequent")]
        schema = pa.schema([*sides, *((name, pa.float64()) for name in options.measures)])
        super().__init__(schema, batches.copy, sum(map(len, batches)), provenance)
        self._options, self._remarks = options, remarks
        self.min_confidence = options.min_confidence

    def summary(self) -> str:
        options, source = self._options, self.provenance
        floors = {
            "confidence": options.min_confidence,
            "lift": options.min_lift,
            "improvement": options.min_improvement,
            f"probability (at support {options.min_support})": options.min_rule_probability,
        }
        line = f"{counted(len(self), 'rule')} with "
        line += ", ".join(f"{name} >= {floor}" for name, floor in floors.items() if floor is not None)
        most = options.max_consequent
        side = "one item" if most == 1 else f"up to {most:,} items" if most else "any items"
        if options.consequent:
            items = show(options.consequent)
            side = f"{side} of {items}" if len(options.consequent) > 1 else items
        line += f" and {side} as the consequent"
        if source:
            narrowing = f", with {source.narrowing}" if source.narrowing else ""
            line += f" (from {source.definition}{narrowing})"
        return printable("; ".join(filter(None, [line, self._omission, *self._remarks])))

    @property
    def _omission(self) -> str:
        remedy = 'for all rules, mine with `kind="frequent"`'
        if not self.provenance:
            return f"only the rules whose items make up one of the result's itemsets are here: {remedy}"
        kind = KINDS[self.provenance.options["kind"]]
        omission = f"rules whose items make up no {kind.name} itemset are left out: {remedy}"
        return omission if kind.absorption else ""

    @property
    def _ranking(self) -> list[str]:
        return ["lift", "expected_support"]

    @property
    def _facts(self) -> dict[str, Any]:
        given = dataclasses.asdict(self._options).items()
        chosen = {name: value for name, value in given if value != getattr(RuleOptions, name)}
        return {"rows": len(self), "min_confidence": self.min_confidence, **chosen}
