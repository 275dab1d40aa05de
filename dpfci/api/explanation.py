"""`explain` gives one itemset's values, and says why it is in a result or not."""

from __future__ import annotations

import os
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from dpfci.api import request
from dpfci.api.foreground import foreground
from dpfci.api.request import READING, Items
from dpfci.api.sources import WHERE, RunContext
from dpfci.clusters.execution import Execution
from dpfci.database.base import AnyDatabase
from dpfci.database.plain import PlainDatabase
from dpfci.engines.assessment import assess, to_itemset
from dpfci.engines.options import Options
from dpfci.engines.protocol import Assessment, Found
from dpfci.errors import InputError
from dpfci.readers.options import ReadOptions
from dpfci.results.batches import VERIFIED, Tabulator
from dpfci.results.labels import show
from dpfci.scheduling.task import TICK
from dpfci.shards.database import ShardedDatabase
from dpfci.shards.searching import finds_of

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MINING = tuple(name for name in request.CHECKS if name != "top_k")
_ABSORBERS_SHOWN = 5


def explain(
    data: Any,
    itemset: Items,
    min_support: int | float | str | None = None,
    min_probability: float | None = None,
    **options: Any,
) -> Explanation:
    """Give an itemset's values, however low, and say why `mine` reports it or leaves it out.

    The options are those of `mine` but for `top_k`, `output`, `checkpoint` and `progress`.
    """
    request.refuse_unknown(explain, options, _MINING + READING + WHERE)
    reading = {name: options.pop(name) for name in READING if name in options}
    context = RunContext.taken_from(options)
    asked = request.Request.of(min_support=min_support, min_probability=min_probability, **options)
    labels = request.labels("itemset", itemset)
    if not labels:
        raise InputError("the itemset is empty: name at least one item")
    with foreground(), context:
        database, positions = context.open(data, ReadOptions.of(reading)), None
        settled, codes = asked.options(database), tuple(sorted(set(database.codes(labels))))
        reachable, records = request.within_reach(settled, database), len(database)
        tabulator = Tabulator.of(database, settled)
        found = _closed_row(database, codes, reachable, context) if reachable.traits.by_worlds else None
        if isinstance(database, ShardedDatabase):
            from dpfci.shards.gathering import around

            database, positions = around(database, codes, reachable)
        assert isinstance(database, PlainDatabase)
        assessment = _assess(database, codes, reachable, records, found)
        row = {"expected_support": np.array([assessment.columns["expected_support"]])}
        row = tabulator.completed(Found(np.array([0, len(codes)]), np.array(codes), row)).columns
        assessment.columns.update({name: float(row[name][0]) for name in VERIFIED if name in row})
        return Explanation(database, settled, codes, assessment, positions)


def _closed_row(
    database: AnyDatabase, codes: tuple[int, ...], options: Options, context: RunContext
) -> Found:
    """Run the search that `mine` would, narrowed to the itemset, so that the bits are the same."""
    execution = context.execution if isinstance(database, ShardedDatabase) else Execution(workers=1)
    options = to_itemset(options, codes, len(database.labels))
    with finds_of(database, options, execution.executor_factory, threshold_prunes=False) as finds:
        return Found.joined(list(finds))


def _assess(database: PlainDatabase, codes: tuple[int, ...], options: Options, *known: Any) -> Assessment:
    # A hard itemset can take minutes in compiled code, where Ctrl-C would go unnoticed.
    pool, cancel = ThreadPoolExecutor(1), np.zeros(1, np.int32)
    try:
        assessing = pool.submit(assess, database, codes, options, cancel, *known)
        # One long wait would not notice it either, on Windows or once Polars is loaded.
        while wait([assessing], TICK).not_done:
            pass
        return assessing.result()
    finally:
        cancel[0] = 1
        pool.shutdown(wait=False)


