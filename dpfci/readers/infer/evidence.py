"""Inference sees a table through its first rows, and through facts about all its rows.

Both are the same however the table is cut into parts, and so is everything that is inferred from them.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow.compute as pc

from dpfci.readers import cells
from dpfci.readers.assemble.regrouping import count_distinct
from dpfci.readers.codes import MISSING, Encoded, combined
from dpfci.readers.columns import Column, Entries, kept
from dpfci.readers.faults import At
from dpfci.readers.names import ID, is_like, plain
from dpfci.readers.parts import Fact
from dpfci.readers.table import Table

SAMPLE_ROWS, SAMPLE_CELLS = 5000, 2_000_000
HEAD, FEW = 200, 5
"""The cells of so many rows are compared with one another. Among so few rows, anything may be chance."""
_PROBE = 64
_STAND_INS = np.array(
    [sign * (10.0**digits - 1) for digits in range(2, 9) for sign in (-1, 1)] + [-999.9, -99.9, -32768]
)
"""People write these numbers where a value is unknown."""


def sample_rows(width: int) -> int:
    return min(SAMPLE_ROWS, max(SAMPLE_CELLS // max(width, 1), HEAD))


class Stats(NamedTuple):
    """These count a column's cells by what they hold. Those that none of them counts are 0."""

    unknown: int = 0
    words: int = 0
    ones: int = 0
    fractions: int = 0
    outside: int = 0
    """These are the numbers outside [0, 1]."""
    uneven: int = 0
    """These are the numbers that are not whole."""
    stand_ins: Any = Counter()  # noqa: RUF012 (it is never changed)
    bounds: tuple[float, ...] = ()
    """These are the least and the greatest number that is not 0 and not a stand-in."""
    odd: tuple[tuple[At, str], ...] = ()
    """This is the first cell that is a word or lies outside [0, 1]."""

    def __add__(self, later: Any) -> Stats:  # type: ignore[override]
        total = Stats(*(own + other for own, other in zip(self, later, strict=True)))
        bounds = total.bounds and (min(total.bounds), max(total.bounds))
        return total._replace(bounds=bounds, odd=total.odd[:1])

    @property
    def numbers(self) -> int:
        """Return how many numbers are not 0."""
        return self.ones + self.fractions + self.outside

    @property
    def nearly_all_probabilities(self) -> bool:
        """Among a handful of numbers one may be out, and two among a dozen."""
        return self.fractions >= self.outside <= max(1, min(2, self.numbers / 6), self.numbers / 10)


def _stats(table: Table, name: Any, thousands: str | None) -> Stats:
    column = table[name]
    rows, values, unknown = column.entries if thousands is None else Entries.of(column.numbers(thousands))
    if values is None:
        return Stats(unknown, ones=len(rows), bounds=(1.0,) if len(rows) else ())
    low, high, ones = float(values.min()), float(values.max()), int(np.count_nonzero(values == 1))
    if 0 < low <= high <= 1:
        return Stats(unknown, 0, ones, len(rows) - ones, 0, len(rows) - ones, bounds=(low, high))
    odd = (values < 0) | (values > 1)
    first, numbers = rows[odd.argmax()], values[np.isfinite(values)]
    words = len(values) - len(numbers)
    outside, uneven = int(odd.sum()) - words, int(np.count_nonzero(numbers != np.floor(numbers)))
    marked = np.isin(numbers, _STAND_INS[(low <= _STAND_INS) & (high >= _STAND_INS)])
    usual, stand_ins = numbers[~marked], Counter(numbers[marked].tolist())
    bounds = (float(usual.min()), float(usual.max())) if len(usual) else ()
    first_odd = ((column.at(first), column.spelling(first)[:60]),)
    fractions = len(numbers) - ones - outside
    return Stats(unknown, words, ones, fractions, outside, uneven, stand_ins, bounds, first_odd)


def _commas(table: Table, name: Any) -> Counter[bool]:
    """Count the cells with a comma, by whether it could stand between thousands."""
    column = table[name].present
    if column.is_plain or not column.typed or not pc.any(pc.match_substring(column.values, ",")).as_py():
        return Counter()
    words = cells.without_ledger_marks(column.encoded.labels, "")
    grouped = cells.matching(words, cells.THOUSANDS % ",")
    return Counter({True: grouped, False: cells.matching(words, ",") - grouped})


def _ids(table: Table, *names: Any) -> Encoded:
    codes, labels = combined([table[name].encoded for name in names])
    return Encoded(codes[codes != MISSING] if codes.min(initial=0) == MISSING else codes, labels)


class Evidence:
    def __init__(self, table: Table, size: int, ask: Callable[[Sequence[Fact]], list[Any]]) -> None:
        """The first `size` rows of the table are the sample. `ask` gives facts about all the data."""
        self.table, self.size, self.ask = table, size, ask
        _, self.rows, titles, _ = ask([Fact(Table.shape)])[0]
        self.fields = [
            Field(self, name, title) for name, title in titles.items() if name != "" or name in table
        ]

    def close(self) -> None:
        """Fields and keys refer back to this, which would keep the whole table in memory during a search."""
        for own in (*self.fields, self):
            vars(own).clear()

    def one(self, measure: Callable[..., Any], *arguments: Any) -> Any:
        return self.ask([Fact(measure, arguments)])[0]

    def look_at(self, fields: Iterable[Field]) -> None:
        """Have the numbers in several columns counted in one pass."""
        self.ask([Fact(_stats, (field.name, None)) for field in fields if not field.obvious])


