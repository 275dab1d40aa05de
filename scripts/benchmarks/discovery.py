"""What `discover`, significant rules and the report cost, and how often noise gives a finding."""

from __future__ import annotations

import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from distributed import Client, LocalCluster
from measure import duration, medians, parse_arguments, print_table
from scipy import sparse

import dpfci

FILES: dict[str, dict[str, Any]] = {
    "tables/groceries.csv.gz": {},
    "rows/retail.txt.gz": {},
    "rows/mushroom.txt.gz": {},
    "labelled/tmc2007-calibrated.csv.gz": {},
    "items/yeast-ageing.csv.gz": {"transaction": "entrez", "ignore": "class"},
}
LOOPBACK: dict[str, Any] = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": "127.0.0.1:0"}


def interfaces(folder: Path, repeats: int) -> Iterator[list[str]]:
    with (
        LocalCluster(2, threads_per_worker=1, scheduler_kwargs={"dashboard": False}, **LOOPBACK) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        for name, options in FILES.items():
            path, flags = folder / "data" / name, [f"--{key}={value}" for key, value in options.items()]
            command = [sys.executable, "-m", "dpfci", "discover", str(path), *flags]
            runs = {
                "Python": partial(dpfci.discover, path, **options),
                "command line": partial(subprocess.run, command, check=True, capture_output=True),
                "client": partial(dpfci.discover, path, client=client, **options),
            }
            found, *_ = (run() for run in runs.values())
            yield [path.name.split(".")[0], str(len(found)), *map(duration, medians(runs, repeats).values())]


def growth(quick: bool) -> Iterator[list[str]]:
    """Noise is the worst case, since the search then runs to its limits."""
    rng = np.random.default_rng(0)

    def correlated(rows: int) -> Any:
        factors = rng.standard_normal((rows, 24)) @ np.kron(np.eye(24), [3.0, 3.0])
        return dpfci.Database.from_frame(1 / (1 + np.exp(2 - factors - rng.standard_normal(factors.shape))))

    cases = {
        "rows of baskets (T10I4)": (100_000, lambda rows: dpfci.generate(f"T10I4D{rows // 1000}KP1000")),
        "rows of 48 correlated scores": (100_000, correlated),
        "rows of 50 independent scores": (10_000, lambda rows: rng.beta(0.3, 0.6, (rows, 50))),
        "independent items in 2,000 rows": (500, lambda items: rng.random((2000, items)) < 0.05),
    }
    for name, (size, make) in cases.items():
        sizes = (size // 10, size) if quick else (size, 10 * size)
        runs = {str(own): partial(dpfci.discover, make(own)) for own in sizes}
        runs[str(sizes[0])]()
        small, large = medians(runs, 1 if quick else 3).values()
        both = " / ".join(f"{own:,}" for own in sizes), f"{duration(small)} / {duration(large)}"
        yield [name, *both, f"{large / small:.1f}"]


def shuffled(folder: Path, runs: int) -> Iterator[list[str]]:
    """Each item of groceries is shuffled among the baskets, so that no association is left."""
    data, rng = dpfci.read(folder / "data/tables/groceries.csv.gz"), np.random.default_rng(0)
    held, found = sparse.csr_array((np.ones(len(data.items), bool), data.items, data.offsets)).toarray(), []
    for _ in range(runs):
        noise = pd.DataFrame(rng.permuted(held, axis=0))
        rules = dpfci.mine_rules(noise, 5, min_confidence=0.1, alpha=0.05)
        found.append([len(dpfci.discover(noise)) > 0, len(rules) > 0])
    yield [str(runs), *map(str, np.sum(found, axis=0))]


def report(folder: Path, repeats: int) -> Iterator[list[str]]:
    from playwright.sync_api import sync_playwright

    result = dpfci.mine(folder / "data/rows/retail.txt.gz", 5)
    with tempfile.TemporaryDirectory() as scratch, sync_playwright() as playwright:
        quiet, path = (
            ["--disable-background-networking", "--disable-component-update"],
            Path(scratch, "r.html"),
        )
        page = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=quiet).new_page()
        steps = {
            "write it": partial(result.write, path),
            "open it": partial(page.goto, path.as_uri()),
            "sort by a column": partial(page.click, "th button >> nth=4"),
            "search": partial(page.fill, "#search", "3"),
        }
        yield from ([name, duration(own)] for name, own in medians(steps, repeats).items())


def main() -> None:
    folder, quick = parse_arguments(__doc__)
    repeats, header = 1 if quick else 3, ["data", "findings", "Python", "command line", "client"]
    print_table("Discover", header, interfaces(folder, repeats))
    print_table("Discover on growing data", ["what grows", "sizes", "times", "ratio"], growth(quick))
    header = ["runs", "with a discovery", "with a significant rule"]
    print_table("Shuffled groceries", header, shuffled(folder, 5 if quick else 200))
    if shutil.which("chromium"):
        print_table("A report of 100,000 rows", ["step", "time"], report(folder, repeats))


if __name__ == "__main__":
    main()