@dataclass(frozen=True, eq=False, repr=False)
class Explanation:
    """This holds what `explain` found. It prints as a short report."""

    _database: PlainDatabase
    _options: Options
    _codes: tuple[int, ...]
    _assessment: Assessment
    _positions: NDArray[np.int64] | None = None
    """These are the records' positions in the data, if the database is only the itemset's rows."""

    @property
    def itemset(self) -> list[Any]:
        return self._labels(self._codes)

    @property
    def qualifies(self) -> bool:
        """Return whether `mine` reports the itemset, given the same options."""
        return self._assessment.qualifies and not self._narrowed_by

    @property
    def values(self) -> dict[str, Any]:
        """Return what the itemset's row of a result would hold, by column."""
        return dict(self._assessment.columns)

    @property
    def probability(self) -> float | None:
        """Return P(frequent and closed) for `closed`, else P(frequent), or None by expected support."""
        return self.values.get("probability", self.values.get("frequent_probability"))

    @property
    def error(self) -> float:
        """Return a bound on the error of a frequent closed probability, or 0 for the other kinds."""
        return float(self.values.get("error", 0.0))

    @property
    def method(self) -> str:
        return str(self.values.get("method", "poisson" if self._options.method == "poisson" else "exact"))

    @property
    def absorbers(self) -> list[tuple[Any, float]]:
        """Return the items that count against the itemset, strongest first, each with its value."""
        return [(self._labels([code])[0], value) for code, value in self._assessment.absorbers]

    @property
    def transactions(self) -> list[tuple[Any, float]]:
        """Return (id, probability) for each transaction that may hold the itemset, likeliest first.

        Where the data has no ids, a transaction goes by its position, counted from 0.
        """
        return self._transactions(None)

    def plot(self, path: str | os.PathLike[str] | None = None) -> Figure:
        """Draw the distribution of the itemset's support, and save it to `path` if given."""
        from dpfci.engines.tails.recurrence import support_distribution
        from dpfci.results.plots import plot_support

        threshold = self._options.min_support if self._options.min_expected_support is None else None
        with foreground():
            lowest, masses = support_distribution(self._holding[1])
        return plot_support(lowest, masses, threshold, self.itemset, path)

    def to_text(self, transactions: int | None = 10) -> str:
        """Return the report, with that many of the supporting transactions. None lists them all."""
        lines = [
            f"{{{show(self.itemset)}}} is {self._verdict}",
            f"({self._options.definition})",
            "",
            *_aligned([(name, _value(name, value)) for name, value in self.values.items()]),
        ]
        if absorbers := self.absorbers:
            shown = [(show([item]), f"{value:.7g}") for item, value in absorbers[:_ABSORBERS_SHOWN]]
            title = "Items that count against it" if self._assessment.qualifies else "Items that absorb it"
            lines += ["", f"{title}, with {self._options.traits.absorption}:", *_aligned(shown)]
        if listed := self._transactions(transactions):
            named = "position (from 0)" if self._database.row_ids is None else "id"
            shown = [(show([name]), f"{chance:.6g}") for name, chance in listed]
            lines += ["", f"Transactions that may hold it, by {named}, with the probability that they do:"]
            lines += _aligned(shown, len(self._holding[0]))
        return "\n".join(lines)

    def __repr__(self) -> str:
        return self.to_text()

    @property
    def _verdict(self) -> str:
        if self.qualifies:
            return "in the result."
        if self._assessment.qualifies:
            return f"not in the result: it meets the definition, but not `{self._narrowed_by}`."
        if not self._assessment.frequent:
            return "not in the result: it is too rare."
        if not (absorbers := self.absorbers):
            return "not in the result: it is frequent, but not likely enough to be closed as well."
        named = ", ".join(show([item]) for item, _ in absorbers[:_ABSORBERS_SHOWN])
        others = " and others" if len(absorbers) > _ABSORBERS_SHOWN else ""
        return f"not in the result: it is frequent, but absorbed by {named}{others}."

    @property
    def _narrowed_by(self) -> str:
        options, codes = self._options, set(self._codes)
        broken = {
            "min_length": len(codes) < options.min_length,
            "max_length": len(codes) > (options.max_length or len(codes)),
            "include": not codes.issuperset(options.include),
            "exclude": not codes.isdisjoint(options.exclude),
        }
        return next((name for name in broken if broken[name]), "")

    @cached_property
    def _holding(self) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
        return self._database.holding(self._codes)

    def _transactions(self, most: int | None) -> list[tuple[Any, float]]:
        rows, chances = self._holding
        order = np.arange(len(rows))
        if most and 0 < most < len(rows):
            order = np.flatnonzero(chances >= np.partition(chances, -most)[-most])
        order = order[np.argsort(-chances[order], kind="stable")[:most]]
        if (ids := self._database.row_ids) is not None:
            names = [ids[row].as_py() for row in rows[order].tolist()]
        else:
            names = (rows[order] if self._positions is None else self._positions[rows[order]]).tolist()
        return list(zip(names, chances[order].tolist(), strict=True))

    def _labels(self, codes: Any) -> list[Any]:
        return [self._database.labels[code].as_py() for code in codes]


def _value(name: str, value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.2g}" if name == "error" else f"{value:.7g}"
    return str(value)


def _aligned(pairs: list[tuple[str, str]], total: int = 0) -> list[str]:
    """Return two indented columns, and a line that says how many of `total` they leave out."""
    width = max(len(name) for name, _ in pairs)
    lines = [f"  {name:{width}}  {text}" for name, text in pairs]
    return [*lines, f"  and {total - len(pairs):,} more"] if total > len(pairs) else lines
