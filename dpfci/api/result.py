"""A `Result` holds the itemsets that a run found."""

from __future__ import annotations

import copy
import os
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from dpfci.api.application import ItemsetListing
from dpfci.api.contrast_table import Contrast
from dpfci.api.foreground import foreground
from dpfci.api.request import READING, Items, codes, refuse_unknown
from dpfci.api.rule_request import RULE_CHECKS, rule_options, with_support
from dpfci.api.sources import WHERE, RunContext
from dpfci.database.base import AnyDatabase
from dpfci.errors import InputError
from dpfci.results.batches import VERIFIED, contrast_columns, label_type
from dpfci.results.listing import Contents
from dpfci.results.rules import Rules
from dpfci.results.stored import open_stored
from dpfci.wording import counted, printable

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def read_result(path: str | os.PathLike[str]) -> Any:
    """Open a `Result` or a `Contrast` that dpfci wrote. A large one stays there, and is read when asked."""
    contents = open_stored(path)
    return Contrast(contents) if contrast_columns(contents.schema.names) else Result(contents)


class Result(ItemsetListing):
    """Each row is an itemset, in a fixed order. A result that was streamed reads its rows when asked."""

    def __init__(self, contents: Contents, database: AnyDatabase | None = None) -> None:
        super().__init__(contents.schema, contents.rows, contents.counts.rows, contents.provenance)
        self._counts, self._database = contents.counts, database
        self.note = ""
        """This says what was left out, and why the result is empty, where that is known."""

    def summary(self) -> str:
        line = counted(len(self), "itemset")
        if source := self.provenance:
            line += f" in {counted(source.transactions, 'transaction')} ({source.definition})"
            line += source.narrowing and f" with {source.narrowing}"
        return printable("; ".join([line, *self._remarks(source.reading if source else "")]))

    def _remarks(self, reading: str) -> list[str]:
        """Return the further clauses of the summary, which anything made from this result has too."""
        _, sampled, borderline_in, borderline_out = self._counts
        sampling = ""
        if sampled or borderline_out:
            sampling = f"{sampled:,} sampled; borderline: {borderline_in:,} kept"
            sampling += f", {borderline_out:,} left out" if self.provenance else ""
        return list(filter(None, [sampling, self.note, reading]))

    def rules(
        self,
        min_confidence: float = 0.8,
        data: Any = None,
        *,
        consequent: Items | None = None,
        max_consequent: int | None = 1,
        min_lift: float | None = None,
        min_improvement: float | None = None,
        min_rule_probability: float | None = None,
        min_support: int | float | str | None = None,
        **reading: Any,
    ) -> Rules:
        """Split each itemset into an antecedent and a consequent. The measures come from expected supports.

        Args:
            min_confidence, min_lift: The least confidence and lift of a rule.
            data: For a result that was read from a file, what it was mined from: a Database, path or frame.
            consequent: An item or items. Only the rules whose consequent lies among them are formed.
            max_consequent: The most items in a consequent; None for any number.
            min_improvement: The least gain in confidence over every rule with the same consequent and a
                proper subset of the antecedent, the empty one included.
            min_rule_probability: The least P(support >= min_support and confidence >= min_confidence). When
                given, also as 0, the rules get the columns `probability` and `error`.
            min_support: The support in that probability; by default, that of the result.
            reading: The options of `read`, for `data`.
        """
        from dpfci.findings.passes import Passes
        from dpfci.findings.rules import ReusableColumns, form_rules

        refuse_unknown(self.rules, reading, (*RULE_CHECKS, *READING))
        options = rule_options(
            min_confidence=min_confidence,
            consequent=consequent,
            max_consequent=max_consequent,
            min_lift=min_lift,
            min_improvement=min_improvement,
            min_rule_probability=min_rule_probability,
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
            targets = codes(database, "consequent", options.consequent)
            with database.loaded():
                batches = form_rules(self._batches(), Passes(database), options, targets, trust)
        remarks = self._remarks(database.reading)
        return Rules(label_type(database.labels.type), batches, options, self._provenance, remarks)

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

        refuse_unknown(self.evaluate, options, WHERE + READING)
        source, itemset = self.provenance, self._schema.field(0)
        request = evaluation_request(
            source, self.columns, min_support=min_support, min_probability=min_probability
        )
        with foreground(), RunContext.taken_from(options) as context:
            database = context.open(data, self._reading(options))
            absence = self._absence(database.labels)
            contents = evaluation(self._batches(), itemset, source, database, request, context.execution)
        result = Result(contents, database)
        lost = set(self.columns).difference(result.columns, VERIFIED)
        untold = "for probabilities, give `min_support`" if lost else ""
        remarks = [untold, absence, "" if source else database.reading]
        result.note = "; ".join(filter(None, remarks))
        return result

    def plot(self, path: str | os.PathLike[str] | None = None, top: int = 20) -> Figure:
        """Draw the leading itemsets beside their supports and probabilities, and save to `path` if given."""
        from dpfci.results.plots import checked_top, plot_itemsets

        return plot_itemsets(self._leading(checked_top(top)), self.summary(), path)

    @property
    def _ranking(self) -> list[str]:
        return [name for name in ("probabilistic_support", "expected_support") if name in self.columns]

    @property
    def _facts(self) -> dict[str, Any]:
        return self._counts._asdict()
