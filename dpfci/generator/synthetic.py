"""Synthetic uncertain data is Quest rows with drawn probabilities, in memory or as a text file."""

from __future__ import annotations

import functools
import numbers
import os
from collections.abc import Iterator
from typing import IO, Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from dpfci.database import arrays
from dpfci.database.plain import PlainDatabase
from dpfci.errors import InputError
from dpfci.generator import outputs, quest
from dpfci.readers.loading import load_database
from dpfci.readers.rows import RECORD, WEIGHT, RawRows
from dpfci.wording import summary

_DEFAULTS = {"gaussian": (0.8, 0.1), "uniform": (0.5, 1 / 12)}
_STEPS = 10_000
"""Probabilities have four decimals, so that a file holds exactly the database."""
_MOST_RIVALS = 1000


def draw_probabilities(
    count: int,
    mean: float | None = None,
    variance: float | None = None,
    distribution: str = "gaussian",
    seed: int | np.random.Generator = 0,
) -> NDArray[np.float64]:
    """Draw probabilities of four decimals. One outside (0, 1] is drawn again, which moves the moments.

    By default, `gaussian` has mean 0.8 and variance 0.1, and `uniform` covers (0, 1].
    """
    if distribution not in _DEFAULTS:
        raise InputError(f"`distribution` must be gaussian or uniform, not {distribution!r}")
    mean = _DEFAULTS[distribution][0] if mean is None else mean
    variance = _DEFAULTS[distribution][1] if variance is None else variance
    if not (isinstance(mean, numbers.Real) and 1 / _STEPS <= mean <= 1):
        raise InputError(f"`mean` must be from {1 / _STEPS} to 1, not {mean!r}")
    if not (isinstance(variance, numbers.Real) and 0 <= variance <= 1):
        raise InputError(f"`variance` must be from 0 to 1, not {variance!r}")
    random = np.random.default_rng(seed)
    kept = np.empty(0)
    while missing := count - len(kept):
        if distribution == "gaussian":
            draws = random.normal(mean, variance**0.5, missing)
        else:
            draws = mean + (3 * variance) ** 0.5 * random.uniform(-1, 1, missing)
        kept = np.concatenate([kept, draws.compress((draws > 0.5 / _STEPS) & (draws <= 1))])
    return np.rint(kept * _STEPS) / _STEPS


class _Chunk(NamedTuple):
    """These are some rows, from number `first` on. Their probabilities are counted in steps."""

    first: int
    offsets: NDArray[np.int64]
    items: NDArray[np.int32]
    of_rows: NDArray[np.int32] | None
    of_items: NDArray[np.int32] | None


