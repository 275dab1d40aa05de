"""A source as parts in a depot, which together are the database that reading it whole would give.

1. The first rows settle the reading, and all the rows the edges of its bins.
2. Each partition is read in codes of its own. A long table's rows first join their transactions.
3. The labels are merged, and the pieces recoded.
4. Rival labels are sought in rows from all pieces, and checked in every row.
5. Versions join their records.
"""

from __future__ import annotations

import itertools
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dpfci.database import arrays
from dpfci.database.packed import Packed, Parted
from dpfci.errors import InputError
from dpfci.readers.advice import Loaded, advised
from dpfci.readers.draft import Draft
from dpfci.readers.partitioned import cutting, edges, partitions, pieces, regrouping, sizes
from dpfci.readers.partitioned.pieces import Glossary, Tidings
from dpfci.readers.reading import Reading
from dpfci.readers.tables import measures, mixed, versions
from dpfci.readers.tables.roles import assign
from dpfci.readers.tables.sheet import MISSING
from dpfci.readers.text import lines
from dpfci.storage.part_store import PartFuture, PartStore
from dpfci.wording import counted, note, printable, summary

SAMPLE_ENTRIES = 500_000
"""In which rival labels are sought."""

_COUNT = re.compile(r", ([0-9,]+) ((?:\w+ )?(?:line|row|cell|item|part))s?\b((?:, headers|[^,])*)")


def read_in_parts(source: Any, options: dict[str, Any], store: PartStore) -> Parted:
    if sizes.goes_by_row(options):
        raise InputError(
            "data that is read in parts takes probabilities and `alternatives` only from its columns"
        )
    given = replace(Reading.of(options), partial=True)
    assembly = _Assembly(cutting.plan(source, given, store), given, store)
    try:
        return assembly.parted()
    except InputError as error:
        raise InputError(printable(assembly.spelled_out(str(error)))) from None


