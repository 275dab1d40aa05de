"""Time rival labels and versions beside the same data taken as independent, and as the records grow."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import psutil
from measure import duration, medians, parse_arguments, print_table

import dpfci
from dpfci.engines.kinds import KINDS
from dpfci.readers.loading import load_database

SORTS: dict[str, dict[str, Any]] = {
    "rival labels": {"exclusive": 10},
    "versions, whole rows": {"alternatives": 3},
    "versions, item probabilities": {"alternatives": 3, "on": "both"},
}
SHAPE, SHARE = "T10I4D{}P200", 0.0005


def _mine(database: Any, support: int, **options: Any) -> dpfci.Result:
    # A copy has none of the totals that a database keeps from earlier runs.
    return dpfci.mine(dataclasses.replace(database), support, progress=False, **options)


def _compared(runs: dict[str, Any], repeats: int) -> list[str]:
    counts = [f"{len(run()):,}" for run in runs.values()]
    first, second = medians(runs, repeats).values()
    return [counts[0], duration(first), counts[1], duration(second), f"{first / second:.2f}"]


def rival_rows(rows: int, repeats: int) -> Iterator[list[str]]:
    for name, options in SORTS.items():
        database = dpfci.generate(SHAPE.format(rows), **options)
        assert database is not None
        sides = {
            "rivals": database,
            "independent": load_database(database, alternatives=False, exclusive=False),
        }
        support = max(round(SHARE * len(database)), 10)
        for kind in KINDS:
            runs = {side: functools.partial(_mine, data, support, kind=kind) for side, data in sides.items()}
            yield [name, kind, *_compared(runs, repeats)]


def closed_rows(folder: Path, supports: tuple[int, ...], repeats: int) -> Iterator[list[str]]:
    for name in ("chess", "mushroom"):
        database = dpfci.read(folder / "data" / "items" / f"peterson-{name}.txt.gz")
        for support in supports:
            runs = {
                kind: functools.partial(_mine, database, support, kind=kind)
                for kind in ("closed", "frequent")
            }
            yield [name, f"{support}", *_compared(runs, repeats)]


def growth_rows(sizes: tuple[int, ...], repeats: int) -> Iterator[list[str]]:
    for records in sizes:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "data.txt")
            dpfci.generate(SHAPE.format(2 * records), alternatives=2, exclusive=10, output=path)
            read = functools.partial(dpfci.read, path)
            support = max(round(SHARE * records), 10)
            mine = functools.partial(_mine, read(), support)
            found = len(mine())
            times = medians({"read": read, "mine": mine}, repeats).values()
            peak = _peak_memory(path, support)
        yield [f"{records:,}", f"{found:,}", *map(duration, times), f"{peak / 1e6:,.0f} MB"]


def _peak_memory(path: Path, support: int) -> int:
    """Of the command line, in bytes, as seen every few milliseconds."""
    flags = ["-s", str(support), "-o", str(path.with_suffix(".parquet"))]
    process, peak = (
        psutil.Popen([sys.executable, "-m", "dpfci", "mine", str(path), *flags], stderr=subprocess.DEVNULL),
        0,
    )
    with contextlib.suppress(psutil.NoSuchProcess):
        while process.poll() is None:
            peak = max(peak, process.memory_info().rss)
            time.sleep(0.005)
    if process.wait():
        raise SystemExit("the command failed")
    return peak


def main() -> None:
    folder, quick = parse_arguments(__doc__)
    rows, repeats = (6000, 1) if quick else (150_000, 3)
    print_table(
        f"{SHAPE.format(rows)}, at a support of {SHARE:.2%} of the records",
        ["data", "kind", "itemsets", "time", "itemsets, independent", "time, independent", "ratio"],
        rival_rows(rows, repeats),
    )
    print_table(
        "Closed beside frequent itemsets of Peterson's files",
        ["data", "min_support", "closed", "time", "frequent", "time", "ratio"],
        closed_rows(folder, (1200,) if quick else (100, 400), repeats),
    )
    print_table(
        "Records of two versions, with rival labels",
        ["records", "itemsets", "reading", "mining", "peak memory of a whole run"],
        growth_rows((2000,) if quick else (100_000, 300_000, 1_000_000), repeats),
    )


if __name__ == "__main__":
    main()
