"""The itemsets that a run found."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any

from dpfci.api.request import probability
from dpfci.database.plain import PlainDatabase
from dpfci.engines.options import Options
from dpfci.errors import InputError
from dpfci.readers.loading import load_database
from dpfci.results.listing import Contents, Listing
from dpfci.results.stored import open_stored
from dpfci.wording import printable

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from dpfci.results.rules import Rules


def read_result(path: str | os.PathLike[str]) -> Result:
    """Open a file or folder that dpfci wrote. A large result stays there, and is read when asked."""
    return Result(open_stored(path))


class Result(Listing):
    """One row to an itemset, in a fixed order. A result that was streamed reads its rows when asked."""

    def __init__(self, contents: Contents, database: PlainDatabase | None = None) -> None:
        super().__init__(contents.schema, contents.rows, contents.counts.rows, contents.provenance)
        self._counts, self._database = contents.counts, database
        self.note = ""
        """Why the result is empty, where that is known."""

    def summary(self) -> str:
        rows, sampled, borderline_in, borderline_out = self._counts
        line = f"{rows:,} itemset{'s' * (rows != 1)}"
        if source := self.provenance:
            plural = "s" * (source.transactions != 1)
            line += f" in {source.transactions:,} transaction{plural} ({source.definition})"
            narrowing = [
                f"{name}={source.options[name]}"
                for name in ("top_k", "min_length", "max_length", "include", "exclude")
                if source.options[name] not in ([], getattr(Options, name))
            ]
            line += f" with {', '.join(narrowing)}" if narrowing else ""
        if sampled or borderline_out:
            line += f"; {sampled:,} sampled; borderline: {borderline_in:,} kept"
            line += f", {borderline_out:,} left out" if source else ""
        remarks = [self.note, source.reading if source else ""]
        return printable("; ".join([line, *filter(None, remarks)]))

    def rules(self, min_confidence: float = 0.8, data: Any = None) -> Rules:
        """Form the rules `X - {y} => y`, for each itemset X of the result and each of its items y.

        Confidence and lift come from expected supports in the data. A result that was read from a file
        needs that `data`: a Database, path or frame.
        """
        from dpfci.results.rules import form_rules

        if data is not None:
            database = load_database(data)
            if self.provenance and self.provenance.data_hash != database.fingerprint:
                raise InputError(
                    "`data` is not what this result was mined from: give the same data, read in the same way"
                )
        elif self._database is not None:
            database = self._database
        else:
            raise InputError(
                "rules need the transactions that this result was mined from: give them as `data`"
            )
        return form_rules(
            self._batches(), database, probability("min_confidence", min_confidence), self._provenance
        )

    def plot(self, path: str | os.PathLike[str] | None = None, top: int = 20) -> Figure:
        """Draw the leading itemsets beside their supports and probabilities, and save to `path` if given."""
        from dpfci.results.plots import MOST_ITEMSETS, plot_itemsets

        if not isinstance(top, int) or not 1 <= top <= MOST_ITEMSETS:
            raise InputError(f"`top` must be a whole number from 1 to {MOST_ITEMSETS}, not {top!r}")
        return plot_itemsets(self._leading(top), self.summary(), path)

    @property
    def _ranking(self) -> list[str]:
        return [name for name in ("probabilistic_support", "expected_support") if name in self.columns]

    @property
    def _facts(self) -> dict[str, Any]:
        return self._counts._asdict()
