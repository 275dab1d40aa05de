"""Time the mining of item probabilities: beside the published method, our Poisson mode, and PAMI.

Every peer's answer is compared with ours.
"""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import gzip
import io
import itertools
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import items_baseline
from measure import duration, medians, parse_arguments, print_table

import dpfci

NAMES = ("chess", "mushroom")
THRESHOLD = 0.9
SLICE_ITEMS = 10
"""PUFGrowth's time grows exponentially with the length of the rows, so it gets the first items only."""


def _path(folder: Path, name: str) -> Path:
    return folder / "data" / "items" / f"peterson-{name}.txt.gz"


def _mine(database: dpfci.Database, support: int, **options: Any) -> dpfci.Result:
    # A copy has none of the totals that a database keeps from earlier runs.
    return dpfci.mine(dataclasses.replace(database), support, THRESHOLD, progress=False, **options)


def exact_rows(folder: Path, supports: tuple[int, ...], limit: float, repeats: int) -> Iterator[list[str]]:
    for name in NAMES:
        database = dpfci.read(_path(folder, name))
        items_baseline.mine(database, len(database), THRESHOLD, 0.01)  # Compiles it.
        for support in supports:
            exact = functools.partial(_mine, database, support)
            answer = {database.codes(sorted(row["itemset"])): row["probabilistic_support"] for row in exact()}
            runs = {
                "poisson": functools.partial(exact, method="poisson"),
                "one": functools.partial(exact, workers=1),
            }
            ours = medians({"exact": exact, **runs}, repeats)
            start = time.perf_counter()
            published = items_baseline.mine(database, support, THRESHOLD, limit)
            elapsed = time.perf_counter() - start
            if published is not None and published != answer:
                raise SystemExit(f"{name} at {support}: the published method finds other itemsets")
            over = "over " if published is None else ""
            yield [
                name,
                f"{support}",
                f"{len(answer):,}",
                *map(duration, ours.values()),
                f"{ours['exact'] / ours['poisson']:.2f}",
                over + duration(elapsed),
                f"{over}{elapsed / ours['exact']:,.0f}",
            ]


def pami_rows(folder: Path, rows: int, support: int, repeats: int) -> Iterator[list[str]]:
    """Both sides start from the same file, in PAMI's form."""
    from PAMI.uncertainFrequentPattern.basic import PUFGrowth

    for name in NAMES:
        with tempfile.TemporaryDirectory() as scratch, gzip.open(_path(folder, name), "rt") as source:
            path = Path(scratch, "slice.txt")
            with path.open("w") as file:
                for line in itertools.islice(source, rows):
                    entries = (entry.split(":") for entry in line.split())
                    sides = zip(*(entry for entry in entries if int(entry[0]) <= SLICE_ITEMS), strict=True)
                    print(*map("\t".join, sides), sep=":", file=file)
            mine = functools.partial(dpfci.mine, path, min_expected_support=support, progress=False)
            answer = {frozenset(row["itemset"]) for row in mine()}
            ours = medians({"dpfci": mine}, repeats)["dpfci"]
            PUFGrowth._finalPatterns = {}  # It keeps an earlier run's candidates there.
            peer = PUFGrowth.PUFGrowth(str(path), support)
            with contextlib.redirect_stdout(io.StringIO()):
                peer.mine()
        theirs, elapsed = {frozenset(pattern.split()) for pattern in peer.getPatterns()}, peer.getRuntime()
        counts = f"{len(answer):,}", f"{len(answer ^ theirs):,}"
        yield [name, *counts, duration(ours), duration(elapsed), f"{elapsed / ours:,.1f}"]


def main() -> None:
    folder, quick = parse_arguments(__doc__)
    supports, limit, repeats = ((1800,), 2.0, 1) if quick else ((100, 200, 400, 800), 15.0, 15)
    print_table(
        f"Support-closed itemsets of Peterson's files, at probability {THRESHOLD}",
        [
            *("data", "min_support", "itemsets", "exact", "Poisson", "exact, one core", "exact / Poisson"),
            *("published method", "published / exact"),
        ],
        exact_rows(folder, supports, limit, repeats),
    )
    rows, support = (100, 20) if quick else (1000, 30)
    try:
        print_table(
            f"Expected support {support} in the first {rows:,} rows and {SLICE_ITEMS} items",
            ["data", "itemsets", "differing in PAMI", "dpfci", "PAMI's PUFGrowth", "PAMI / dpfci"],
            pami_rows(folder, rows, support, repeats),
        )
    except ImportError as error:
        print(f"\nNot run ({error}): `pip install --no-deps PAMI validators deprecated wrapt` adds it.")


if __name__ == "__main__":
    main()
