"""`Database`, and `read`."""

from __future__ import annotations

import html
import os
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from dpfci.database.plain import PlainDatabase
from dpfci.readers import loading, objects
from dpfci.readers.reading import Reading
from dpfci.wording import counted, summary

if TYPE_CHECKING:
    from dpfci.api.description import Description

_ROWS_SHOWN, _ITEMS_SHOWN = 10, 20


def read(path: str | os.PathLike[str], **options: Any) -> Database:
    """Read text, CSV, TSV, Parquet, Excel, JSON or ARFF; or a folder or glob of parts. `-` is standard input.

    The options override what is recognised: `format`; and for tables `layout`, `header`, `sheet`, and the
    columns `transaction`, `item`, `probability`, `row_probability` and `quantity`. `ignore` takes columns and
    items. `duplicates` is "error", "max" or "any".
    """
    return Database.sharing(loading.read_path(path, **options))


class Database(PlainDatabase):
    """Uncertain transactions, with the ways to make them from Python's own objects and to look at them."""

    @staticmethod
    def from_rows(rows: Iterable[Iterable[Any]], probabilities: Iterable[float] | None = None) -> Database:
        """Rows of strings or of integers. Each exists with its probability; with none given, for certain."""
        return Database.sharing(objects.from_rows(rows, probabilities))

    @staticmethod
    def from_items(
        rows: Iterable[Mapping[Any, float] | Iterable[tuple[Any, float]]], duplicates: str = "error"
    ) -> Database:
        """Rows that give each of their items a probability, as dicts or as (item, probability) pairs."""
        return Database.sharing(objects.from_items(rows, Reading.of({"duplicates": duplicates})))

    @staticmethod
    def from_frame(frame: Any, *, labels: Iterable[Any] | None = None, **options: Any) -> Database:
        """A pandas, Polars, Arrow or Dask frame, with the options of `read`; or a numpy or scipy matrix.

        A matrix's items are its column numbers, or `labels`. Its `row_probability` is an array.
        """
        return Database.sharing(loading.from_frame(frame, labels, **options))

    def describe(self, **options: Any) -> Description:
        """Size, probabilities, the commonest items, and rough counts of results at several supports."""
        from dpfci.api.description import describe

        return describe(self, **options)

    def _summary(self) -> str:
        if self.item_probabilities is not None:
            uncertainty = "item probabilities"
        else:
            uncertainty = "certain" if (self.row_probabilities == 1).all() else "row probabilities"
        return summary(counted(len(self), "transaction"), counted(len(self.labels), "item"), uncertainty)

    def __repr__(self) -> str:
        return f"<Database: {self._summary()}>"

    def _repr_html_(self) -> str:
        lines = ["<tr><th>transaction</th><th>items</th><th>probability</th></tr>"]
        for row in range(min(len(self), _ROWS_SHOWN)):
            entries = range(self.offsets[row], self.offsets[row + 1])
            shown = [
                f"{self.labels[self.items[entry]]}"
                + ("" if self.item_probabilities is None else f" ({self.item_probabilities[entry]:.4g})")
                for entry in entries[:_ITEMS_SHOWN]
            ] + ["…"] * (len(entries) > _ITEMS_SHOWN)
            name = row if self.row_ids is None else self.row_ids[row]
            cells = (str(name), ", ".join(shown), f"{self.row_probabilities[row]:.4g}")
            lines.append("<tr>" + "".join(f"<td>{html.escape(cell)}</td>" for cell in cells) + "</tr>")
        if len(self) > _ROWS_SHOWN:
            lines.append('<tr><td colspan="3">…</td></tr>')
        return (
            f'<div class="tex2jax_ignore mathjax_ignore"><p><b>Database</b>: {self._summary()}<br>'
            f"{html.escape(self.reading)}</p><table>{''.join(lines)}</table></div>"
        )
