"""dpfci beside pyfim, which finds the closed itemsets of certain data in C and computes no probability.

Both start from the same Python lists and end with their result in memory.
"""

from __future__ import annotations

import gzip
import multiprocessing
import statistics
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import fim
from measure import duration, medians, parse_arguments, print_table, seconds

Rows = list[list[str]]


@dataclass(frozen=True)
class Case:
    name: str
    min_support: int
    count: int
    """pyfim's support, which gives it about the same candidates."""
    probabilities: str = "as in the file"


CASES = [
    Case("mushroom", 10, 20),
    Case("chess", 865, 1300),
    Case("connect", 11332, 17000),
    Case("accidents-10k", 1331, 2000),
    Case("retail", 4, 8),
    Case("bms2", 13, 20),
    Case("t10i4d100k", 7, 10),
]
CERTAIN = [replace(case, min_support=case.count, probabilities="certain") for case in CASES]
# Nothing was tuned on these: other supports, and probabilities of mean 3/4.
REDRAWN = [
    Case(case.name, round(count * 0.75), count, "uniform")
    for case, count in zip(CASES, (60, 1500, 24000, 1600, 16, 32, 40), strict=True)
]


def load(folder: Path, case: Case) -> tuple[Rows, list[float] | None]:
    import numpy as np

    with gzip.open(folder / "data" / "rows" / f"{case.name}.txt.gz", "rt") as lines:
        halves = [line.split(":") for line in lines]
    rows = [items.split() for items, _ in halves]
    if case.probabilities == "uniform":
        return rows, np.random.default_rng(1).uniform(0.5, 1, len(rows)).tolist()
    return rows, None if case.probabilities == "certain" else [float(number) for _, number in halves]


def ours(rows: Rows, probabilities: list[float] | None, case: Case, workers: int) -> Any:
    import dpfci

    database = dpfci.Database.from_rows(rows, probabilities)
    return dpfci.mine(database, case.min_support, 0.5, workers=workers, progress=False)


def theirs(algorithm: str, rows: Rows, case: Case, report: str = "a") -> Any:
    return getattr(fim, algorithm)(rows, target="c", supp=-case.count, report=report)


def added_memory(folder: Path, case: Case, algorithm: str) -> int:
    """In a fresh process: the megabytes that one run adds to the lists and the warm libraries."""

    def status(field: str) -> int:
        return int(Path("/proc/self/status").read_text().split(f"{field}:")[1].split()[0])

    rows, probabilities = load(folder, case)
    run: Callable[[], Any] = partial(theirs, algorithm, [*rows, []], case)
    if algorithm == "dpfci":
        ours([["a"]], [0.9], Case("", 1, 1), 2)
        run = partial(ours, rows, probabilities, case, 2)
    Path("/proc/self/clear_refs").write_text("5")
    before = status("VmRSS")
    run()
    return (status("VmHWM") - before) >> 10


def compare(
    folder: Path, cases: list[Case], repeats: int, ratios: dict[str, list[float]]
) -> Iterator[list[str]]:
    """A table row for each case. `ratios` gets its ratios on two cores, on one, and to pyfim's count."""
    for case in cases:
        rows, probabilities = load(folder, case)
        padded = [*rows, []]  # Without an empty row, pyfim leaves out the itemset that all rows hold.
        found = len(ours(rows, probabilities, case, 2))
        algorithm = min(("fpgrowth", "eclat"), key=lambda name: seconds(partial(theirs, name, padded, case)))
        runs = {
            "two": partial(ours, rows, probabilities, case, 2),
            "pyfim": partial(theirs, algorithm, padded, case),
            "one": partial(ours, rows, probabilities, case, 1),
            "count": partial(theirs, algorithm, padded, case, "#"),
        }
        times = medians(runs, repeats)
        ratios[case.name] = [
            times["pyfim"] / times["two"],
            times["pyfim"] / times["one"],
            times["count"] / times["two"],
        ]
        closed_sets = int(sum(runs["count"]().values()))
        if case.probabilities == "certain" and found != closed_sets:
            raise SystemExit(f"{case.name}: dpfci finds {found} closed itemsets, and pyfim {closed_sets}")
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
            memory = [pool.submit(added_memory, folder, case, name).result() for name in ("dpfci", algorithm)]
        yield [
            case.name,
            f"{case.min_support:,} / {case.count:,}",
            f"{found:,} / {closed_sets:,}",
            duration(times["two"]),
            f"{duration(times['pyfim'])} ({algorithm})",
            f"**{ratios[case.name][0]:.2f}**",
            *(f"{ratio:.2f}" for ratio in ratios[case.name][1:]),
            "{} / {}".format(*memory),
        ]
    means = [statistics.geometric_mean(column) for column in zip(*ratios.values(), strict=True)]
    yield ["geometric mean", "", "", "", "", f"**{means[0]:.2f}**", f"{means[1]:.2f}", f"{means[2]:.2f}", ""]


def chart(ratios: dict[str, list[float]], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 3.4), layout="constrained")
    axes = figure.subplots()
    labels = ("two cores", "one core", "two cores, against pyfim only counting")
    for column, (label, colour) in enumerate(zip(labels, ("#1f5fa8", "#8db7e0", "#b5b5b5"), strict=True)):
        places = [place + 0.28 * (column - 1) for place in range(len(ratios))]
        bars = axes.bar(places, [row[column] for row in ratios.values()], 0.27, label=label, color=colour)
        axes.bar_label(bars, fmt="%.1f", fontsize=8)
    axes.axhline(1, color="black", linewidth=0.8, zorder=0)
    axes.set_xticks(range(len(ratios)), list(ratios))
    axes.set_ylabel("pyfim's time / dpfci's time")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    figure.savefig(path, dpi=100)


def main() -> None:
    folder, quick = parse_arguments(__doc__)
    header = ["data", "support: ours / pyfim's", "itemsets: ours / pyfim's", "dpfci", "pyfim", "ratio"]
    header += ["on one core", "to counting only", "added MB: ours / pyfim's"]
    tables = {"Beside pyfim": CASES, "Other supports and probabilities": REDRAWN, "Certain data": CERTAIN}
    for title, cases in list(tables.items())[: 1 if quick else None]:
        ratios: dict[str, list[float]] = {}
        repeats = 1 if quick else 5 if cases is CASES else 3
        print_table(title, header, compare(folder, cases, repeats, ratios))
        if cases is CASES:
            chart(ratios, Path("pyfim.png"))


if __name__ == "__main__":
    main()
