"""Time what an analyst waits for: start-up on a tiny input, `top_k` and `describe`."""

from __future__ import annotations

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from measure import duration, medians, parse_arguments, print_table, seconds

import dpfci

TABLE_II = "a b c d : 0.9\na b c : 0.6\na b c : 0.7\na b c d : 0.9\n"
AGEING = {"transaction": "entrez", "ignore": "class"}


def start_up(repeats: int) -> Iterator[tuple[str, ...]]:
    with tempfile.TemporaryDirectory() as folder:
        table = Path(folder, "table.txt")
        table.write_text(TABLE_II)
        commands = {
            "`import numba, dask, pyarrow`": ["-c", "import numba, dask, pyarrow"],
            "`dpfci mine` on Table II": ["-m", "dpfci", "mine", str(table), "--min-support", "2"],
            "`dpfci --help`": ["-m", "dpfci", "--help"],
        }
        runs = {
            name: partial(subprocess.run, [sys.executable, *words], check=True, capture_output=True)
            for name, words in commands.items()
        }
        in_process = {"`mine()` on Table II": partial(dpfci.mine, dpfci.read(table), 2)}
        medians({**runs, **in_process}, 1)
        times = medians(runs, repeats) | medians(in_process, 10 * repeats)
    imports = next(iter(times.values()))
    for name, elapsed in times.items():
        yield name, duration(elapsed), f"{elapsed / imports:.2g}"


def choosing(path: Path, repeats: int) -> tuple[str, ...]:
    database = dpfci.read(path, **(AGEING if ".csv" in path.suffixes else {}))
    # The highest support at which an ordinary run returns 300 itemsets.
    last = list(dpfci.mine(database, top_k=300))[-1]
    support = last.get("probabilistic_support", int(last["expected_support"]))
    while (itemsets := len(dpfci.mine(database, support))) < 300 and support > 1:
        support -= 1 + support // 1000
    runs = {
        "top": partial(dpfci.mine, database, top_k=100),
        "ordinary": partial(dpfci.mine, database, support),
    }
    top, ordinary = medians(runs, repeats).values()
    return (
        path.name.split(".")[0],
        duration(top),
        f"{duration(ordinary)} for {itemsets}",
        f"{top / ordinary:.2g}",
        duration(seconds(database.describe)),
    )


def main() -> None:
    folder, quick = parse_arguments(__doc__)
    paths = sorted(path for sort in ("rows", "items") for path in (folder / "data" / sort).iterdir())
    repeats = 1 if quick else 5
    print_table("A tiny input, warm", ("run", "time", "ratio to the imports"), start_up(repeats))
    print_table(
        "Choosing and narrowing, from a loaded database",
        ("data", "top 100", "ordinary run", "ratio", "describe"),
        (choosing(path, repeats) for path in paths[: 1 if quick else None]),
    )


if __name__ == "__main__":
    main()
