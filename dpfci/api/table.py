"""Itemsets, rules, contrasts and discoveries are all a `PatternTable`."""

from __future__ import annotations

import numbers
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pyarrow as pa

from dpfci.api.foreground import foreground
from dpfci.api.request import READING, Items, labels, refuse_unknown, whole
from dpfci.api.sources import WHERE, RunContext
from dpfci.database.arrays import to_arrow, to_numpy
from dpfci.database.base import AnyDatabase
from dpfci.database.plain import PlainDatabase
from dpfci.errors import InputError
from dpfci.readers.infer import reuse
from dpfci.readers.options import ReadOptions
from dpfci.readers.schema import Schema
from dpfci.results import choosing
from dpfci.results.batches import decode, is_list, itemsets_of, split_lists
from dpfci.results.columns import ITEMSETS
from dpfci.results.destinations import Target
from dpfci.results.formats import check_title, is_report
from dpfci.results.labels import show
from dpfci.results.listing import Contents, Listing
from dpfci.wording import canonical, counted, printable

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from scipy.sparse import csr_array


class PatternTable(Listing):
    """Each row is a pattern of items. Rows can be chosen, drawn, written, and applied to other data.

    Choosing rows gives a table of the same class, and leaves this one as it is.
    """

    def __init__(self, contents: Contents, database: AnyDatabase | None = None, note: str = "") -> None:
        super().__init__(contents)
        self._database = database
        self.note = note
        """This says what was left out, and why the table is empty, where that is known."""

    def summary(self) -> str:
        """Say in one line what the table holds."""
        reading = self.provenance.reading if self.provenance else ""
        return printable("; ".join(filter(None, [self._headline(), *self._remarks(), reading])))

    def _headline(self) -> str:
        line = counted(len(self), self._subject.noun)
        if source := self.provenance:
            line += f" in {counted(source.transactions, 'transaction')} ({source.definition})"
            line += source.narrowing and f" with {source.narrowing}"
        return line

    def _remarks(self) -> list[str]:
        """Return the further clauses of the summary, which anything made from this table has too."""
        _, sampled, borderline_in, borderline_out = self._tallies()
        sampling, origin = "", self._facts.get("chosen_from")
        if sampled or borderline_out:
            sampling = f"{sampled:,} sampled; borderline: {borderline_in:,} kept"
            sampling += f", {borderline_out:,} left out" if self.provenance else ""
        chosen = f"chosen from {counted(origin, self._subject.noun)}" if origin else ""
        return list(filter(None, [chosen, sampling, self.note]))

    def __getitem__(self, key: Any) -> Any:
        """Give a column by its name, a row by its position, or the table of a slice, positions or a mask."""
        if isinstance(key, str):
            name, batches = choosing.field_named(self._schema, key).name, self._batches_or_empty()
            return np.concatenate([choosing.values_of(batch, name) for batch in batches])
        if isinstance(key, numbers.Integral):
            return next(iter(self[[key]]))
        if isinstance(key, slice):
            return self._chosen(np.arange(*key.indices(len(self))), ordered=key.step not in (None, 1))
        given = np.asarray(key)
        if given.ndim != 1 or (len(given) and given.dtype.kind not in "biu"):
            raise InputError("choose rows by a slice, a list of positions, or True or False for each row")
        if given.dtype == bool:
            if len(given) != len(self):
                raise InputError(f"the mask has {counted(len(given), 'value')} for {len(self):,} rows")
            return self._chosen(np.flatnonzero(given))
        if len(outside := given[(given < -len(self)) | (given >= len(self))]):
            raise IndexError(f"there is no row {outside[0]} among {len(self):,}")
        return self._chosen(given.astype(np.intp) % max(len(self), 1), ordered=True)

    def top(self, count: int) -> Self:
        """Keep the leading rows, which are those that `print` shows first, in that order."""
        return self._leading(whole("top", count, lowest=0))

    def sort(self, *columns: str, descending: bool | Sequence[bool] = False) -> Self:
        """Order the rows by the first column, among equals by the next, and otherwise as they were.

        `descending` holds for all the columns, or is a list with a value for each.
        """
        import pyarrow.compute as pc

        downward = list(descending) if isinstance(descending, list | tuple) else [descending] * len(columns)
        if not columns or len(downward) != len(columns) or not all(isinstance(own, bool) for own in downward):
            raise InputError("name the columns to sort by, with `descending` as True, False or one for each")
        for name in columns:
            if is_list(choosing.field_named(self._schema, name)):
                raise InputError(f"{name} holds items, which have no order: sort by one of the other columns")
        names = list(dict.fromkeys(columns))
        keys = pa.Table.from_batches(decode(batch.select(names)) for batch in self._batches_or_empty())
        ways = ["descending" if own else "ascending" for own in downward]
        order = pc.sort_indices(keys, list(zip(columns, ways, strict=True)))
        return self._chosen(to_numpy(order, np.intp), ordered=True)

    def filter(
        self,
        *conditions: str | Callable[[dict[str, Any]], Any],
        include: Items = (),
        exclude: Items = (),
        min_length: int = 1,
        max_length: int | None = None,
    ) -> Self:
        """Keep the rows that meet every condition. A rule's items are those of both its sides.

        Args:
            conditions: Texts such as "lift > 2" or "group = yes", or functions that take a row as a dict.
            include, exclude: Items that a row must hold all of, and none of.
            min_length, max_length: Limits on a row's number of items.
        """
        tests = []
        for own in conditions:
            if not (isinstance(own, str) or callable(own)):
                raise InputError("a condition is a text like 'lift > 2', or a function; a mask goes in [ ]")
            tests.append(choosing.by_row(own) if callable(own) else choosing.comparison(self._schema, own))
        most = np.inf if max_length is None else whole("max_length", max_length)
        tests.append(choosing.by_items(None, whole("min_length", min_length), most))
        if wanted := {canonical(str(label)) for label in labels("include", include)}:
            tests.append(choosing.by_items(wanted, len(wanted)))
        if unwanted := {canonical(str(label)) for label in labels("exclude", exclude)}:
            tests.append(choosing.by_items(unwanted, 0, 0))
        return self._chosen(choosing.passing(self._rows, tests))

    def plot(
        self,
        path: str | os.PathLike[str] | None = None,
        top: int = 20,
        *,
        title: str | None = None,
        min_length: int | None = None,
    ) -> Figure:
        """Draw the leading rows beside their main values, and save the picture to `path` if that is given.

        A whole result of `mine` shows its itemsets of two or more items, if it has any. `min_length` sets
        another least length.
        """
        from dpfci.results.plots import checked_top, plot_rows

        check_title(title)
        top, shown = checked_top(top), self.filter(min_length=min_length) if min_length is not None else self
        if min_length is None and self._subject is ITEMSETS and "chosen_from" not in self._facts:
            shown = self.filter(min_length=2) or self
        rows = shown._leading(top)
        among = f"{len(rows):,} of {counted(len(self), self._subject.noun)}" if rows else self.summary()
        return plot_rows(rows._drawn(), self._title if title is None else title, among, path)

    def _drawn(self) -> list[dict[str, Any]]:
        """Return the rows for a picture. Data in memory gives each support its exact interval."""
        if not (len(self) and isinstance(self._database, PlainDatabase)):
            return list(self)
        from dpfci.findings.evaluation import support_intervals
        from dpfci.findings.passes import Passes

        with foreground():
            intervals = support_intervals(self._itemsets(), Passes(self._database))
            return [row | {"interval": own} for row, own in zip(self, intervals, strict=True)]

    @property
    def _title(self) -> str:
        options = self.provenance.options if self.provenance else {}
        role = "outcome" if "mean" in self.columns else "by"
        name = options.get(role)
        if name is None or isinstance(name, bool):
            name = "group" if role == "by" else role
        return self._subject.title.format(name)

    def write(self, target: Target, *, title: str | None = None) -> None:
        """Write the table to a file in the format of its suffix, to a folder, or as text to a stream.

        A name that ends in .html gets a report, which may have a `title`.
        """
        if not is_report(target, title):
            return super().write(target)
        from dpfci.results.report import write_report

        write_report(
            self, self._title if title is None else title, [self._headline(), *self._remarks()], target
        )

    def transform(self, data: Any, **options: Any) -> csr_array:
        """Give the probability that each transaction of `data` (a row) holds each pattern (a column).

        The data is read as the mined data was. The options of `read` change that, and those of `mine` say
        where to run. An item that the data lacks has probability 0.
        """
        from dpfci.findings.features import feature_matrix
        from dpfci.findings.passes import Passes

        with self._opened(self.transform, data, options) as (_, database, _):
            return feature_matrix(self._itemsets(), Passes(database))

    def _itemsets(self) -> Iterator[pa.RecordBatch]:
        """Yield all the items of each row, as the column `itemset`."""
        return (pa.RecordBatch.from_arrays([itemsets_of(batch)], ["itemset"]) for batch in self._batches())

    @contextmanager
    def _opened(
        self, method: Callable[..., Any], data: Any, options: dict[str, Any]
    ) -> Iterator[tuple[RunContext, AnyDatabase, str]]:
        """Open other data for a method. Give where it runs, the data, and a note of the items it lacks."""
        refuse_unknown(method, options, WHERE + READING)
        with foreground(), RunContext.taken_from(options) as context:
            database = context.open(data, self._reading(options))
            yield context, database, self._absence(database.labels)

    @property
    def _evaluated(self) -> dict[str, Any]:
        """Return the facts of a table that has these rows with their values on other data."""
        return self._facts | {"evaluated": True}

    def _items(self) -> list[Any]:
        """Return the labels that the rows hold."""
        items: set[Any] = set()
        for batch in self._itemsets():
            _, codes, used = split_lists(batch["itemset"])
            items.update(used.take(to_arrow(np.flatnonzero(np.bincount(codes)))).to_pylist())
        return sorted(items)

    def _reading(self, given: dict[str, Any]) -> ReadOptions:
        """Return the user's options together with the schema of the mined data, as far as that is known."""
        record = self.provenance and self.provenance.schema
        stored = Schema.from_record(record) if record else reuse.schema_in(self._items())
        return replace(ReadOptions.of(given), stored=stored)

    def _absence(self, others: pa.Array) -> str:
        """Say which of the items other data lacks. Refuse data that has none of them, or other bins."""
        reuse.refuse_other_bins(items := self._items(), others)
        present = set(map(str, others.to_pylist()))
        absent = [item for item in items if str(item) not in present]
        shown = show(absent[:3]) + (" ..." if len(absent) > 3 else "")
        if absent and len(absent) == len(items):
            own = (
                f"its own items are like {show(others[:3].to_pylist())}" if len(others) else "it has no items"
            )
            raise InputError(
                printable(f"this data has none of the itemsets' items, such as {shown}: {own}. ")
                + "Give data with the same columns and labels, or the options that read it so"
            )
        lacking = f"this data lacks {len(absent):,} of their {counted(len(items), 'item')}: {shown}"
        return lacking if absent else ""
