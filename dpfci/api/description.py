"""`describe` says what is in the data, and what the thresholds would give."""

from __future__ import annotations

import os
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from dpfci.api.foreground import foreground
from dpfci.api.overview import overview
from dpfci.api.request import CHECKS, READING, Request, refuse_unknown, within_reach
from dpfci.api.sources import WHERE, RunContext
from dpfci.database.base import AnyDatabase
from dpfci.database.plain import PlainDatabase
from dpfci.engines.options import Options
from dpfci.errors import InputError
from dpfci.readers.options import ReadOptions
from dpfci.results.labels import show
from dpfci.scheduling.estimate import Count, count_at, count_down
from dpfci.shards.database import ShardedDatabase
from dpfci.wording import counted

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from dpfci.correction.trust import Calibration, Dependence

_MINING = tuple(name for name in CHECKS if name not in ("min_support", "min_expected_support", "top_k"))
_COMMONEST, _LABELS_SHOWN = 10, 30
_BEYOND_CHANCE = 3.5
"""Among hundreds of labels or pairs, chance seldom gives so many standard deviations."""
_CLIFF = 1000
"""A cliff is a growth of the count by this factor, as the support falls by a fifth at most."""


def describe(data: Any, min_support: Any = None, **options: Any) -> Description:
    """Give the size, the probabilities, the commonest items, and the number of itemsets at several supports.

    `min_support` is a support, or a list of them, to count at; by default they are chosen to span the useful
    range. The other options are those of `mine` but for `top_k`, `output`, `checkpoint` and `progress`.
    """
    refuse_unknown(describe, options, _MINING + READING + WHERE)
    reading = {name: options.pop(name) for name in READING if name in options}
    context = RunContext.taken_from(options)
    if isinstance(min_support, str) or not isinstance(min_support, Iterable):
        min_support = [] if min_support is None else [min_support]
    asked = [Request.of(min_support=support, **options) for support in [1, *min_support]]
    with foreground(), context:
        database = context.open(data, ReadOptions.of(reading))
        base, *chosen = (request.options(database) for request in asked)
        base, supports = within_reach(base, database), [each.min_support for each in chosen]
        if isinstance(database, PlainDatabase):
            counts = count_at(database, base, supports) if supports else count_down(database, base)
        else:
            from dpfci.shards.counting import count_in_shards

            assert isinstance(database, ShardedDatabase)
            counts = count_in_shards(database, base, supports, context.execution.executor_factory)
        return Description(database, overview(database), base, counts)


@dataclass(frozen=True, eq=False, repr=False)
class Description:
    """This holds what `describe` found. It prints as a short report."""

    _database: AnyDatabase
    _overview: list[str]
    _options: Options
    counts: list[Count]
    """These are (min_support, itemsets, accuracy) at falling supports."""

    @property
    def commonest(self) -> list[tuple[Any, int, float]]:
        """These are (item, count, expected support) for the items of highest expected support."""
        database = self._database
        counts, supports = database.item_counts, database.item_expected_supports
        codes = np.argsort(-supports, kind="stable")[:_COMMONEST].tolist()
        return [(database.labels[code].as_py(), int(counts[code]), float(supports[code])) for code in codes]

    @cached_property
    def calibration(self) -> list[Calibration]:
        """With `truth`, this compares each label's scores with the checked records, the worst first."""
        from dpfci.correction.trust import calibrations

        return calibrations(self._sample)

    @cached_property
    def dependence(self) -> list[Dependence]:
        """With `truth`, these are the ten pairs of labels that are furthest from independence."""
        from dpfci.correction.trust import dependences

        return dependences(self._sample)

    @property
    def _sample(self) -> Any:
        if self._database.sample is None:
            raise InputError("only checked records show how far the scores can be trusted: give `truth`")
        return self._database.sample

    def plot(self, path: str | os.PathLike[str] | None = None) -> Figure:
        """Draw the labels' calibration and the dependent pairs, and save to `path` if given."""
        from dpfci.results.plots import plot_trust

        return plot_trust(self.calibration, self.dependence, path)

    def __repr__(self) -> str:
        size, options = max(len(self._database), 1), self._options
        items = [(show([item]), f"{count:,}", f"{mean:,.2f}") for item, count, mean in self.commonest]
        counts = [
            (f"{each.min_support:,}", f"{100 * each.min_support / size:.3g}%", _said(each))
            for each in self.counts
        ]
        return "\n".join(
            [
                *self._overview,
                "",
                "The commonest items:",
                *_table(("item", "count", "expected support"), items, left=1),
                "",
                f'Itemsets of `kind="{options.kind}"` at `min_probability` {options.min_probability}:',
                *_table(("min_support", "share", "itemsets"), counts),
                *self._cliff(),
                *(self._trust() if self._database.sample else ()),
            ]
        )

    def _trust(self) -> list[str]:
        labels, pairs, checked = self.calibration, self.dependence, self._database.sample.words.shape[1]
        off = sum(own.deviations > _BEYOND_CHANCE for own in labels)
        dependent = sum(abs(own.deviations) > _BEYOND_CHANCE for own in pairs)
        seen = [own.width for own in labels if own.seen]
        by_label = [
            (
                show([own.label]),
                f"{own.expected:,.1f}",
                f"{own.seen:,}",
                f"{own.error:.3f}",
                f"{own.deviations:.1f}",
            )
            for own in labels[:_LABELS_SHOWN]
        ]
        by_pair = [
            (show(own.labels), f"{own.expected:,.1f}", f"{own.seen:,}", f"{own.deviations:+.1f}")
            for own in pairs
        ]
        return [
            "",
            f"The figures above are those of the corrected data. By the {checked:,} checked records, the "
            f"scores of {off:,} of {counted(len(labels), 'label')} are off beyond chance.",
            f"With the scores, a typical label's interval is {np.median(seen or [1]):.0%} as wide as from "
            "the checked records alone.",
            "",
            "The labels that are calibrated worst:",
            *_table(
                ("label", "by its scores", "true", "mean error", "standard deviations"), by_label, left=1
            ),
            "",
            f"The pairs furthest from independence, {dependent} of them beyond chance:",
            *_table(("pair", "if independent", "true", "standard deviations"), by_pair, left=1),
        ]

    def _cliff(self) -> list[str]:
        for at, low in enumerate(self.counts):
            for high in reversed(self.counts[:at]):
                steep = low.itemsets > _CLIFF * max(high.itemsets, 100)
                if steep and high.accuracy != "at least" and low.min_support >= 0.8 * high.min_support:
                    return [
                        "",
                        f"A cliff: from support {high.min_support:,} to {low.min_support:,} the itemsets "
                        f"grow from {_said(high)} to {_said(low)}.",
                        "Stay above it, or narrow the search with `max_length` or `top_k`.",
                    ]
        return []


def _said(count: Count) -> str:
    number = f"{count.itemsets:,}" if count.itemsets < 1e13 else f"{count.itemsets:.0e}"
    return number if count.accuracy == "exactly" else f"{count.accuracy} {number}"


def _table(header: tuple[str, ...], rows: Iterable[tuple[str, ...]], left: int = 0) -> list[str]:
    """Return indented columns, of which the first `left` are flush left."""
    lines = [header, *rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return [
        "".join(f"  {cell:{'<' if at < left else '>'}{widths[at]}}" for at, cell in enumerate(line))
        for line in lines
    ]
