"""`Database` and `read` are the users' ways to their data."""

from __future__ import annotations

import html
import os
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from dpfci.database import arrays
from dpfci.database.plain import PlainDatabase
from dpfci.errors import InputError
from dpfci.readers.loading import load
from dpfci.readers.options import ReadOptions, per_row
from dpfci.readers.sources.source import kind_of
from dpfci.wording import counted, note, summary

if TYPE_CHECKING:
    from dpfci.api.description import Description

_ROWS_SHOWN, _ITEMS_SHOWN = 10, 20


def read(path: str | os.PathLike[str], **options: Any) -> Database:
    """Read text, CSV, TSV, Parquet, Excel, JSON or ARFF; or a folder or glob of parts. `-` is standard input.

    The options override what is recognised: `format`; and for tables `layout`, `header`, `sheet`, and the
    columns `transaction`, `item`, `probability`, `row_probability` and `quantity`. `ignore` takes columns and
    items. `duplicates` is "error", "max" or "any".

    Rows with the same id in the column `alternatives` are rival versions of one record. `exclusive` has
    groups of rival labels. `bins` cuts measured columns, and `errors` gives their standard deviations.

    `encoding` names the text's encoding, and `missing` further spellings of an unknown cell. In a long table,
    `per_file` or `window` makes the transactions, `context` gives them items, and `total` counts them all.

    `links` names the two ids of rows that are scored pairs. `truth` has the true items of a random sample of
    the records, which correct the rest.
    """
    if kind_of(path) != "files":
        raise InputError(
            f"read takes a path, not a {type(path).__name__}: for a frame, use Database.from_frame"
        )
    return Database.sharing(load(path, ReadOptions.of(options)).database)


def _beside(probabilities: Any, alternatives: Any, exclusive: Any, duplicates: str = "error") -> ReadOptions:
    """Lists have no columns, so no value is taken for the name of one."""
    beside = {"row_probability": per_row(probabilities), "alternatives": per_row(alternatives)}
    return ReadOptions.of(beside | {"exclusive": exclusive, "duplicates": duplicates})


class Database(PlainDatabase):
    """These are uncertain transactions. They can be made from Python's own objects, and described."""

    @staticmethod
    def from_rows(
        rows: Iterable[Iterable[Any]],
        probabilities: Iterable[float] | None = None,
        *,
        alternatives: Iterable[Any] | bool | None = None,
        exclusive: Iterable[Iterable[Any]] | bool | None = None,
    ) -> Database:
        """Take rows of strings or of integers. Each exists with its probability, or with none for certain.

        Of the rows with the same id in `alternatives`, at most one is true. No row may hold two labels of a
        group in `exclusive`.
        """
        return Database.sharing(load(rows, _beside(probabilities, alternatives, exclusive), "rows").database)

    @staticmethod
    def from_items(
        rows: Iterable[Mapping[Any, float] | Iterable[tuple[Any, float]]],
        duplicates: str = "error",
        *,
        probabilities: Iterable[float] | None = None,
        alternatives: Iterable[Any] | bool | None = None,
        exclusive: Iterable[Iterable[Any]] | bool | None = None,
    ) -> Database:
        """Take rows that give each item a probability, as dicts or as (item, probability) pairs.

        Those hold given that the row is true, as it is with its own of the `probabilities`. Of the rows with
        the same id in `alternatives`, at most one is true. A row has at most one label of each group in
        `exclusive`.
        """
        reading = _beside(probabilities, alternatives, exclusive, duplicates)
        return Database.sharing(load(rows, reading, "items").database)

    @staticmethod
    def from_frame(frame: Any, *, labels: Iterable[Any] | None = None, **options: Any) -> Database:
        """Take a pandas, Polars, Arrow or Dask frame, or a numpy or scipy matrix, with `read`'s options.

        A matrix's items are its column numbers, or `labels`. Its `row_probability` and `alternatives` are
        arrays.
        """
        kind = "array" if kind_of(frame) == "array" else "frame"
        return Database.sharing(load(frame, ReadOptions.of(options), kind, labels).database)

    @staticmethod
    def from_draws(draws: Any, *, labels: Iterable[Any] | None = None, **options: Any) -> Database:
        """Take joint draws of the same records, such as posterior samples or multiple imputations.

        They are a list of frames, or an array of booleans by draw, record and item. A record's different
        draws become its versions. `labels` and the options are those of `from_frame`.
        """
        from dpfci.readers.draws import load_draws

        return Database.sharing(load_draws(draws, ReadOptions.of(options), labels))

    def describe(self, **options: Any) -> Description:
        """Report the size, the probabilities, the commonest items, and rough counts of results."""
        from dpfci.api.description import describe

        return describe(self, **options)

    def _summary(self) -> str:
        rows, groups = len(self.row_probabilities), self.rival_groups
        sorts = ["row"] * bool((self.row_probabilities < 1).any()) + ["item"] * (
            self.item_probabilities is not None
        )
        return summary(
            counted(len(self), "transaction")
            + ("" if self.record_offsets is None else f" in {counted(rows, 'version')}"),
            counted(len(self.labels), "item"),
            "" if groups is None else note(len(set(groups[groups >= 0].tolist())), "group", "of rivals"),
            f"{' and '.join(sorts)} probabilities" if sorts else "certain",
        )

    def __repr__(self) -> str:
        return f"<Database: {self._summary()}>"

    def _repr_html_(self) -> str:
        lines = ["<tr><th>transaction</th><th>items</th><th>probability</th></tr>"]
        rows = len(self.row_probabilities)
        for row in range(min(rows, _ROWS_SHOWN)):
            entries = range(self.offsets[row], self.offsets[row + 1])
            shown = [
                f"{self.labels[self.items[entry]]}"
                + ("" if self.item_probabilities is None else f" ({self.item_probabilities[entry]:.4g})")
                for entry in entries[:_ITEMS_SHOWN]
            ] + ["…"] * (len(entries) > _ITEMS_SHOWN)
            record = row if self.record_offsets is None else arrays.row_of(self.record_offsets, row)
            name = record if self.row_ids is None else self.row_ids[record]
            if self.record_offsets is not None and row > self.record_offsets[record]:
                name = "or"
            cells = (str(name), ", ".join(shown), f"{self.row_probabilities[row]:.4g}")
            lines.append("<tr>" + "".join(f"<td>{html.escape(cell)}</td>" for cell in cells) + "</tr>")
        if rows > _ROWS_SHOWN:
            lines.append('<tr><td colspan="3">…</td></tr>')
        return (
            f'<div class="tex2jax_ignore mathjax_ignore"><p><b>Database</b>: {self._summary()}<br>'
            f"{html.escape(self.reading)}</p><table>{''.join(lines)}</table></div>"
        )
