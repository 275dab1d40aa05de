"""Inputs on which time or memory might outgrow the data: each at two sizes, or beside a plain run."""

from __future__ import annotations

import multiprocessing
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from measure import duration, parse_arguments, print_table, seconds, with_memory

import dpfci

Run = Callable[[], Any]


def scores(rows: int) -> np.ndarray:
    """36 columns that follow four hidden factors."""
    rng = np.random.default_rng(0)
    loadings = rng.normal(size=(4, 36))
    return 1 / (1 + np.exp(0.5 - rng.normal(size=(rows, 4)) @ loadings - rng.normal(size=(rows, 36))))


def dense(rows: int, min_probability: float = 0.8) -> Run:
    matrix = scores(rows)
    return partial(dpfci.mine, matrix, 0.2, min_probability, exclusive=False, progress=False)


def explanation(rows: int) -> Run:
    database = dpfci.Database.from_frame(scores(rows), exclusive=False)
    return lambda: dpfci.explain(database, [0, 1], 0.1).to_text()


def long_row(items: int) -> Run:
    rows = [[f"item{number}" for number in range(items)]]
    return lambda: dpfci.mine(dpfci.Database.from_rows(rows, [0.9]), 1, progress=False)


def long_rules(items: int) -> Run:
    return dpfci.mine(dpfci.Database.from_rows([list(range(items))] * 2, [0.9, 0.9]), 1, 0.5).rules


GROWTH: dict[str, tuple[Callable[[int], Run], int]] = {
    "rows of 36 correlated scores": (dense, 100_000),
    "the same at `min_probability` 1": (partial(dense, min_probability=1), 100_000),
    "the same at `min_probability` 1e-9": (partial(dense, min_probability=1e-9), 100_000),
    "`explain` on the same": (explanation, 100_000),
    "items in one row": (long_row, 10_000),
    "items in one itemset, for its rules, whose own size grows 100 times": (long_rules, 500),
}


def measured(name: str, size: int) -> tuple[float, int]:
    """In a fresh process, so that no memory is left from an earlier run."""
    make, usual = GROWTH[name]
    make(usual // 10)()
    return with_memory(make(size))


def growth(shrink: int, repeats: int) -> Iterator[list[str]]:
    for name, (_, usual) in GROWTH.items():
        sizes = usual // shrink, 10 * usual // shrink
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
            runs = np.array(list(pool.map(partial(measured, name), sizes * repeats)))
        times, memories = np.median(runs.reshape(repeats, 2, 2), axis=0).T
        yield [
            name,
            "{:,} / {:,}".format(*sizes),
            " / ".join(map(duration, times)),
            f"{times[1] / times[0]:.1f}",
            "{:,.0f} / {:,.0f}".format(*memories),
        ]


def top_k(name: str, database: dpfci.Database, k: int, min_support: int) -> list[str]:
    """Beside an ordinary run that finds k itemsets or more, or all that there are."""
    ordinary = partial(dpfci.mine, database, min_support, progress=False)
    itemsets = len(ordinary())
    top, plain = seconds(partial(dpfci.mine, database, top_k=k, progress=False)), seconds(ordinary)
    return [name, f"{k:,}", duration(top), f"{duration(plain)} for {itemsets:,}", f"{top / plain:.1f}"]


def top_rows(folder: Path, quick: bool) -> Iterator[list[str]]:
    rng = np.random.default_rng(0)
    wide = dpfci.Database.from_frame(rng.random((60, 2000)) < 0.5, row_probability=rng.uniform(0.5, 1, 60))
    yield top_k("60 rows among 2,000 items", wide, 10 if quick else 1000, 18)
    retail = dpfci.read(folder / "data" / "rows" / "retail.txt.gz")
    yield top_k("retail", retail, *((1000, 200) if quick else (1_000_000, 1)))


def main() -> None:
    folder, quick = parse_arguments(__doc__)
    print_table(
        "Ten times the size",
        ["what grows", "sizes", "times", "ratio", "added MB"],
        growth(100, 1) if quick else growth(1, 3),
    )
    print_table(
        "Many best itemsets", ["data", "top_k", "time", "ordinary run", "ratio"], top_rows(folder, quick)
    )


if __name__ == "__main__":
    main()
