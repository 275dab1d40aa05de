"""Kind closed on awkward data: probabilities near 0, near 1 and all equal; a million items; long rows."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
from measure import duration, medians, parse_arguments, print_table
from numpy.typing import NDArray

import dpfci
from dpfci import Database
from dpfci.generator.synthetic import draw_probabilities

Draw = Callable[[np.random.Generator, int], NDArray[np.float64]]

DRAWS: dict[str, Draw] = {
    "below 0.02": lambda rng, rows: rng.uniform(0, 0.02, rows),
    "above 0.998": lambda rng, rows: rng.uniform(0.998, 1, rows),
    "all 0.5": lambda rng, rows: np.full(rows, 0.5),
    "97% certain": lambda rng, rows: np.where(rng.random(rows) < 0.97, 1, rng.random(rows)),
}


def cases(folder: Path) -> Iterator[tuple[str, Database, int, float]]:
    rng = np.random.default_rng(0)
    for name, count in (("connect", 20000), ("bms2", 100)):
        database = dpfci.read(folder / "data" / "rows" / f"{name}.txt.gz")
        for shape, draw in DRAWS.items():
            drawn = draw(rng, len(database))
            redrawn = dataclasses.replace(database, row_probabilities=drawn)
            yield f"{name}, {shape}", redrawn, max(round(count * drawn.mean()), 4), 0.5
    low = dataclasses.replace(database, row_probabilities=draw_probabilities(len(database), 0.25, 0.01))
    yield "bms2, mean 0.25 and variance 0.01", low, 18, 0.3
    rows = rng.integers(1_000_000, size=(1_000_000, 5))
    yield "a million rows of 5 among a million items", Database.from_rows(rows, rng.random(len(rows))), 3, 0.5
    long_rows = [rng.choice(5000, 1000, replace=False) for _ in range(2000)]
    yield "2,000 rows of 1,000 among 5,000 items", Database.from_rows(long_rows, rng.random(2000)), 56, 0.5


def row(name: str, database: Database, min_support: int, min_probability: float) -> list[object]:
    run = partial(dpfci.mine, database, min_support, min_probability, progress=False)
    methods = run().to_arrow()["method"].to_pylist()
    elapsed = medians({name: run}, 3)[name]
    return [
        name,
        f"{min_support:,}",
        min_probability,
        f"{len(methods):,}",
        len(methods) - methods.count("exact"),
        duration(elapsed),
    ]


def main() -> None:
    folder, quick = parse_arguments(__doc__)
    header = ["data", "min_support", "min_probability", "itemsets", "not exact", "time"]
    print_table(
        "Awkward data", header, itertools.starmap(row, itertools.islice(cases(folder), 1 if quick else None))
    )


if __name__ == "__main__":
    main()
