"""dpfci beside the fastest miners of certain data, pyfim (C) and rusket (Rust), core for core.

The timings run in processes of their own: one pinned to a core and compiled for AVX2, as on an ordinary
laptop, and one with two cores and all that this processor has. It needs Linux on x86-64.
"""

from __future__ import annotations

import multiprocessing
import os
import statistics
import sys
from collections.abc import Iterator
from concurrent.futures import Executor, ProcessPoolExecutor
from contextlib import ExitStack
from pathlib import Path

from contests import COUNTS, WORKS, Outcome, contest, from_file
from measure import argument_parser, duration, print_table

AVX2 = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx2,+fma,+bmi,+bmi2,+popcnt,+lzcnt"}
ON_TWO_CORES = "`closed`, two cores with this processor's widest vectors"
CHART = Path(__file__).parents[2] / "docs" / "figures" / "pyfim.png"

Outcomes = dict[str, dict[str, Outcome]]
"""By work, and then by data set."""


def _set_up(cores: int, environment: dict[str, str], checkout: Path | None) -> None:
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:cores])
    os.environ.update(environment)
    if checkout:
        sys.path.insert(0, str(checkout.resolve()))


def process(cores: int, environment: dict[str, str], checkout: Path | None = None) -> Executor:
    return ProcessPoolExecutor(
        1, multiprocessing.get_context("spawn"), _set_up, (cores, environment, checkout)
    )


def measured(folder: Path, names: list[str], repeats: int) -> Outcomes:
    outcomes: Outcomes = {title: {} for title in (*WORKS, ON_TWO_CORES)}
    with process(1, AVX2) as laptop, process(2, {}) as native:
        for name in names:
            print(f"timing {name}", file=sys.stderr, flush=True)
            for title, work in WORKS.items():
                outcomes[title][name] = laptop.submit(contest, folder, name, work, 1, repeats).result()
            both = native.submit(contest, folder, name, WORKS["`closed`"], 2, repeats)
            outcomes[ON_TWO_CORES][name] = both.result()
    return outcomes


def mean_ratio(by_data: dict[str, Outcome]) -> float:
    return statistics.geometric_mean(outcome.ratio for outcome in by_data.values())


def summary(outcomes: Outcomes) -> Iterator[list[str]]:
    for title, by_data in outcomes.items():
        work, lowest = WORKS.get(title, WORKS["`closed`"]), min(by_data, key=lambda name: by_data[name].ratio)
        yield [
            title,
            f"{work.peer}, {work.peer_kind}",
            f"**{mean_ratio(by_data):.2f}**",
            f"{by_data[lowest].ratio:.2f} ({lowest})",
        ]


def details(by_data: dict[str, Outcome]) -> Iterator[list[str]]:
    for name, outcome in by_data.items():
        ours, theirs, algorithm = outcome
        yield [
            name,
            f"{ours.support:,} / {theirs.support:,}",
            f"{ours.itemsets:,} / {theirs.itemsets:,}",
            duration(ours.seconds),
            f"{duration(theirs.seconds)} ({algorithm})",
            f"{outcome.ratio:.2f}",
        ]


def item_rows(folder: Path, baseline: Path | None, supports: list[int], repeats: int) -> Iterator[list[str]]:
    with ExitStack() as stack:
        checkouts = [None, baseline] if baseline else [None]
        sides = [stack.enter_context(process(1, AVX2, checkout)) for checkout in checkouts]
        for name, support in ((name, support) for name in ("chess", "mushroom") for support in supports):
            path = folder / "data" / "items" / f"peterson-{name}.txt.gz"
            rounds = [
                [side.submit(from_file, path, support).result() for side in sides] for _ in range(repeats)
            ]
            if len({run.itemsets for run in rounds[0]}) > 1:
                raise SystemExit(f"{name} at {support}: the baseline finds another number of itemsets")
            times = [statistics.median(run.seconds for run in runs) for runs in zip(*rounds, strict=True)]
            ratios = [f"{other / times[0]:.2f}" for other in times[1:]]
            yield [name, f"{support}", f"{rounds[0][0].itemsets:,}", *map(duration, times), *ratios]


def chart(outcomes: Outcomes, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 5), layout="constrained")
    axes = figure.subplots()
    places = range(len(outcomes))
    means = [mean_ratio(by_data) for by_data in outcomes.values()]
    axes.barh(places, means, 0.7, color="#d3e2f2", label="geometric mean")
    for name, marker in zip(outcomes[ON_TWO_CORES], "osD^vPX", strict=False):
        ratios = [by_data[name].ratio for by_data in outcomes.values()]
        axes.scatter(ratios, places, 24, marker=marker, label=name, zorder=3)
    axes.set_xscale("log")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.axvline(1, color="black", linewidth=0.8)
    titles = [title.replace("`", "").replace(" with ", "\nwith ") for title in outcomes]
    axes.set_yticks(places, [f"{title}: {mean:.2f}" for title, mean in zip(titles, means, strict=True)])
    axes.invert_yaxis()
    axes.set_xlabel("the peer's time / dpfci's time, on one core with AVX2 unless stated")
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(frameon=False, loc="outside right upper", fontsize=8)
    figure.savefig(path, dpi=100)


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument(
        "--baseline", type=Path, help="another checkout of dpfci, to time on Peterson's files"
    )
    arguments = parser.parse_args()
    folder, quick, baseline = arguments.folder, arguments.quick, arguments.baseline
    if baseline and not (baseline / "dpfci" / "__init__.py").exists():
        parser.error(f"{baseline} is no checkout of dpfci")
    outcomes = measured(folder, list(COUNTS)[: 1 if quick else None], 1 if quick else 3)
    header = ["work", "peer, on certain data", "geometric mean", "lowest"]
    print_table("The peer's time over dpfci's, on one core with AVX2", header, summary(outcomes))
    header = ["data", "support: ours / peer's", "itemsets: ours / peer's", "dpfci", "peer", "ratio"]
    for title, by_data in outcomes.items():
        print_table(title, header, details(by_data))
    chart(outcomes, Path(CHART.name) if quick else CHART)
    print_table(
        "Peterson's files, from the file to the support-closed itemsets at probability 0.9",
        ["data", "min_support", "itemsets", "time", *["baseline", "ratio"] * bool(baseline)],
        item_rows(folder, baseline, *(([400], 1) if quick else ([100, 400], 5))),
    )


if __name__ == "__main__":
    main()
