"""Data is corrected here, whole or in parts: each record becomes a few joint draws of its true labels.

A checked record becomes certain. Any other is drawn from the model of one fold, so that the errors on that
fold's checked records, which the model never saw, are a fair sample of its errors.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from dpfci.compiled.threads import in_threads, shares
from dpfci.correction import fitting, matching
from dpfci.correction.chain import Chain, Records, drawn, rows_of, scores_of
from dpfci.correction.sample import DRAWS, HELD_OUT_DRAWS, CheckedSample
from dpfci.database import arrays
from dpfci.database.draws import as_versions
from dpfci.database.packed import Packed, Parted
from dpfci.database.plain import PlainDatabase
from dpfci.errors import InputError
from dpfci.storage.part_store import PartStore
from dpfci.wording import counted, summary

_WORDS_AT_ONCE, _RECORDS_AT_ONCE = 1 << 21, 1 << 14


class _Correction(NamedTuple):
    chain: Chain
    numbers: NDArray[np.int64]
    truth: NDArray[np.bool_]
    """These are the checked records' ascending numbers, and their true labels."""
    keeps_marks: bool


def corrected(data: Parted, store: PartStore, truth: PlainDatabase) -> Parted:
    """The parts may be `Packed` or databases, and those of the outcome are `Packed`."""
    labels, rivals, origin = data[1:]
    if origin.sample is not None:
        raise InputError("this data has been corrected already: give `truth` with the scores themselves")

    def each_part(function: Callable[..., Any], firsts: Any, *arguments: Any) -> list[Any]:
        shared = store.share((function, labels, arguments))
        pairs = zip(data.parts, firsts, strict=False)
        return [store.submit(_on_part, shared, part, int(first)) for part, first in pairs]

    moments = list(store.fetch(each_part(_moments, [0] * len(data.parts)), 64))
    whole = matching.Moments.total(*moments)
    firsts = arrays.offsets_of([own.records for own in moments])
    matching.check_sample(truth, len(labels), whole.records)
    wanted = matching.ids_of(truth)
    found = list(store.fetch(each_part(matching.matches_in, firsts, wanted), 64))
    rows, numbers, places = matching.matched(found, wanted)
    held, kept = matching.true_labels(truth, labels, whole)
    if rivals is not None:
        matching.check_rivals(held, wanted, labels, rivals)
    held, checked = held[places], rows.unpacked(labels)
    matching.refuse_selection(matching.Moments.of(checked), whole, labels)

    records, chain = (
        Records.of(checked, 0)._replace(numbers=arrays.read_only(numbers)),
        fitting.unfitted(held, kept, rivals),
    )
    alone, given = scores_of(records, chain, held.astype(np.int64))
    held[:, kept] = alone[:, kept] > 0.5
    chain = fitting.fitted(chain, held, alone, given)
    words = drawn(records, chain, np.arange(len(held)) % fitting.FOLDS, HELD_OUT_DRAWS + 1)
    by_item = rows.chances is not None
    sample = CheckedSample.of(labels, whole.records, held, alone, words, kept, rivals, by_item)
    still = set(labels.take(arrays.to_arrow(np.flatnonzero(kept))).to_pylist())
    unknown = {label: own for label, own in (origin.unknown_columns or {}).items() if label in still}
    reading = summary(origin.reading, f"corrected by {counted(len(held), 'checked record')}")
    parts = each_part(_corrected_part, firsts, _Correction(chain, numbers, held, bool(unknown)))
    return Parted(
        parts, labels, None, origin._replace(reading=reading, unknown_columns=unknown, sample=sample)
    )


def _on_part(shared: tuple[Callable[..., Any], pa.Array, tuple[Any, ...]], part: Any, first: int) -> Any:
    function, labels, arguments = shared
    return function(part.unpacked(labels) if isinstance(part, Packed) else part, first, *arguments)


def _moments(part: PlainDatabase, _: int) -> matching.Moments:
    return matching.Moments.of(part)


def _corrected_part(part: PlainDatabase, first: int, correction: _Correction) -> Packed:
    every, (chain, numbers, truth, keeps_marks) = Records.of(part, first), correction

    def versions(some: slice) -> Packed:
        records = every.between(some)
        words = drawn(records, chain, records.numbers % fitting.FOLDS, DRAWS)
        checked = slice(*np.searchsorted(numbers, [first + some.start, first + some.stop]))
        words[numbers[checked] - first - some.start] = truth[checked] * ((1 << DRAWS) - 1)
        marks = part.unknown_marks if keeps_marks else None
        marks = marks and marks.take(arrays.to_arrow(records.starts[:-1].repeat(DRAWS)))
        return as_versions(*rows_of(words, DRAWS), np.arange(len(words) * DRAWS).reshape(-1, DRAWS), marks)

    most = min(max(_WORDS_AT_ONCE // len(chain.order), 1), _RECORDS_AT_ONCE)
    pieces = in_threads(versions, shares(len(part), _RECORDS_AT_ONCE, most) or [slice(0, 0)])
    return replace(Packed.joined(pieces), ids=part.row_ids)
