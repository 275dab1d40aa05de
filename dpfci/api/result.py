"""A `Result` holds the itemsets that a run found."""

from __future__ import annotations

import copy
from dataclasses import replace
from functools import partial
from typing import Any

from dpfci.api.foreground import foreground
from dpfci.api.request import READING, Items, codes, refuse_unknown
from dpfci.api.rule_request import RULE_CHECKS, rule_options, with_support
from dpfci.api.rule_table import Rules
from dpfci.api.sources import RunContext
from dpfci.api.table import PatternTable
from dpfci.database.base import AnyDatabase
from dpfci.errors import InputError
from dpfci.results.columns import VERIFIED, schema_of
from dpfci.results.listing import Contents
from dpfci.results.provenance import RowCounts


class Result(PatternTable):
    """Each row is an itemset, in a fixed order. A result that was streamed reads its rows when asked."""

    def rules(
        self,
        min_confidence: float = 0.8,
        data: Any = None,
        *,
        antecedent: Items | None = None,
        consequent: Items | None = None,
        max_consequent: int | None = 1,
        min_lift: float | None = None,
        min_improvement: float | None = None,
        min_rule_probability: float | None = None,
        min_support: int | float | str | None = None,
        alpha: float | None = None,
        top_k: int | None = None,
        **reading: Any,
    ) -> Rules:
        """Split each itemset into an antecedent and a consequent. The measures come from expected supports.

        Args:
            min_confidence, min_lift: The least confidence and lift of a rule.
            data: For a result that was read from a file, what it was mined from: a Database, path or frame.
            antecedent: An item or items. Only the rules whose antecedent holds them all are formed.
            consequent: An item or items. Only the rules whose consequent lies among them are formed.
            max_consequent: The most items in a consequent; None for any number.
            min_improvement: The least gain in confidence over every rule with the same consequent and a
                proper subset of the antecedent, the empty one included.
            min_rule_probability: The least P(support >= min_support and confidence >= min_confidence). When
                given, also as 0, the rules get the columns `probability` and `error`.
            min_support: The support in that probability; by default, that of the result.
            alpha: Keeps the rules in which every item of the antecedent raises the confidence beyond chance,
                and adds the column `adjusted_p_value`.
            top_k: Keeps the k rules of highest leverage, best first.
            reading: The options of `read`, for `data`.
        """
        from dpfci.findings.passes import Passes
        from dpfci.findings.rules import ReusableColumns, Sides, form_rules

        refuse_unknown(self.rules, reading, (*RULE_CHECKS, *READING))
        options = rule_options(
            min_confidence=min_confidence,
            antecedent=antecedent,
            consequent=consequent,
            max_consequent=max_consequent,
            min_lift=min_lift,
            min_improvement=min_improvement,
            min_rule_probability=min_rule_probability,
            alpha=alpha,
            top_k=top_k,
        )
        with foreground():
            database = self._own_data(data, reading)
            tails_hold = False
            if options.min_rule_probability is not None or min_support is not None:
                options = with_support(options, min_support, self.provenance, len(database))
                mined = self.provenance.options if self.provenance else {}
                tails_hold = (
                    "frequent_probability" in self.columns
                    and mined.get("min_support") == options.min_support
                    and mined.get("method") != "poisson"
                )
            trust = ReusableColumns(supports=data is None, tails=tails_hold)
            sides = Sides(*(codes(database, name, getattr(options, name)) for name in Sides._fields))
            with database.loaded():
                batches = form_rules(self._batches(), Passes(database), options, sides, trust)
        schema, counts = schema_of(options.columns, database.labels.type), RowCounts(sum(map(len, batches)))
        remarks = [*self._remarks(), "" if self.provenance else database.reading]
        contents = Contents(schema, batches.copy, counts, self._provenance, options.facts)
        return Rules(contents, database, "; ".join(filter(None, remarks)))

    def _detached(self) -> Result:
        """Return the same rows in memory and without the data, which a saved model must not carry along."""
        rows = list(self._batches())
        return Result(Contents(self._schema, rows.copy, self._counts, partial(copy.copy, self.provenance)))

    def _own_data(self, data: Any, reading: dict[str, Any]) -> AnyDatabase:
        if data is None:
            if self._database is None:
                raise InputError(
                    "rules need the transactions that this result was mined from: give them as `data`"
                )
            if reading:
                raise InputError(f"`{min(reading)}` says how to read `data`: give that too, or leave it out")
            return self._database
        with RunContext() as context:
            options = self._reading(reading)
            total = options.total or (options.stored.total if options.stored else None)
            database = context.open(
                data, replace(options, total=None if isinstance(data, AnyDatabase) else total)
            )
            if self.provenance and not database.has_hash(self.provenance.data_hash):
                raise InputError(
                    "`data` is not what this result was mined from: give the same data, read in the same way"
                )
        return database

    def evaluate(
        self,
        data: Any,
        min_support: int | float | str | None = None,
        min_probability: float | None = None,
        **options: Any,
    ) -> Result:
        """Give the same itemsets in the same order, with their values on other data, however low.

        The thresholds are the result's own, unless they are given; a share is one of the other data.
        The data is read as the mined data was. The options are those of `read`, and those of `mine`
        that say where to run. An item that the data lacks has probability 0.
        """
        from dpfci.api.evaluation import evaluation, evaluation_request

        source, itemset = self.provenance, self._schema.field(0)
        request = evaluation_request(
            source, self.columns, min_support=min_support, min_probability=min_probability
        )
        with self._opened(self.evaluate, data, options) as (context, database, absence):
            contents = evaluation(self._batches(), itemset, source, database, request, context.execution)
        lost = set(self.columns).difference(contents.schema.names, VERIFIED)
        untold = "for probabilities, give `min_support`" if lost else ""
        remarks = [untold, absence, "" if source else database.reading]
        return Result(contents._replace(facts=self._evaluated), database, "; ".join(filter(None, remarks)))
