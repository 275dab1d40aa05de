"""The migration of a checkpoint of format 1, whose places are branch numbers of a tree that is gone.

Those numbers still tell which records adjoin, and a record's rows are in the order of the search. So a run of
adjoining records holds every answer from its first row to its last, and those rows can be found in today's
tree. What lies outside such stretches is mined again.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dpfci.engines.protocol import Found, Prefix, Search
from dpfci.results.folder import Part
from dpfci.results.sinks import Sink
from dpfci.scheduling.entries import found_in, header_of, piece_entry
from dpfci.scheduling.journal import Entry, Journal, Note
from dpfci.scheduling.marks import Mark, around, mark_of
from dpfci.scheduling.open_shards import OpenShards
from dpfci.scheduling.task import Job

_ORDERS = ("items by falling count", "first items by rising count, later ones by rising expected support")
"""The row orders that format 1 was written in. A search in any other order can use none of its rows."""


class _Saved(NamedTuple):
    position: int
    note: Note
    ends: list[NDArray[np.int32]]
    """The record's first and last itemsets, or nothing if it has no rows."""
    left_out: int


class _Group(NamedTuple):
    """A record with rows, and the empty records that go with it."""

    filled: _Saved
    records: list[_Saved]


class _Beside(NamedTuple):
    """The place just before an itemset's row, or just after."""

    itemset: NDArray[np.int32]
    after: bool


def migrated_header(old: Note) -> Note:
    options = {name.strip("`"): value for name, value in old.items() if name.startswith("`")}
    return header_of(old.get("the data's hash", ""), options)


def migrated_pieces(
    journal: Journal, old: Note, search: Search, sink: Sink, open_shards: OpenShards
) -> Iterator[Entry]:
    if search.ordering.name not in _ORDERS:
        return
    end = [old.get("the number of candidate items")]
    runs = [groups for run in _adjoining(journal, sink) if (groups := _grouped(_trimmed(run, end)))]
    marks = iter(open_shards.map(_mark, [edge for run in runs for edge in _edges(run, end, search.width)]))
    for run in runs:
        start = next(marks)
        for filled, group in run:
            reached = next(marks)
            if found := _rows(journal, sink, filled.position):
                found = found._replace(borderline_out=sum(saved.left_out for saved in group))
                work, itemsets = sum(saved.note["work"] for saved in group), len(found.offsets) - 1
                yield piece_entry(
                    start,
                    reached,
                    work,
                    itemsets,
                    sink.part_writer(found, start=start.prefix) if sink.part_writer else found,
                )
            start = reached


def _edges(run: list[_Group], end: list[Any], width: int) -> list[Prefix | _Beside]:
    """Return the places between a run's groups, and at its ends, which may be those of the whole search."""
    edges: list[Prefix | _Beside] = [_Beside(group.filled.ends[0], after=False) for group in run]
    edges.append(_Beside(run[-1].filled.ends[-1], after=True))
    if run[0].records[0].note["start"] == [0]:
        edges[0] = (0,)
    if run[-1].records[-1].note["reached"] == end:
        edges[-1] = (width,)
    return edges


def _mark(job: Job, edge: Prefix | _Beside) -> Mark:
    return mark_of(
        job.search, around(job.search, edge.itemset)[edge.after] if isinstance(edge, _Beside) else edge
    )


def _rows(journal: Journal, sink: Sink, position: int) -> Found | None:
    """Load a record's rows. Return None for a part that has no file, or whose file lacks some rows."""
    note, arrays = journal.load(position)
    if "part" not in note:
        return found_in((note, arrays))
    found = sink.read_unsealed(note["part"][0])
    return found if found and len(found.offsets) - 1 == note["itemsets"] else None


def _adjoining(journal: Journal, sink: Sink) -> list[list[_Saved]]:
    runs: list[list[_Saved]] = []
    for position, note in sorted(journal.notes(), key=lambda record: record[1]["start"]):
        end = runs[-1][-1].note["reached"] if runs else []
        found = _rows(journal, sink, position) if note["itemsets"] else None
        if note["start"] < end or (note["itemsets"] and not found):
            continue
        ends = (
            [found.items[: found.offsets[1]].copy(), found.items[found.offsets[-2] :].copy()] if found else []
        )
        left_out = Part(*note["part"]).borderline_out if "part" in note else note["borderline_out"]
        if note["start"] != end:
            runs.append([])
        runs[-1].append(_Saved(position, note, ends, left_out))
    return runs


def _trimmed(run: list[_Saved], end: list[Any]) -> list[_Saved]:
    """Drop the end records that cannot be placed: empty ones, and those that count itemsets left out."""
    placeable = [at for at, saved in enumerate(run) if saved.ends and not saved.left_out]
    first = 0 if run[0].note["start"] == [0] else min(placeable, default=len(run))
    last = len(run) - 1 if run[-1].note["reached"] == end else max(placeable, default=-1)
    return run[first : last + 1]


def _grouped(run: list[_Saved]) -> list[_Group]:
    """Attach each empty record to the last one before it that has rows, or else to the first that has."""
    filled = [at for at, saved in enumerate(run) if saved.ends]
    cuts = [0, *filled[1:], len(run)]
    return [_Group(run[at], run[cuts[number] : cuts[number + 1]]) for number, at in enumerate(filled)]