class Field:
    """This is what is known of a column."""

    def __init__(self, evidence: Evidence, name: Any, title: Any) -> None:
        self.evidence, self.name, self.title, self.plain = evidence, name, title, plain(title)
        self.column = evidence.table[name]

    @kept
    def sample(self) -> Column:
        return self.first(self.evidence.size)

    def first(self, rows: int) -> Column:
        rows = min(rows, self.evidence.size)
        return self.column.head(rows) if rows < self.evidence.table.rows else self.column

    @property
    def readable(self) -> bool:
        return self.column.readable

    @kept
    def obvious(self) -> str:
        """Return the content, if the source or the first cells settle it."""
        if declared := self.column.declared:
            return "words" if declared == "words" else "flags"
        if not self.readable:
            return "words"
        if not self.column.holds_text:
            return ""
        numbers = self.first(_PROBE).present.numbers("")
        words = np.count_nonzero(numbers == cells.WORD)
        return "words" if words > FEW and 2 * words > np.count_nonzero(~np.isnan(numbers)) else ""

    @kept
    def stats(self) -> Stats:
        if self.obvious == "words":
            return Stats(words=self.evidence.rows)
        return Stats._make(self.evidence.one(_stats, self.name, None))

    @kept
    def content(self) -> str:
        """Return "flags" for only 0 and 1, "fractions" for numbers in [0, 1], other "numbers", or "words"."""
        if self.obvious:
            return self.obvious
        stats = self.stats
        # A few words among probabilities are slips, which decoding points out.
        if stats.words and (stats.outside or 2 * stats.words >= self.evidence.rows - stats.unknown):
            return "words"
        return "numbers" if stats.outside else "fractions" if stats.fractions else "flags"

    @property
    def is_mistyped(self) -> bool:
        """Tell whether it holds probabilities but for a few numbers."""
        return self.content == "numbers" and self.stats.nearly_all_probabilities

    @property
    def holds_scores(self) -> bool:
        return self.content == "fractions" or self.is_mistyped

    @property
    def holds_labels(self) -> bool:
        return self.content in ("words", "numbers")

    def thousands(self, decimal_commas: bool = False) -> str:
        """Commas part thousands if all stand so, unless the file has decimal ones. Then points do."""
        commas = self.evidence.one(_commas, self.name) if self.column.typed else Counter()
        return "." if commas[False] or (commas[True] and decimal_commas) else "," if commas[True] else ""

    def as_amounts(self, thousands: str) -> Stats:
        """Return the counts where numbers are read as in ledgers."""
        if self.obvious or not (self.column.typed and (thousands or self.stats.words)):
            return self.stats
        return Stats._make(self.evidence.one(_stats, self.name, thousands))

    @kept
    def key(self) -> Key:
        return Key([self])

    @property
    def names_rows(self) -> bool:
        """Tell whether each row has a value of its own. So may a few small amounts, by chance."""
        rows = self.evidence.rows
        if not self.readable or (self.content == "numbers" and self.stats.numbers + 1 < rows):
            return False
        if len(self.sample.present.encoded.labels) < self.evidence.size or self.key.distinct < rows:
            return False
        is_likely = self.content == "words" or rows > FEW or self.is_like(f".*{ID}")
        return is_likely or bool((self.sample.numbers() >= 10).all())

    def is_like(self, pattern: str) -> bool:
        return is_like(self.title, pattern)

    def all_match(self, pattern: str) -> bool:
        labels = self.sample.present.encoded.labels[:1000]
        return cells.matching(labels, pattern) == len(labels) > 0


def zeros(fields: Iterable[Field]) -> float:
    """Return the share of the cells that are 0 or empty, in the columns of numbers."""
    shares = [1 - field.stats.numbers / field.evidence.rows for field in fields if field.content != "words"]
    return sum(shares) / max(len(shares), 1)


class Key:
    """A key is one column, or several that make an id together."""

    def __init__(self, fields: list[Field]) -> None:
        self.fields, self.names, self.evidence = fields, [field.name for field in fields], fields[0].evidence

    @kept
    def sample(self) -> Encoded:
        return combined([field.sample.encoded for field in self.fields])

    @kept
    def sample_counts(self) -> tuple[int, int]:
        return int(np.count_nonzero(self.sample.codes != MISSING)), len(self.sample.labels)

    @kept
    def all_counts(self) -> tuple[int, int]:
        """Return the numbers of rows with an id, and of different ids."""
        if self.evidence.size == self.evidence.rows:
            return self.sample_counts
        return self.evidence.ask([Fact(_ids, tuple(self.names), count_distinct)])[0]  # type: ignore[no-any-return]

    @kept
    def counts(self) -> tuple[int, int]:
        """The sample tells, unless most of its ids differ: then their repeats may lie far apart."""
        rows, distinct = self.sample_counts
        return self.all_counts if 2 * distinct > rows or not rows else self.sample_counts

    @property
    def distinct(self) -> int:
        return self.counts[1]

    @property
    def rows_each(self) -> float:
        return self.counts[0] / max(self.distinct, 1)

    @property
    def repeats(self) -> bool:
        return self.sample_counts[0] > self.sample_counts[1] or self.rows_each > 1

    @property
    def is_scattered(self) -> bool:
        """Tell whether the ids repeat, but seldom within the sample."""
        return self.rows_each > 1.2 * self.sample_counts[0] / max(self.sample_counts[1], 1)
