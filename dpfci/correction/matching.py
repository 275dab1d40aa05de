"""The checked records are matched with the data: by their ids, by their labels, and as a random sample."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from dpfci.compiled.elementary import portable_log
from dpfci.compiled.jit import kernel
from dpfci.correction.chain import Records
from dpfci.database import arrays
from dpfci.database.packed import Packed
from dpfci.database.plain import PlainDatabase
from dpfci.errors import InputError
from dpfci.wording import counted, printable

Flags = NDArray[np.bool_]

FEWEST, MOST_CELLS = 30, 50_000_000
"""A sample needs so many records, and its records times the labels may come to so many."""
_FALSE_ALARM = 1e-4
_WHOLE_RECORDS = ("the sum of its scores", "how far its scores are from 0 and 1")


class Moments(NamedTuple):
    """These are sums over records: of each label's score, and then of the measures in `_WHOLE_RECORDS`."""

    records: int
    totals: NDArray[np.float64]
    squares: NDArray[np.float64]
    greatest: NDArray[np.float64]

    @classmethod
    def of(cls, part: PlainDatabase) -> Moments:
        moments = cls(len(part), *np.zeros((3, len(part.labels) + len(_WHOLE_RECORDS))))
        _add_moments(Records.of(part, 0), np.zeros(len(moments.totals)), moments)
        return moments

    @classmethod
    def total(cls, *parts: Moments) -> Moments:
        records, totals, squares, greatest = zip(*parts, strict=True)
        return cls(sum(records), np.sum(totals, axis=0), np.sum(squares, axis=0), np.max(greatest, axis=0))


def _shown(values: pa.Array, chosen: Flags | None = None) -> str:
    some = values if chosen is None else values.take(arrays.to_arrow(np.flatnonzero(chosen)))
    return printable(", ".join(repr(own)[:60] for own in some[:3].to_pylist())) + (
        ", ..." if len(some) > 3 else ""
    )


def ids_of(records: PlainDatabase, first: int = 0) -> pa.Array:
    """Return the records' ids as text, with 7 for 7.0. Records that have none go by their positions."""
    ids = records.row_ids
    ids = arrays.to_arrow(np.arange(first, first + len(records))) if ids is None else ids
    return pc.replace_substring_regex(ids.cast(pa.string()), r"^([0-9]+)\.0$", r"\1")


def check_sample(truth: PlainDatabase, labels: int, records: int) -> None:
    ids = ids_of(truth)
    if len(truth) < min(FEWEST, max(records, 2)):
        raise InputError(
            f"`truth` has only {counted(len(truth), 'record')}: check {FEWEST} at least, and better 300"
        )
    if len(truth) * labels > MOST_CELLS:
        raise InputError(
            f"{len(truth):,} records of `truth` times {labels:,} labels are above the limit of "
            f"{MOST_CELLS:,}: give a random part of them"
        )
    chances = truth.item_probabilities
    if (truth.row_probabilities < 1).any() or (chances is not None and (chances < 1).any()):
        raise InputError(
            "`truth` has probabilities: give the items that were found to be there, as 0 and 1 or by name"
        )
    if not len(truth.items):
        raise InputError("no record of `truth` has any item: fill in the labels that were found")
    if truth.unknown_columns:
        raise InputError(
            f"`truth` has unknown cells for {_shown(arrays.strings_of(map(str, truth.unknown_columns)))}: "
            "fill them in. Or leave those records out, if they are unfinished by chance"
        )
    if ids.null_count or (truth.row_ids is None and len(truth) != records):
        raise InputError(
            "`truth` has records with no id: give it a column `id` with each one's id in the data, or else "
            "with its position there from 0"
        )
    if (again := arrays.to_numpy(pc.index_in(ids, ids), np.intp) != np.arange(len(ids))).any():
        raise InputError(f"`truth` has the ids {_shown(ids, again)} more than once: give each record once")


class Matches(NamedTuple):
    """These are the records of a part that have been checked."""

    rows: Packed
    numbers: NDArray[np.int64]
    places: NDArray[np.int64]
    """Each has its place in the sample here, or -1 if it is empty and has no id."""
    examples: pa.Array


def matches_in(part: PlainDatabase, first: int, wanted: pa.Array) -> Matches:
    """A transaction that `total` added may stand for any checked record that the data has no row for."""
    ids = ids_of(part, first)
    places = arrays.to_numpy(pc.index_in(ids, wanted), np.int64, -1)
    spare = np.flatnonzero(arrays.to_flags(ids.is_null()))[: 0 if len(part.items) else len(wanted)]
    records = np.union1d(np.flatnonzero(places >= 0), spare)
    return Matches(
        Packed.of(part).taken(records),
        records + first,
        places[records],
        arrays.strings_of(map(str, ids[:4].to_pylist())),
    )


