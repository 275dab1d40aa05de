"""Decoded parts become a database here. Data that is read whole is one part, and takes the same steps."""

from __future__ import annotations

import functools
from dataclasses import replace
from typing import Literal

import numpy as np
import pyarrow as pa

from dpfci.database import arrays
from dpfci.database.base import Origin
from dpfci.database.packed import Parted
from dpfci.errors import InputError
from dpfci.readers import summary
from dpfci.readers.assemble import labels, links, records, transactions
from dpfci.readers.assemble.regrouping import count_distinct
from dpfci.readers.codes import MISSING
from dpfci.readers.decode import measures, objects, wide
from dpfci.readers.decode.unknown import columns_of
from dpfci.readers.infer.rivals import found_rivals
from dpfci.readers.infer.tables import CLAIMS
from dpfci.readers.infer.versions import versions_question
from dpfci.readers.options import PerRow, ReadOptions
from dpfci.readers.parts import Data, PartSummary
from dpfci.readers.rows import ID, RECORD, WEIGHT, Notes, RawRows
from dpfci.readers.schema import SCORES, Groups, Schema
from dpfci.wording import counted, note


class Assembly:
    """This takes decoded rows through labels, transactions, rivals and records."""

    def __init__(
        self, data: Data, schema: Schema, options: ReadOptions, start: Data, complete: bool = True
    ) -> None:
        """Only the `start` of the data is assembled, which is all of it unless advice is being tried."""
        self.data, self.options, self.is_table = data, options, schema.layout in CLAIMS
        # The first rows, and new data for an old result, may lack items that the options name.
        self.lenient = not complete or options.stored is not None
        self.parts, summaries = start.decoded(schema)
        if options.goes_by_row and not self.is_table:
            _add_values_beside(self.parts.held[0], options)
            summaries = [PartSummary.of(self.parts.held[0])]
        if data.source.files and not any(own.rows for own in summaries):
            raise InputError(f"{data.source.name} holds no transactions")
        self.notes = Notes()
        for own in summaries:
            self.notes.add(own.notes)
        names = labels.item_names(self.notes.item_names, summaries, options.stored)
        self.schema = replace(
            schema,
            item_names=names if schema.dialect.form else (),
            duplicates=options.duplicates or "error",
            total=options.total if complete else None,
        )
        columns = data.shape().titles if self.is_table else ()
        self.book = labels.codebook(summaries, self.schema, None if self.lenient else columns)

    def database(self, said: list[str]) -> tuple[Parted, list[pa.Array]]:
        """Return the database, and a contrast's columns. Its summary starts with what inference `said`."""
        book, schema, source = self.book, self.schema, self.data.source
        self._ask_if_lines_share_ids()
        tallies = transactions.complete(self.parts, book, schema)
        if schema.links:
            links.compete(self.parts)
        self.notes.counts["row", "of no purchase"] = sum(own.unbought for own in tallies)
        # Beside rows' probabilities, those of items are dropped if all are 1: `closed` is then the default.
        by_row = bool(book.types.keys() & {WEIGHT, RECORD})
        uncertain = book.uncertain and not (by_row and min(own.least for own in tallies) == 1)
        groups, exclusive = self._rivals(tallies if uncertain else None)
        numbers = records.group_numbers(book.labels, groups)
        outcome = records.finished(self.parts, records.Finish(book, uncertain, numbers, schema))
        rivals = labels.labels_of(book.labels, (own for own in groups if uncertain and len(own) > 1))
        rows = counted(sum(own.rows for own in tallies), "row")
        reading = summary.joined(
            *said,
            *summary.of_source(schema, len(source.files)),
            *summary.of_notes(self.notes, schema),
            note(len(schema.item_names), "item", "named"),
            note(int(np.count_nonzero(book.codes < 0)), "item", "ignored"),
            f"rivals {summary.shown(rivals)}" if rivals else "",
            "no rival labels" if self.notes.rivals and self.options.exclusive is False else "",
            f"{rows} as versions of {counted(outcome.records, 'record')}" if RECORD in book.types else "",
            note(outcome.added, "empty transaction", "added"),
            f"read in {counted(len(self.data.readers), 'partition')}" if self.data.readers else "",
        )
        origin = Origin(
            reading, replace(schema, exclusive=exclusive), columns_of(book.mentions, self.notes, schema)
        )
        if schema.layout == "database":
            origin = getattr(source.value, "origin", Origin())._replace(reading=reading)
            if origin.sample and outcome.added:
                raise InputError("give `total` together with `truth`, and not after the data is corrected")
            origin = origin._replace(sample=origin.sample and origin.sample.among(book.labels))
        return Parted(self.parts.held, book.labels, numbers if rivals else None, origin), outcome.compared

    def _ask_if_lines_share_ids(self) -> None:
        """Lines with a probability and the same id may be versions of one record."""
        unsaid = self.schema.dialect.form and self.schema.alternatives is None
        if unsaid and self.book.types.keys() & {ID, WEIGHT, RECORD} == {ID, WEIGHT}:
            rows, distinct = count_distinct(self.parts.store, self.parts.submit(transactions.ids_in, ID))
            if distinct < rows:
                raise versions_question("the lines' ids", True)

    def _rivals(
        self, tallies: list[transactions.Tally] | None
    ) -> tuple[list[list[int]], Groups | bool | None]:
        """Return the codes of each group of rivals, and the value of `exclusive` that gives them.

        The user's word comes first, then the source's, then a result's. Last, the `tallies` of uncertain
        items are searched. The bins of a column with error bars are rivals in any case.
        """
        book, schema, exclusive = self.book, self.schema, self.options.exclusive
        excused = None
        if exclusive is None:
            names, stored = dict(schema.item_names), self.options.stored
            declared = (tuple(names.get(own, own) for own in group) for group in self.notes.rivals)
            exclusive = tuple(dict.fromkeys(declared)) or (stored.exclusive if stored and tallies else None)
        elif not self.lenient:
            excused = set(map(str, schema.ignored_items + schema.left_out))
        if exclusive is None and tallies:
            groups = self._found_rivals(tallies)
            exclusive = labels.labels_of(book.labels, groups) or False
        elif exclusive is True:
            groups = [book.order.tolist()]
        else:
            groups = labels.codes_of(book.labels, exclusive or (), excused, "exclusive")
        binned = tuple(tuple(measures.bin_names(own)) for own in schema.columns if own.error is not None)
        group_of = {code: number for number, group in enumerate(groups) for code in group}
        for bins in labels.codes_of(book.labels, binned, None):
            if len(homes := set(map(group_of.get, bins))) > 1 or None in homes:
                groups.append(bins)
        return groups, exclusive

    def _found_rivals(self, tallies: list[transactions.Tally]) -> list[list[int]]:
        book, schema, order = self.book, self.schema, self.book.order
        if schema.layout == "attributes":
            scored = book.codes_of(wide.names_of([own for own in schema.columns if own.kind == SCORES]))
            order = scored[scored >= 0].astype(np.intp)
        shape: Literal["columns", "best", ""] = "best" if len(schema.probability) > 1 else ""
        if schema.layout in ("attributes", "matrix", "array"):
            shape = "columns"
        words = functools.partial(self.data.words, schema=schema)
        found = found_rivals(self.parts, tallies, book.labels, order, shape, words)
        return [own.tolist() for own in found]


def _add_values_beside(rows: RawRows, options: ReadOptions) -> None:
    """Give rows with no named columns the probabilities and records that came beside them."""
    for given in (options.probability, options.row_probability):
        if isinstance(given, PerRow):
            if WEIGHT in rows.carried:
                raise InputError("the rows have their probabilities twice: give them once")
            values = objects.one_for_each_row(len(rows), given.values, "probabilities")
            weights = objects.probabilities_of(values, "probabilities[{}]".format)
            rows.carried[WEIGHT] = arrays.to_arrow(weights)
    if isinstance(options.alternatives, PerRow):
        values = objects.one_for_each_row(len(rows), options.alternatives.values, "alternatives")
        ids = objects.column_beside("alternatives", values).encoded
        for row in np.flatnonzero(ids.codes == MISSING)[:1]:
            raise InputError(f"alternatives[{row}]: the id is missing")
        rows.carried[RECORD] = ids.to_arrow()
