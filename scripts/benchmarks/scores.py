"""Time dense scores beside numpy's matrix product, through each interface, and measure their memory.

The yardstick is three multiply-adds for each reported itemset and row. It needs Linux on x86-64.
"""

from __future__ import annotations

import functools
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
from measure import duration, medians, parse_arguments, print_table, with_memory
from numpy.typing import NDArray
from peers import AVX2, process

ONE_CORE = AVX2 | {"OPENBLAS_CORETYPE": "Haswell", "OPENBLAS_NUM_THREADS": "1"}
SHAPES = ((100_000, 80, 0.08, 0.0036), (1_000_000, 36, 0.5, 0.115), (20_000, 500, 0.08, 0.016))
"""Each has its rows, its labels, their mean score, and a support that gives thousands of itemsets."""
LARGE = (4_000_000, 40, 0.3, 0.083)


def scores(rows: int, labels: int, mean: float) -> NDArray[np.float32]:
    """Return the sigmoid of eight normal factors, shifted to the given mean."""
    rng = np.random.default_rng(0)
    loadings = rng.normal(0, 0.5, (8, labels)).astype(np.float32)
    values = rng.standard_normal((rows, 8), np.float32) @ loadings
    shifts = np.linspace(-6, 1, 141, dtype=np.float32)
    means = [np.mean(1 / (1 + np.exp(-values[:2000] - shift))) for shift in shifts]
    values += shifts[np.searchsorted(means, mean)]
    np.exp(np.negative(values, out=values), out=values)
    return np.reciprocal(np.add(values, 1, out=values), out=values)


def beside_numpy(rows: int, labels: int, mean: float, share: float, repeats: int) -> list[str]:
    import dpfci

    matrix, square = scores(rows, labels, mean), np.ones((1000, 1000))
    database, mine = dpfci.Database.from_frame(matrix), functools.partial(dpfci.mine, workers=1)
    itemsets = len(mine(database, share))
    runs = {
        "product": lambda: square @ square,
        "database": lambda: mine(dpfci.Database.sharing(database), share),
        "array": lambda: mine(matrix, share),
    }
    product, *times = medians(runs, repeats).values()
    yardstick = 3 * itemsets * rows * product / 1e9
    ratios = (f"{duration(elapsed)}, {elapsed / yardstick:.1f}" for elapsed in times)
    return [f"{rows:,} × {labels}, mean {mean}", f"{itemsets:,}", duration(yardstick), *ratios]


def large_job(form: str, path: Path, share: float) -> list[str]:
    """Return the time and the peak of a fresh process. They include the data that it is given."""
    import pandas as pd

    import dpfci

    def given(rows: int | None) -> Any:
        matrix = np.array(np.load(path.with_suffix(".npy"), "r")[:rows])
        return matrix if form == "an array" else pd.DataFrame(matrix, copy=False).add_prefix("label ")

    dpfci.mine(given(100_000), share)
    data, found = path if form == "Parquet" else given(None), []
    elapsed, _ = with_memory(lambda: found.append(dpfci.mine(data, share, progress=False)))
    peak = int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) * 1024
    size = path.with_suffix(".npy").stat().st_size
    return [form, f"{len(found[0]):,}", duration(elapsed), f"{peak / 1e6:,.0f} MB", f"{peak / size:.1f}"]


def large_rows(rows: int, labels: int, mean: float, share: float) -> Iterator[list[str]]:
    import pandas as pd
    from distributed import Client, LocalCluster

    import dpfci

    with tempfile.TemporaryDirectory() as folder:
        path, matrix = Path(folder, "scores.parquet"), scores(rows, labels, mean)
        np.save(path.with_suffix(".npy"), matrix)
        pd.DataFrame(matrix).add_prefix("label ").to_parquet(path, row_group_size=100_000)
        del matrix
        for form in ("an array", "a frame", "Parquet"):
            for _ in range(2):  # The first run may compile.
                with process(2, {}) as fresh:
                    row = fresh.submit(large_job, form, path, share).result()
            yield row
        command = [sys.executable, "-m", "dpfci", "mine", path, "-s", str(share), "-o", f"{folder}/out.csv"]
        run = functools.partial(subprocess.run, command, check=True, stderr=subprocess.DEVNULL)
        yield ["Parquet, command line", "", duration(medians({"": run}, 1)[""]), "", ""]
        local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "memory_limit": "2GB"}
        with LocalCluster(n_workers=2, threads_per_worker=1, **local) as cluster, Client(cluster) as client:
            mine = functools.partial(dpfci.mine, path, share, client=client, progress=False)
            itemsets = len(mine())
            yield [
                "Parquet, two workers of 2 GB",
                f"{itemsets:,}",
                duration(medians({"": mine}, 1)[""]),
                "",
                "",
            ]


def main() -> None:
    _, quick = parse_arguments(__doc__)
    with patch.dict(os.environ, ONE_CORE), process(1, {}) as laptop:  # numpy reads these as it is imported.
        print_table(
            "Dense scores on one core with AVX2: time, and its ratio to the yardstick",
            ["scores", "itemsets", "yardstick", "from a `Database`", "from an array"],
            (
                laptop.submit(beside_numpy, *shape, 1 if quick else 5).result()
                for shape in SHAPES[: 3 - 2 * quick]
            ),
        )
    rows = LARGE[0] // (20 if quick else 1)
    print_table(
        f"{rows:,} rows of {LARGE[1]} float32 scores, on two cores",
        ["from", "itemsets", "time", "peak memory", "peak / data"],
        large_rows(rows, *LARGE[1:]),
    )


if __name__ == "__main__":
    main()