def matched(found: list[Matches], wanted: pa.Array) -> tuple[Packed, NDArray[np.int64], NDArray[np.int64]]:
    """Return the data's checked records in its own order: their rows, numbers and places in the sample."""
    numbers, places = (np.concatenate([own[field] for own in found]) for field in (1, 2))
    counts = np.bincount(places + 1, minlength=len(wanted) + 1)
    lacking = np.flatnonzero(counts[1:] == 0)
    if (counts[1:] > 1).any():
        shown = _shown(wanted, counts[1:] > 1)
        raise InputError(f"the data has several records with the ids {shown}, so `truth` cannot be matched")
    if len(lacking) > counts[0] or len(lacking) == len(wanted):
        raise InputError(
            f"{len(lacking):,} of the {len(wanted):,} ids in `truth` match no record of the data, such as "
            f"{_shown(wanted, counts[1:] == 0)}. The data's are like "
            f"{_shown(found[0].examples)}. If it has no row for an empty record, give `total`"
        )
    places[np.flatnonzero(places < 0)[: len(lacking)]] = lacking
    kept = np.flatnonzero(places >= 0)
    return Packed.joined([own.rows for own in found]).taken(kept), numbers[kept], places[kept]


def true_labels(truth: PlainDatabase, labels: pa.Array, whole: Moments) -> tuple[Flags, Flags]:
    """Return which labels each checked record has; and which are certain and unchecked, such as a site."""
    names, own = labels.cast(pa.string()), truth.labels.cast(pa.string())
    # A column of classes gives labels such as `animal=cat`, where the data may have `cat`.
    bare = pc.replace_substring_regex(own, "^[^=]*=", "")
    found = (
        pc.index_in(case(each), case(names))
        for case in (pc.utf8_trim_whitespace, pc.utf8_lower)
        for each in (own, bare)
    )
    codes = arrays.to_numpy(pc.coalesce(*found), np.int64, -1)
    if (codes < 0).any():
        raise InputError(
            f"`truth` has labels that the data lacks: {_shown(own, codes < 0)}. The data's are like "
            f"{_shown(labels)}. Spell them alike, or take them out of `truth`"
        )
    held = np.zeros((len(truth), len(labels)), bool)
    held[np.arange(len(truth)).repeat(np.diff(truth.offsets)), codes[truth.items]] = True
    # A table that names only what was seen still shows which columns were checked.
    columns = {name.rpartition("=")[0] for name in own.to_pylist()} - {""}
    columns |= set() if truth.schema and truth.schema.has_item_columns else {""}
    unchecked = np.array([name.rpartition("=")[0] not in columns for name in names.to_pylist()])
    unchecked[codes] = False
    is_certain = (whole.totals - whole.squares <= 1e-9 * whole.totals)[: len(labels)]
    if (lacking := unchecked & ~is_certain).any():
        raise InputError(
            f"`truth` says nothing of the labels {_shown(labels, lacking)}: add or `ignore` them"
        )
    return held, unchecked


def check_rivals(held: Flags, ids: pa.Array, labels: pa.Array, groups: NDArray[np.int32]) -> None:
    records, items = np.nonzero(held & (groups >= 0))
    keys, counts = np.unique(records << 32 | groups[items], return_counts=True)
    for record, group in (divmod(int(key), 1 << 32) for key in keys[counts > 1]):
        raise InputError(
            f"in `truth`, record {ids[record].as_py()!r} has the rival labels "
            f"{_shown(labels, held[record] & (groups == group))} together: mend it, or change `exclusive`"
        )


def refuse_selection(sample: Moments, whole: Moments, labels: pa.Array) -> None:
    """Refuse a sample whose mean of some measure is beyond Bernstein's bound for a random one."""
    mean, size = whole.totals / whole.records, sample.records
    variance = np.maximum(whole.squares / whole.records - mean * mean, 0) * (1 - size / whole.records)
    nats, own = portable_log(2 * len(mean) / _FALSE_ALARM) / size, sample.totals / size
    third = np.where(own > mean, whole.greatest - mean, mean) * nats / 3
    excess = abs(own - mean) / (third + np.sqrt(third * third + 2 * nats * variance) + 1e-9)
    if excess[worst := int(excess.argmax())] > 1:
        measure = [*(f"its score of {label!r}" for label in labels.to_pylist()), *_WHOLE_RECORDS][worst]
        raise InputError(
            printable(
                f"`truth` is not a random sample of the data. On average, {measure} is {own[worst]:.3g} "
            )
            + f"for a checked record and {mean[worst]:.3g} for any. Check records that are drawn at random, "
            "whatever their scores"
        )


@kernel
def _add_moments(records: Records, scores: NDArray[np.float64], moments: Moments) -> None:
    rows, whole = records.rows, len(scores) - len(_WHOLE_RECORDS)
    for record in range(moments.records):
        first, last = records.starts[record], records.starts[record + 1]
        for row in range(first, last):
            for entry in range(rows.offsets[row], rows.offsets[row + 1]):
                scores[rows.numbers[entry]] += records.chances[row] * (
                    rows.chances[entry] if len(rows.chances) else 1.0
                )
        for entry in range(rows.offsets[first], rows.offsets[last] + len(_WHOLE_RECORDS)):
            beyond = entry - rows.offsets[last]
            measure = rows.numbers[entry] if beyond < 0 else whole + beyond
            score, scores[measure] = scores[measure], 0.0
            moments.totals[measure] += score
            moments.squares[measure] += score * score
            moments.greatest[measure] = max(moments.greatest[measure], score)
            if beyond < 0:
                scores[whole] += score
                scores[whole + 1] += score * (1.0 - score)
