"""Every kind and method through Python, the command line and a client; then what one does with a result."""

from __future__ import annotations

import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from measure import duration, medians, parse_arguments, print_table

import dpfci
from dpfci.clusters.connection import connect

SPEC = Path(__file__).parents[2] / "cluster" / "local.yaml"
RUNS: list[tuple[str, dict[str, Any]]] = [
    ("rows/chess", {"min_support": 865, "min_probability": 0.5}),
    ("rows/chess", {"min_support": 1100, "method": "exact"}),
    ("rows/chess", {"min_support": 1100, "method": "sample"}),
    ("rows/chess", {"min_support": 1100, "kind": "frequent"}),
    ("rows/chess", {"min_support": 1100, "kind": "support-closed"}),
    ("rows/chess", {"min_support": 1100, "kind": "maximal"}),
    ("rows/retail", {"min_support": 5}),
    ("rows/retail", {"min_support": 5, "kind": "support-closed"}),
    ("rows/retail", {"min_support": 5, "kind": "maximal"}),
    ("items/peterson-mushroom", {"min_support": 60}),
    ("items/peterson-mushroom", {"min_support": 60, "method": "poisson"}),
    ("items/peterson-mushroom", {"min_support": 60, "kind": "maximal"}),
    ("items/peterson-mushroom", {"min_expected_support": 60}),
]


def interfaces(folder: Path, scratch: Path, quick: bool) -> Iterator[list[str]]:
    """Each reads the file, mines, and writes Parquet. The client's workers are already running."""
    output = scratch / "result.parquet"
    with connect(cluster=SPEC) as client:
        for name, options in RUNS[: 1 if quick else None]:
            path = folder / "data" / f"{name}.txt.gz"
            flags = [f"--{option.replace('_', '-')}={value}" for option, value in options.items()]
            command = [sys.executable, "-m", "dpfci", "mine", str(path), "-o", str(output), *flags]
            mine = partial(dpfci.mine, path, output=output, progress=False, **options)
            runs: dict[str, Callable[[], Any]] = {
                "python": partial(mine, workers=2),
                "command": partial(subprocess.run, command, check=True, capture_output=True),
                "client": partial(mine, client=client),
            }
            itemsets = len(runs["client"]())
            times = medians(runs, 1 if quick else 3).values()
            yield [f"{path.name.split('.')[0]} `{' '.join(flags)}`", f"{itemsets:,}", *map(duration, times)]


def uses(folder: Path, scratch: Path, quick: bool) -> Iterator[list[str]]:
    database = dpfci.read(folder / "data" / "rows" / "chess.txt.gz")
    result = dpfci.mine(database, 1500 if quick else 865, 0.5, progress=False)
    fewer = dpfci.mine(database, 1500 if quick else 1100, 0.5, progress=False)
    runs: dict[str, Callable[[], Any]] = {}
    for suffix in ("parquet", "csv", "jsonl", "txt"):
        path = scratch / f"result.{suffix}"
        runs[f"write {len(result):,} itemsets as .{suffix}"] = partial(result.write, path)
        runs[f"read them back from .{suffix}"] = lambda path=path: dpfci.read_result(path).to_arrow()  # type: ignore[misc]
    runs["`to_arrow` of them"] = result.to_arrow
    runs["`to_pandas` of them"] = result.to_pandas
    runs[f"{len(fewer.rules()):,} rules from {len(fewer):,} itemsets"] = fewer.rules
    runs["`explain` on chess"] = partial(dpfci.explain, database, ["29", "52", "58"], 865)
    runs["generate T10I4D1000KP1000 as text"] = partial(
        dpfci.generate, "T10I4D1000KP1000", output=scratch / "generated.txt"
    )
    for name, elapsed in medians(runs, 1 if quick else 3).items():
        yield [name, duration(elapsed)]


def main() -> None:
    folder, quick = parse_arguments(__doc__)
    with tempfile.TemporaryDirectory() as scratch:
        header = ["from a file to Parquet", "itemsets", "Python", "command line", "client"]
        print_table("Kinds, methods and interfaces", header, interfaces(folder, Path(scratch), quick))
        print_table(
            "Results, explain and the generator", ["step", "time"], uses(folder, Path(scratch), quick)
        )


if __name__ == "__main__":
    main()
