"""`Rules` is a table of association rules."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

from dpfci.api.request import CHECKS
from dpfci.api.rule_request import support_count
from dpfci.api.table import PatternTable
from dpfci.engines.kinds import KINDS
from dpfci.errors import InputError
from dpfci.results.columns import schema_of
from dpfci.results.listing import Contents
from dpfci.results.provenance import RowCounts, evaluated_on
from dpfci.results.rules import RuleOptions
from dpfci.wording import counted


class Rules(PatternTable):
    """Each row is a rule. They come in the order of their itemsets, or with `top_k`, best first."""

    @property
    def min_confidence(self) -> float | None:
        """The least confidence that was asked for. CSV, JSON Lines and text do not keep it."""
        return self._facts.get("min_confidence")

    def _headline(self) -> str:
        if self.min_confidence is None or self._facts.get("evaluated"):
            return super()._headline()
        line = f"{counted(len(self), 'rule')} {RuleOptions.from_facts(self._facts).in_words}"
        remedy = 'for all rules, mine with `kind="frequent"`'
        if not (source := self.provenance):
            return (
                f"{line}; only the rules whose items make up one of the result's itemsets are here: {remedy}"
            )
        line += f" (from {source.definition}{source.narrowing and f', with {source.narrowing}'})"
        if (kind := KINDS[source.options["kind"]]).absorption:
            line += f"; rules whose items make up no {kind.name} itemset are left out: {remedy}"
        return line

    def evaluate(self, data: Any, min_support: int | float | str | None = None, **options: Any) -> Rules:
        """Give the same rules in the same order, with their values on other data, however low.

        The p-values are adjusted over these rules alone. A rule's probability is about the same thresholds,
        unless `min_support` is given; a share is one of the other data. The options are those of `read`,
        and those of `mine` that say where to run.
        """
        from dpfci.findings.passes import Passes
        from dpfci.findings.rules import evaluated_rules

        own, source = RuleOptions.from_facts(self._facts), self.provenance
        own = replace(own, alpha=1 if "adjusted_p_value" in self.columns else None)
        if min_support is not None:
            if own.min_support is None:
                raise InputError("`min_support` is only for a rule's probability, and these rules keep none")
            CHECKS["min_support"]("min_support", min_support)
        elif source and own.min_support == source.options["min_support"]:
            min_support = source.min_support_share
        with self._opened(self.evaluate, data, options) as (_, database, absence):
            if min_support is not None:
                own = replace(own, min_support=support_count(min_support, len(database)))
            passes = Passes(database)
            rows = [evaluated_rules(batch, passes, own, len(self)) for batch in self._batches()]
        schema = schema_of(own.columns, self._schema.field(0).type.value_type)
        facts = self._evaluated | {"min_support": own.min_support}
        provenance = partial(evaluated_on, database, source)
        return Rules(Contents(schema, rows.copy, RowCounts(len(self)), provenance, facts), database, absence)
