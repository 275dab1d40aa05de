"""Each transaction gets all its items, in the whole data's codes, and holds each of them once."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dpfci.compiled.jit import kernel
from dpfci.database import arrays
from dpfci.database.limits import check_size
from dpfci.readers.assemble.labels import Codebook
from dpfci.readers.assemble.regrouping import regrouped
from dpfci.readers.codes import MISSING, Encoded, paired
from dpfci.readers.faults import At, Fault
from dpfci.readers.options import CHOICES
from dpfci.readers.parts import Parts
from dpfci.readers.rows import ID, ORIGIN, RawRows, Role, one_for_each, plain_type
from dpfci.readers.schema import Schema

_ERROR, _MAX, _ANY = range(3)


class Tally(NamedTuple):
    """These are counts over the transactions of a part."""

    rows: int
    unbought: int
    least: float
    """This is the least probability of an item."""
    counts: NDArray[np.int64]
    """By code, the two columns count an item's entries, and those of them that are uncertain."""


def complete(parts: Parts, book: Codebook, schema: Schema) -> list[Tally]:
    """Make every row of the parts a whole transaction."""
    if schema.is_grouped and len(parts.held) > 1:
        parts.update(_recoded, book)
        bring_together(parts, ID)
    return parts.update(_tidied, book, schema.duplicates, schema.row_probability)


def ids_in(rows: RawRows, role: Role) -> Encoded:
    return Encoded.of(rows.carried[role])


def bring_together(parts: Parts, role: Role) -> None:
    """Put the rows that have the same value in this role into the same part."""
    parts.held = regrouped(parts.store, parts.held, parts.submit(ids_in, role))


def sorted_by(rows: RawRows, owners: Encoded) -> tuple[RawRows, NDArray[np.int64]]:
    """Return the rows with each owner's together, and where each owner's start."""
    starts = arrays.offsets_of(np.bincount(owners.codes, minlength=len(owners.labels)))
    in_order = (np.diff(owners.codes) >= 0).all()
    return rows if in_order else rows.take(np.argsort(owners.codes, kind="stable")), starts


def _conform(rows: RawRows, book: Codebook) -> None:
    """Give a part's values the types that all parts have."""
    carried = ((role, rows.carried[role], kind) for role, kind in book.types.items())
    rows.carried = {role: own if plain_type(own) == kind else own.cast(kind) for role, own, kind in carried}
    if book.uncertain and rows.chances is None:
        rows.chances = np.ones(len(rows.items))


def _recoded(rows: RawRows, book: Codebook) -> tuple[RawRows, None]:
    _conform(rows, book)
    rows.recode(book.codes_of(rows.labels))
    rows.labels = None
    return rows, None


def _merged(rows: RawRows, weights: Any) -> RawRows:
    """Make one row of the pieces of each transaction that came from different parts."""
    owners = ids_in(rows, ID)
    if len(owners.labels) == len(rows):
        return rows
    origins: Any = rows.carried.get(ORIGIN)
    carried = one_for_each(
        rows.carried, owners, lambda at: At(*divmod(origins[at].as_py(), 1 << 32)), weights
    )
    rows, starts = sorted_by(replace(rows, carried={}), owners)
    return replace(rows, offsets=rows.offsets[starts], carried=carried)


def _tidied(rows: RawRows, book: Codebook, duplicates: str, weights: Any) -> tuple[RawRows, Tally]:
    if rows.labels is None:
        rows = _merged(rows, weights)
    elif (book.codes == MISSING).any():
        _recoded(rows, book)
    _conform(rows, book)
    codes = np.arange(len(book.labels), dtype=np.int32) if rows.labels is None else book.codes_of(rows.labels)
    check_size(len(rows), "transactions")
    check_size(len(rows.items), "items in all transactions")
    unbought = 0
    if rows.amounts is not None:
        dropped, rows.amounts = np.flatnonzero(~_bought(rows, rows.amounts)), None
        rows.drop(dropped)
        unbought = len(dropped)
    chances = np.empty(0) if rows.chances is None else rows.chances
    latest = np.full(len(codes), -1, np.int32)
    counts = np.zeros((len(book.labels) if len(chances) else 0, 2), np.int64)
    rule = CHOICES["duplicates"].index(duplicates)
    row, entry = _tidy(rows.offsets, rows.items, chances, codes, latest, counts, rule)
    if row < len(rows):
        item = rows.items[entry]
        raise Fault(
            rows.at(row),
            f"item {book.labels[codes[item]].as_py()!r} comes twice, with probabilities "
            f"{chances[latest[item]]} and {chances[entry]}",
            "duplicates",
        )
    rows.items, rows.labels = rows.items[:entry], None
    rows.chances = None if rows.chances is None else chances[:entry]
    return rows, Tally(len(rows), unbought, float(chances[:entry].min(initial=1)), counts)


def _bought(rows: RawRows, amounts: NDArray[np.float64]) -> NDArray[np.bool_]:
    """Tell which entries have an amount above 0, of an item whose total in the transaction is above 0 too."""
    bought, returned = amounts > 0, np.flatnonzero(amounts < 0)
    if len(returned):
        owners = np.unique(np.searchsorted(rows.offsets, returned, "right") - 1)
        own = RawRows(rows.offsets, np.arange(len(amounts)), None).take(owners)
        pairs = paired(np.repeat(owners.astype(np.int32), np.diff(own.offsets)), rows.items[own.items])
        # 0.1 + 0.2 - 0.3 is nothing, whatever rounding leaves of it.
        totals, sizes = np.bincount(pairs, amounts[own.items]), np.bincount(pairs, abs(amounts[own.items]))
        bought[own.items] &= (totals > 1e-12 * sizes)[pairs]
    return bought


@kernel
def _tidy(
    offsets: NDArray[np.int64],
    items: NDArray[np.int32],
    chances: NDArray[np.float64],
    codes: NDArray[np.int32],
    latest: NDArray[np.int32],
    counts: NDArray[np.int64],
    duplicates: int,
) -> tuple[int, int]:
    """Recode the items in place, merging repeats and dropping those of probability 0.

    Return the numbers of rows and of entries kept; or the row and entry at which two probabilities clash.
    `latest[item]` is where the item was last written.
    """
    uncertain = len(chances) > 0
    kept = entry = 0
    for row in range(len(offsets) - 1):
        first, end, zeros = kept, offsets[row + 1], False
        while entry < end:
            item = np.uint32(items[np.uint64(entry)])
            earlier = latest[item]
            if earlier < first or earlier >= kept or (uncertain and items[earlier] != codes[item]):
                latest[item] = kept
                items[np.uint64(kept)] = codes[item]
                if uncertain:
                    chances[np.uint64(kept)] = chance = chances[np.uint64(entry)]
                    zeros |= chance == 0
                    counts[np.uint32(codes[item]), 0] += chance > 0
                    counts[np.uint32(codes[item]), 1] += (chance > 0) & (chance < 1)
                kept += 1
            elif uncertain:
                if duplicates == _ANY:
                    chances[earlier] += (1 - chances[earlier]) * chances[entry]
                elif duplicates == _ERROR and chances[earlier] != chances[entry]:
                    return row, entry
                elif chances[entry] > chances[earlier]:
                    chances[earlier] = chances[entry]
            entry += 1
        if zeros:
            last, kept = kept, first
            for position in range(first, last):
                items[kept], chances[kept] = items[position], chances[position]
                kept += chances[kept] > 0
        offsets[row + 1] = kept
    return len(offsets) - 1, kept