class Synthetic:
    """A name and a seed give these rows, with probabilities `on` rows, items or both. Take them once."""

    def __init__(
        self,
        name: str,
        on: str | None,
        seed: Any,
        alternatives: Any = None,
        exclusive: Any = None,
        **spread: Any,
    ) -> None:
        if on not in (None, "rows", "items", "both"):
            raise InputError(f"`on` must be rows, items or both, not {on!r}")
        if not isinstance(seed, numbers.Integral) or seed < 0:
            raise InputError(f"`seed` must be a whole number from 0 up, not {seed!r}")
        self._versions, self._rivals = _size("alternatives", alternatives), _size("exclusive", exclusive)
        self._on_items = on in ("items", "both") or self._rivals > 1
        self._on_rows = on in ("rows", "both") or self._versions > 1 or not self._on_items
        for_patterns, self._for_items, second = np.random.default_rng(int(seed)).spawn(3)
        self._for_rows = second if self._on_items else self._for_items
        draw_probabilities(0, **spread)
        self._spread, self._reading = spread, f"generated as {name} with seed {seed}"
        self._maker = quest.RowMaker(quest.Shape.named(name), for_patterns)
        self._labels = arrays.to_arrow(self._maker.numbers).cast(pa.string())
        self._group_of = (self._maker.numbers - 1) // self._rivals

    def database(self) -> PlainDatabase:
        lengths, items, of_rows, of_items = (
            arrays.GrowingArray(kind) for kind in (np.int32, np.int32, float, float)
        )
        used = np.zeros(len(self._labels), bool)
        for chunk in self._chunks():
            used[chunk.items] = True
            lengths.add(np.diff(chunk.offsets))
            items.add(chunk.items)
            for steps, values in ((chunk.of_rows, of_rows), (chunk.of_items, of_items)):
                if steps is not None:
                    np.divide(steps, _STEPS, out=values.more(len(steps)))
        labels, codes = self._labels, items.array
        if not used.all():
            labels = labels.take(arrays.to_arrow(np.flatnonzero(used)))
            codes = (np.cumsum(used, dtype=np.int32) - 1)[codes]
        rows = RawRows(
            arrays.offsets_of(lengths.array), codes, labels, of_items.array if self._on_items else None
        )
        if self._on_rows:
            rows.carried[WEIGHT] = arrays.to_arrow(of_rows.array)
        if self._versions > 1:
            rows.carried[RECORD] = self._records(0, lengths.size)
        rows.notes.rivals = list(self._groups())
        database = load_database(rows, exclusive=None if rows.notes.rivals else False)
        return PlainDatabase.sharing(database, reading=summary(self._reading, database.reading))

    def write(self, output: str | os.PathLike[str] | IO[bytes]) -> None:
        texts = (functools.partial(self._lines, chunk) for chunk in self._chunks())
        outputs.write(output, self._declarations(), texts)

    def _chunks(self) -> Iterator[_Chunk]:
        first = 0
        for offsets, items in self._maker.chunks():
            rows, of_rows, of_items = len(offsets) - 1, None, None
            if self._on_rows:
                of_rows = np.maximum(self._draw(rows, self._for_rows) // self._versions, 1)
            if self._on_items:
                of_items = self._draw(len(items), self._for_items)
                of_items = self._within_one(offsets, items, of_items) if self._rivals > 1 else of_items
            yield _Chunk(first, offsets, items, of_rows, of_items)
            first += rows

    def _draw(self, count: int, random: np.random.Generator) -> NDArray[np.int32]:
        return np.rint(draw_probabilities(count, **self._spread, seed=random) * _STEPS).astype(np.int32)

    def _within_one(
        self, offsets: NDArray[np.int64], items: NDArray[np.int32], steps: NDArray[np.int32]
    ) -> NDArray[np.int32]:
        """Scale back the rivals of a row that sum above 1, leaving each a step. They stand side by side."""
        opens = np.append(True, np.diff(self._group_of[items]) != 0)
        opens[offsets[:-1]] = True
        starts = np.flatnonzero(opens)
        sizes = np.diff(starts, append=len(items))
        totals, counts = np.repeat(np.add.reduceat(steps, starts), sizes), np.repeat(sizes, sizes)
        scaled = 1 + (steps - 1) * (_STEPS - counts) // np.maximum(totals - counts, 1)
        return np.where(totals > _STEPS, scaled, steps).astype(np.int32)

    def _groups(self) -> tuple[tuple[str, ...], ...]:
        if self._rivals == 1:
            return ()
        members = np.split(self._maker.numbers, np.flatnonzero(np.diff(self._group_of)) + 1)
        return tuple(tuple(map(str, group.tolist())) for group in members if len(group) > 1)

    def _records(self, first: int, rows: int) -> pa.Array:
        return arrays.to_arrow(np.arange(first, first + rows) // self._versions + 1).cast(pa.string())

    def _declarations(self) -> bytes:
        lines = ["@ALTERNATIVES"] * (self._versions > 1)
        lines += ["@EXCLUSIVE=" + " ".join(group) for group in self._groups()]
        return "".join(line + "\n" for line in lines).encode()

    @functools.cached_property
    def _pieces(self) -> pa.Array:
        """List the labels; and then each value within a line, at the end of one, and as a row's own."""
        values = [f"{step / _STEPS:g}" for step in range(_STEPS + 1)]
        # Before a row's probability, `a:1` would be a label.
        inner = [*values[:-1], "1.0"] if self._on_rows else values
        return arrays.strings_of(
            [label + (":" if self._on_items else " ") for label in self._labels.to_pylist()]
            + [value + " " for value in inner]
            + [value + "\n" for value in values]
            + [f": {value}\n" for value in values]
        )

    def _lines(self, chunk: _Chunk) -> pa.Buffer:
        """Write lines in the dpfci or the Peterson form, from a table of all their possible pieces."""
        pieces, offsets, order = self._pieces, chunk.offsets, chunk.items
        within, ending, own = (len(self._labels) + place * (_STEPS + 1) for place in range(3))
        if chunk.of_items is not None:
            offsets, order = 2 * offsets, np.column_stack([order, within + chunk.of_items]).ravel()
        if chunk.of_rows is None:
            order[offsets[1:] - 1] += ending - within
        else:
            order = np.insert(order, offsets[1:], own + chunk.of_rows)
        if self._versions > 1:
            rows = np.arange(len(offsets) - 1)
            order = np.insert(order, offsets[:-1] + rows, len(pieces) + rows)
            ids = pc.binary_replace_slice(self._records(chunk.first, len(rows)), 99, 99, " ")
            pieces = pa.concat_arrays([pieces, ids])
        text = pieces.take(arrays.to_arrow(order))
        return text.buffers()[2][: np.frombuffer(text.buffers()[1], np.int32)[len(text)]]


def _size(option: str, value: Any) -> int:
    if value is None:
        return 1
    if (
        isinstance(value, bool)
        or not isinstance(value, numbers.Integral)
        or not 1 <= int(value) <= _MOST_RIVALS
    ):
        raise InputError(f"`{option}` must be a whole number from 1 to {_MOST_RIVALS:,}, not {value!r}")
    return int(value)
