"""Checkpoints: a run saves its finished pieces, and resumes from them after any end, in any later release."""

from __future__ import annotations

import hashlib
import itertools
import json
import os
from collections import defaultdict, deque
from collections.abc import Iterator
from contextlib import closing
from typing import NamedTuple

from dpfci.engines.options import Options
from dpfci.engines.protocol import Fork, Found, Prefix, Search
from dpfci.errors import InputError
from dpfci.results.folder import Part
from dpfci.results.sinks import Sink
from dpfci.scheduling import format1
from dpfci.scheduling.entries import (
    FORMAT,
    checksum_of,
    default_of,
    found_in,
    header_of,
    mark_in,
    piece_entry,
    root_entry,
)
from dpfci.scheduling.journal import Entry, Journal, Note
from dpfci.scheduling.marks import Mark, prefix_of
from dpfci.scheduling.open_shards import OpenShards
from dpfci.scheduling.pieces import Outcome
from dpfci.scheduling.task import Job


class _Piece(NamedTuple):
    """A journal record, without its marks and rows. Equal keys stand for equal marks under equal roots."""

    position: int
    root_position: int
    start_key: bytes
    reached_key: bytes
    work: int
    itemsets: int
    part: Part | None


class Resumed(NamedTuple):
    """Saved rows, which stay in the journal or in their parts until the merge reaches them."""

    pieces: list[_Piece]


def decider_in(folder: str | os.PathLike[str] | None, options: Options) -> str:
    """Return the `decider` of the search that began the checkpoint in a folder, or "" if there is none."""
    if folder is None:
        return ""
    with closing(Journal(folder)) as journal:
        header = journal.header() or {}
        if header.get("format") == 1:
            return "last" if options.traits.by_worlds else "first"
        notes = itertools.islice(journal.notes(), header.get("crc32") == checksum_of(header))
        return next((note.get("decider", "") for _, note in notes), "")


class Checkpoint:
    """The journal of the run that fills a sink. Another run's journal is refused, and left unchanged."""

    def __init__(self, journal: Journal, sink: Sink) -> None:
        self._journal, self._sink = journal, sink
        self._header = header_of(sink.provenance.data_hash, sink.provenance.options)
        self._pending: list[Entry] = []
        if (saved := journal.header()) is None:
            journal.begin(self._header)
        else:
            self._refuse_other(format1.migrated_header(saved) if saved.get("format") == 1 else saved)

    def resume(self, search: Search, open_shards: OpenShards) -> list[Outcome]:
        """Return the saved outcomes in order, with this search's own prefixes. Call this before `save`."""
        (root,) = open_shards.map(_root_fork, [None])
        self._pending = [root_entry(root, search.ordering.decider)]
        if (header := self._journal.header() or {})["format"] == 1:
            pieces = format1.migrated_pieces(self._journal, header, search, self._sink, open_shards)
            self._journal.rewrite(self._header, itertools.chain(self._pending, pieces))
        placed = self._place(_chains(list(self._pieces(search.ordering.decider))), open_shards)
        # A part that was missing once, and is back, overlaps the pieces that replaced it.
        disjoint: list[Outcome] = []
        for outcome in sorted(placed, key=lambda outcome: (outcome.start, -outcome.work)):
            if outcome.start < outcome.reached and (not disjoint or disjoint[-1].reached <= outcome.start):
                disjoint.append(outcome)
        return disjoint

    def rows(self, resumed: Resumed) -> Iterator[Found | Part]:
        return (piece.part or found_in(self._journal.load(piece.position)) for piece in resumed.pieces)

    def save(self, outcomes: list[Outcome]) -> None:
        entries = [
            piece_entry(*each.marks, each.work, each.itemsets, each.rows) for each in outcomes if each.marks
        ]
        if entries:
            entries, self._pending = self._pending + entries, []
        self._journal.append(entries)

    def _refuse_other(self, saved: Note) -> None:
        place, ours = f"`checkpoint` {self._journal.folder}", self._header
        if saved.get("crc32") != checksum_of(saved) or saved.get("format") != FORMAT:
            raise InputError(
                f"{place} is damaged, or is in a checkpoint format newer than {FORMAT}: name another "
                "folder, or upgrade dpfci if a later release wrote it"
            )
        pairs = {"the data's hash": (saved["data_hash"], ours["data_hash"])}
        if saved["data_hash"] != ours["data_hash"] and self._sink.has_hash(saved["data_hash"]):
            pairs.clear()
        for name in sorted(saved["options"] | ours["options"]):
            pairs[f"`{name}`"] = (
                saved["options"].get(name, default_of(name)),
                ours["options"].get(name, default_of(name)),
            )
        if differences := [
            f"{name} was {then}, and is now {now}" for name, (then, now) in pairs.items() if then != now
        ]:
            raise InputError(
                f"{place} belongs to another run: {'; '.join(differences)}. "
                "Repeat that run's data and options, or name another folder."
            )

    def _pieces(self, decider: str) -> Iterator[_Piece]:
        """Yield the records that were made under this decider, except those whose part is gone or damaged."""
        root_position, root_key = 0, b""
        for position, note in self._journal.notes():
            if "decider" in note:
                root = self._journal.load(position)[1]
                root_position, root_key = position, repr([codes.tolist() for codes in root]).encode()
                root_key = hashlib.sha256(root_key).digest() if note["decider"] == decider else b""
                continue
            part = Part(*note["part"]) if "part" in note else None
            if root_key and (part is None or self._sink.holds(part)):
                start, reached = (
                    hashlib.sha256(root_key + json.dumps(note[end]).encode()).digest()
                    for end in ("start", "reached")
                )
                yield _Piece(position, root_position, start, reached, note["work"], note["itemsets"], part)

    def _place(self, chains: list[deque[_Piece]], open_shards: OpenShards) -> Iterator[Outcome]:
        """Find both ends of each chain in the search. If an end has no prefix, drop its piece and retry."""
        roots = {
            at: Fork(*self._journal.load(at)[1])
            for at in {each.root_position for chain in chains for each in chain}
        }
        while chains:
            marks = [
                (roots[piece.root_position], mark_in(self._journal.load(piece.position)[0], end))
                for chain in chains
                for piece, end in ((chain[0], "start"), (chain[-1], "reached"))
            ]
            prefixes, unplaced = open_shards.map(_prefix, marks), []
            for chain, start, reached in zip(chains, prefixes[::2], prefixes[1::2], strict=True):
                if start and reached:
                    work, itemsets = sum(each.work for each in chain), sum(each.itemsets for each in chain)
                    yield Outcome(start, reached, work, itemsets, 0, Resumed(list(chain)))
                    continue
                if not start:
                    chain.popleft()
                if chain and not reached:
                    chain.pop()
                unplaced.append(chain)
            chains = [chain for chain in unplaced if chain]


def _chains(pieces: list[_Piece]) -> list[deque[_Piece]]:
    """Group the pieces into chains that adjoin, so that only a chain's two ends need to be looked up."""
    following: defaultdict[bytes, list[_Piece]] = defaultdict(list)
    for piece in pieces:
        following[piece.start_key].append(piece)
    ends, chains = {piece.reached_key for piece in pieces}, []
    for key in sorted(following, key=ends.__contains__):
        while following[key]:
            chains.append(chain := deque([following[key].pop()]))
            while later := following.get(chain[-1].reached_key):
                chain.append(later.pop())
    return chains


def _root_fork(job: Job, _: None) -> Fork | None:
    return job.search.fork(())


def _prefix(job: Job, marked: tuple[Fork, Mark]) -> Prefix | None:
    return prefix_of(job.search, *marked)