class _Assembly:
    def __init__(self, plan: cutting.Partitioning, given: Reading, store: PartStore) -> None:
        self.plan, self.given, self.store, self.source = plan, given, store, plan.source
        self.reading = edges.with_exact_edges(plan, given, store)
        assert self.reading.settled
        self.settled, self.clues = self.reading.settled, plan.sample.draft.clues
        self.mentions = arrays.strings_of([])
        self.names: dict[str, str] = {}
        self.summaries: list[str] = []
        self.id_types: set[pa.DataType | None] = set()
        self.sizes: list[int] = []
        self.weighted = self.reading.has_versions

    def spelled_out(self, message: str) -> str:
        """With the file and line of the row that it names."""
        if (mark := partitions.marked_row(message)) and mark[1] < len(self.plan.partitions):
            task = self.store.submit(
                partitions.located, *self.plan.partitions[mark[1]], self.reading, mark[2]
            )
            message = message.replace(mark[0], next(self.store.fetch([task])))
        return message

    def parted(self) -> Parted:
        store = self.store
        held = self._read_long() if pieces.is_grouped(self.reading) else self._read_rows()
        glossary, order, said = self._glossary()
        shared, labels = store.share(glossary), store.share(glossary.labels)
        held, sorts = map(
            list, zip(*(store.submit_many(2, pieces.recoded, own, shared) for own in held), strict=True)
        )
        given, below, entries = np.sum(list(store.fetch(sorts, 64)), axis=0)
        uncertain = bool(below if self.weighted else given)
        groups, rival_groups, rivals = self._rivals(
            held, glossary.labels, labels, order, uncertain, int(entries)
        )
        held = [
            store.submit(pieces.with_rivals, own, labels, groups, uncertain, self.source, number)
            for number, own in enumerate(held)
        ]
        rows = list(store.fetch([store.submit(pieces.rows_in, own) for own in held], 64))
        parts, records = list(itertools.compress(held, rows)), ""
        if self.reading.has_versions:
            tables, ids = zip(*(store.submit_many(2, pieces.as_table, own) for own in parts), strict=True)
            dealt = [
                store.submit_many(2, pieces.as_records, own, labels, self.source)
                for own in regrouping.regrouped(store, tables, ids)
            ]
            parts, count = [part for part, _ in dealt], sum(store.fetch([count for _, count in dealt], 64))
            records = f"{counted(sum(rows), 'row')} as versions of {counted(count, 'record')}"
        read = f"read in {counted(len(self.plan.partitions), 'partition')}"
        return Parted(
            parts, glossary.labels, rival_groups, summary(self._summary(), said, *rivals, records, read)
        )

    def _read_rows(self) -> list[PartFuture]:
        watched, store = self._watched(), self.store
        dealt = [
            store.submit_many(2 + len(watched), pieces.read_piece, *own, self.reading, watched)
            for own in self.plan.partitions
        ]
        held, tidings, *keys = zip(*dealt, strict=True)
        self._hear(tidings)
        for names, ids in zip(watched, keys, strict=True):
            if (id := regrouping.repeated_id(store, ids)) is not None:
                column = f" in {', '.join(map(repr, names))}" * bool(names)
                raise InputError(
                    f"{self.source}: the ids{column} repeat after the first rows, as {id[:60]!r} does. "
                    + (
                        "Say with `alternatives` whether their rows are versions"
                        if self.weighted
                        else "Name the `layout`"
                    )
                )
        return list(held)

    def _watched(self) -> list[tuple[Any, ...]]:
        """The keys that do not repeat in the sample, and would be asked about if they did."""
        given, reading, draft, sheet = self.given, self.reading, self.plan.sample.draft, self.plan.sheet
        weighted = draft.row_probabilities is not None and given.alternatives is None
        if sheet is None:
            keys: list[tuple[Any, ...]] = [()] * (weighted and draft.row_ids is not None)
        else:
            vouched = (
                given.layout
                or given.alternatives is not None
                or (reading.layout == "matrix" and given.transaction)
            )
            keys = [reading.transaction] * bool(reading.transaction and (weighted or not vouched))
            taken = (*reading.named_columns, *reading.ignore)
            named = [
                column
                for column in sheet.columns
                if versions.ID_NAME.search(str(column.name)) and column.readable
            ]
            keys += [(column.name,) for column in named if weighted and column.name not in taken]
        ids = (pieces.watched_ids(self.plan.sample, sheet, key) for key in keys)
        return [key for key, own in zip(keys, ids, strict=True) if len(own.names) == len(own.codes)]

    def _read_long(self) -> list[PartFuture]:
        store, typed = self.store, False
        dealt = [store.submit_many(3, pieces.long_cells, *own, self.reading) for own in self.plan.partitions]
        tables, ids, tidings = zip(*dealt, strict=True)
        for mentions, typed, notes in store.fetch(tidings):  # noqa: B007
            self._mention(mentions)
            self.summaries.append(f", {notes}")
        whole = regrouping.regrouped(store, tables, ids)
        held, tidings = zip(
            *(
                store.submit_many(2, pieces.read_cells, own, self.source, typed, self.reading)
                for own in whole
            ),
            strict=True,
        )
        self._hear(tidings)
        return list(held)

    def _hear(self, tidings: Sequence[PartFuture]) -> None:
        each: Tidings
        for each in self.store.fetch(tidings):
            self._mention(each.mentions)
            self.sizes.append(each.rows)
            self.summaries.append(each.summary)
            self.id_types.update([each.id_type] * bool(each.rows))
            self.weighted |= each.weighted
            if each.declared:
                self.clues.declared = tuple(dict.fromkeys((*(self.clues.declared or ()), *each.declared)))
            for label, name in each.item_names:
                lines.add_name(self.names, label, name, self.source)

    def _mention(self, labels: pa.Array) -> None:
        """Labels are integers only if all are."""
        both = [own for own in (self.mentions, labels) if len(own)] or [self.mentions]
        kind = both[0].type if both[0].type == both[-1].type else pa.string()
        self.mentions = pc.unique(pa.concat_arrays([own.cast(kind) for own in both]))

    def _glossary(self) -> tuple[Glossary, Any, str]:
        """Also the codes in the order of their mentions, and what the summary says of ignored items.

        The mentions go through a draft as the rows of a whole source do, one to a row.
        """
        count, columns = len(self.mentions), self.settled.columns
        draft = Draft(np.arange(count + 1), np.arange(count, dtype=np.int32), self.mentions, str)
        draft.clues.declared = self.clues.declared
        lines.name_items(draft, lines.told_apart(self.mentions, self.names))
        self.clues.declared, ignored = (
            draft.clues.declared,
            tuple(name for name in self.reading.ignore if name not in columns),
        )
        database = draft.finish(Reading(ignore=ignored, exclusive=False), columns).database
        if len(database.items) > len(database.labels):
            raise InputError(f"{self.source}: @ITEM gives two items names that read the same. Rename one")
        codes = np.full(count, MISSING, np.int32)
        codes[np.diff(database.offsets) > 0] = database.items
        self._check_whole_numbers(database.labels)
        kinds = self.id_types
        id_type = None if None in kinds else next(iter(kinds)) if len(kinds) == 1 else pa.string()
        said = note(count - len(database.items), "item", "ignored")
        return Glossary(self.mentions, codes, database.labels, id_type), database.items.astype(np.intp), said

    def _check_whole_numbers(self, labels: pa.Array) -> None:
        bins = self.given.bins if isinstance(self.given.bins, int) else 0
        for name, sort in self.settled.sorts if bins else ():
            values = (
                labels.filter(pc.starts_with(labels, f"{name}=")).to_pylist() if sort == mixed.WHOLE else []
            )
            if len(set(values) - {f"{name}=0"}) > bins:
                raise InputError(
                    f"{self.source}: column {name!r} has over {bins} values further on. Name it in `bins`"
                )

    def _rivals(
        self,
        held: list[PartFuture],
        labels: pa.Array,
        shared: PartFuture,
        order: Any,
        uncertain: bool,
        entries: int,
    ) -> tuple[list[Any], Any, list[str]]:
        """The groups of codes, the database's array of them, and what the summary says."""
        store, reading, clues = self.store, self.reading, self.clues
        bins: dict[Any, Any] = dict(reading.bins) if isinstance(reading.bins, tuple) else {}
        clues.binned = tuple(tuple(measures.bin_names(name, bins[name])) for name in self._with_errors())
        if not (
            reading.exclusive or clues.declared or clues.binned or (uncertain and reading.exclusive is None)
        ):
            return [], None, []
        share = SAMPLE_ENTRIES / max(entries, 1)
        drawn = [
            store.submit(pieces.sampled, own, shared, int(share * rows) + 1)
            for own, rows in zip(held, self.sizes, strict=True)
        ]
        samples, rows, names = zip(*store.fetch(drawn, 64), strict=True)
        firsts = arrays.offsets_of(list(map(len, rows)))
        sample = Packed.joined(samples).unpacked(labels)

        def place(row: int) -> str:
            number = arrays.row_of(firsts, row)
            at = row - int(firsts[number])
            return pieces.place_of(self.source, number, int(rows[number][at]), names[number], at)

        def weigh(groups: list[Any]) -> Any:
            asked = store.share(groups)
            return np.any(
                list(store.fetch([store.submit(pieces.weighed, own, shared, asked) for own in held], 64)),
                axis=0,
            )

        said: list[str] = []

        def attempt(reading: Reading) -> Loaded:
            database, _, said[:] = clues.applied(sample, order, reading, self.source, place, weigh)
            return Loaded(database, reading)

        found = advised(attempt, replace(reading, settled=None)).database.rival_groups
        if found is None:
            return [], None, []
        members = np.argsort(found, kind="stable")
        groups = np.split(members, np.flatnonzero(np.diff(found[members])) + 1)
        return (
            [own.tolist() for own in groups if found[own[0]] >= 0],
            found if uncertain else None,
            said * uncertain,
        )

    def _with_errors(self) -> Iterable[Any]:
        """The columns with error bars, as the table spells them."""
        sheet = self.plan.sheet
        return (
            [column.name for column in assign(sheet, self.reading).errors]
            if sheet and self.reading.errors
            else []
        )

    def _summary(self) -> str:
        """The sample's, with the counts of what was skipped summed over all partitions."""
        totals: Counter[tuple[str, str]] = Counter()
        for count, noun, fate in (match for each in self.summaries for match in _COUNT.findall(each)):
            totals[noun, fate.strip()] += int(count.replace(",", ""))
        counts = (note(count, noun, fate) for (noun, fate), count in totals.items() if noun != "part")
        return summary(_COUNT.sub("", self.plan.sample.database.reading), *counts)
