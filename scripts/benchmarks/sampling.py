"""Karp-Luby beside drawing whole worlds the paper's number of times, for the same epsilon and delta.

dpfci's time is a whole `method="sample"` search, divided by the itemsets that it reports as sampled.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numba
import numpy as np
from measure import duration, medians, parse_arguments, print_table, seconds

import dpfci

EPSILON = DELTA = 0.1
"""The paper's defaults. With dpfci's, the worlds would take 480 times as long."""


@numba.njit
def closed_share(
    probabilities: Any, holds: Any, words: Any, itemset: Any, min_support: int, worlds: int
) -> float:
    """The share of worlds in which the itemset is frequent, and is all that its rows have in common."""
    hits, state, common = 0, 1, np.empty_like(itemset)
    limits, exists = (probabilities * 2.0**31).astype(np.int64), np.empty(len(probabilities), np.int64)
    for _ in range(worlds):
        support = 0
        for row in range(len(limits)):
            state = (
                state * 6364136223846793005 + 1442695040888963407
            )  # Knuth's generator, the cheapest there is
            exists[row] = (state >> 33 & 0x7FFFFFFF < limits[row]) & holds[row]
            support += exists[row]
        for word in range(len(common)):
            shared = -1
            for row in range(len(limits)):
                shared &= words[word, row] | exists[row] - 1
            common[word] = shared
        hits += support >= min_support and (common == itemset).all()
    return hits / worlds


def as_words(flags: Any) -> Any:
    return np.packbits(flags, axis=-1).view(np.int64)


def rows(folder: Path, quick: bool) -> Iterator[list[str]]:
    for name, min_support in (("chess", 1400), ("mushroom", 60))[: 1 if quick else None]:
        database = dpfci.read(folder / "data" / "rows" / f"{name}.txt.gz")
        mine = partial(
            dpfci.mine, database, min_support, 0.5, method="sample", epsilon=EPSILON, delta=DELTA, workers=1
        )
        sampled = [row for row in mine() if row["method"] == "sampled"]
        ours = medians({name: mine}, 3)[name] / len(sampled)

        codes = list(database.codes(sampled[len(sampled) // 2]["itemset"]))
        flags = np.zeros((len(database), -(-len(database.labels) // 64) * 64), bool)
        flags[np.repeat(np.arange(len(database)), np.diff(database.offsets)), database.items] = True
        holds, itemset = flags[:, codes].all(axis=1), np.isin(np.arange(flags.shape[1]), codes)
        draw = partial(
            closed_share,
            database.row_probabilities,
            holds,
            as_words(flags).T.copy(),
            as_words(itemset),
            min_support,
        )
        if abs(draw(2000) - sampled[len(sampled) // 2]["probability"]) > EPSILON + 0.05:
            raise SystemExit(f"{name}: the two samplers disagree")
        worlds = math.ceil(4 * (len(database.labels) - len(codes)) * math.log(2 / DELTA) / EPSILON**2)
        theirs = seconds(partial(draw, worlds))
        yield [
            name,
            f"{len(sampled):,}",
            duration(ours),
            f"{duration(theirs)} for {worlds:,}",
            f"{theirs / ours:,.0f}",
        ]


def main() -> None:
    header = ["data", "itemsets sampled", "Karp-Luby, each", "whole worlds, one itemset", "ratio"]
    print_table("Sampling", header, rows(*parse_arguments(__doc__)))


if __name__ == "__main__":
    main()
