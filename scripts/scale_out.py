"""Measure how dpfci scales on the cluster of a spec, and write scale_out.md and scale_out.png.

    python scripts/scale_out.py --out DIR [--cluster SPEC.yaml] [--parts speedup ...] [--dense FILE] [--quick]

The data is generated, or repeated from FILE; the largest part needs 30 GB of disk.
Memory is each process's peak resident size, which is read from Linux's /proc.
"""

from __future__ import annotations

import argparse
import os
import platform
import tempfile
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import yaml
from scale_jobs import (
    SupportFinder,
    Use,
    afresh,
    cluster_of,
    digest_of,
    mine_file,
    repeat_rows,
    resize,
    timed,
    use,
    write_scores,
)

import dpfci

DENSE = "T20I10D100KP40"
"""The model of the timed jobs. Their support is chosen on the spot, to make them last long enough."""
GB = 1e9


class Line(NamedTuple):
    """A row of the table. The rows of a part that have a `bar` also make its chart."""

    what: str
    measured: str
    target: str = ""
    met: bool | None = None
    bar: float | None = None


def speedup(given: argparse.Namespace) -> Iterator[Line]:
    """Seconds for one job"""
    database = dpfci.generate(DENSE, seed=1)
    assert database is not None
    finder = SupportFinder(database)
    short, on_two = finder.lower_until(0.5 if given.quick else 10)
    long, on_threads = finder.lower_until(1 if given.quick else 30)
    seconds = {("threads", 2): on_two, ("threads", 1): timed(database, short, workers=1)[0]}
    with cluster_of(given.cluster, 2) as client:
        on_cluster = timed(database, long, client=client)[0]
        if (cores := sum(client.nthreads().values())) != 2:
            on_threads = timed(database, long, workers=cores)[0]
        for count in (2, 1):
            resize(client, count)
            seconds["distributed", count] = timed(database, short, client=client)[0]
    for way in ("threads", "distributed"):
        one, two = seconds[way, 1], seconds[way, 2]
        yield Line(f"{way}, 1 worker", f"{one:.1f} s ({DENSE}, support {short})", bar=one)
        measured = f"{two:.1f} s, {one / two:.2f} times as fast"
        yield Line(f"{way}, 2 workers", measured, "1.8 times, on 10 s", one / two >= 1.8 and two >= 10, two)
    yield Line(f"longer job, {cores} threads", f"{on_threads:.1f} s (support {long})", bar=on_threads)
    measured = f"{on_cluster:.1f} s, {on_cluster / on_threads - 1:+.1%}"
    met = on_cluster <= 1.15 * on_threads and on_threads >= 30
    yield Line("longer job, distributed", measured, "within 15%, on 30 s", met, on_cluster)


def rows(given: argparse.Namespace) -> Iterator[Line]:
    """Peak GB of a worker, by rows"""
    before = None
    for count in (10_000, 100_000) if given.quick else (100_000, 1_000_000, 10_000_000):
        used = afresh(use, given.cluster, f"T10I4D{count // 1000}KP1000", 0.001)
        measured = (
            f"{used.seconds:.2f} s, {used.itemsets:,} itemsets; worker {used.worker_bytes / GB:.2f} GB, "
            f"coordinator and scheduler {used.coordinator_bytes / GB:.2f} GB"
        )
        yield Line(
            f"{count:,} rows", measured, "3 GB a worker", used.worker_bytes <= 3 * GB, used.worker_bytes / GB
        )
        if before:
            slower, larger = used.seconds / before.seconds, used.worker_bytes / before.worker_bytes
            measured = f"{slower:.1f} times the time, {larger:.1f} times the memory"
            yield Line("against a tenth of the rows", measured, "10 times", max(slower, larger) <= 10)
        before = used


def limited(given: argparse.Namespace, folder: str, memory: str) -> Path:
    """Write the spec with this memory for local workers, and the small file that warms them up."""
    spec, path = yaml.safe_load(given.cluster.read_text()), Path(folder, "limited.yaml").absolute()
    if spec["class"].endswith("LocalCluster"):
        spec["options"]["memory_limit"] = memory
    path.write_text(yaml.safe_dump(spec))
    dpfci.generate("T10I4D5KP1000", seed=1, output=path.with_name("small.txt"))
    return path


def line(what: str, used: Use, target: str = "", met: bool = True) -> Line:
    peak = max(used.coordinator_bytes, used.worker_bytes) / GB
    measured = f"{used.seconds:.1f} s, {used.itemsets:,} itemsets"
    measured += f"; coordinator {used.coordinator_bytes / GB:.2f} GB"
    measured += f", worker {used.worker_bytes / GB:.2f} GB" if used.worker_bytes else ""
    return Line(what, measured, target and f"2 GB, {target}", met and peak <= 2 if target else None, peak)


def sharded(given: argparse.Namespace) -> Iterator[Line]:
    """Peak GB of any process, on data in shards"""
    thousands, forced = (10, True) if given.quick else (1000, None)
    with tempfile.TemporaryDirectory(dir=given.out) as name:
        small, path = limited(given, name, "2GB"), Path(name, "rows.txt").absolute()

        def compared(what: str, support: float) -> Generator[Line, None, Use]:
            whole, bits = afresh(mine_file, None, path, support, False)
            yield line(f"{what}, in memory on two threads", whole)
            used, same = afresh(mine_file, small, path, support, forced)
            met = same == bits and used.seconds <= 2 * whole.seconds
            yield line(f"{what}, on two workers of 2 GB", used, "twice the time, the same bits", met)
            return used

        dpfci.generate(f"T10I4D{30 * thousands}KP1000", seed=1, output=path)
        before = yield from compared(f"{30_000 * thousands:,} rows", 0.001)
        yield line(
            f"{30_000 * thousands:,} rows, from disk on two threads",
            afresh(mine_file, None, path, 0.001, True)[0],
        )
        dpfci.generate(f"T10I4D{100 * thousands}KP1000", seed=1, output=path)
        used = afresh(mine_file, small, path, 0.001, forced)[0]
        met = used.seconds <= 1.1 * before.seconds * 100 / 30
        yield line(
            f"{100_000 * thousands:,} rows, on two workers of 2 GB", used, "linear within a tenth", met
        )
        if given.dense:
            repeat_rows(given.dense, 20_000 * thousands, path)
            yield from compared(f"{given.dense.name.split('.')[0]} as {20_000 * thousands:,} rows", 0.4)


def scores(given: argparse.Namespace) -> Iterator[Line]:
    """Peak GB of any process, on dense scores"""
    rows, support = 500 if given.quick else 125_000, 0.09
    with tempfile.TemporaryDirectory(dir=given.out) as name:
        small, path = limited(given, name, "1.5GB"), Path(name, "scores").absolute()
        write_scores(path, range(50), rows)
        whole, bits = afresh(mine_file, None, path, support, False)
        yield line(f"{50 * rows:,} rows, in memory on two threads", whole)
        ways, before = {"from disk on two threads": None, "on two workers of 1.5 GB": small}, {}
        for where, spec in ways.items():
            before[where], same = afresh(mine_file, spec, path, support, True)
            met = same == bits and before[where].seconds <= 1.5 * whole.seconds
            yield line(
                f"{50 * rows:,} rows, {where}", before[where], "1.5 times the time, the same bits", met
            )
        write_scores(path, range(50, 200), rows)
        digests = set()
        for where, spec in ways.items():
            used, digest = afresh(mine_file, spec, path, support, True)
            digests.add(digest)
            met = used.seconds <= 5 * before[where].seconds and len(digests) == 1
            yield line(f"{200 * rows:,} rows, {where}", used, "five times the time, the same bits", met)


def commonest(given: argparse.Namespace) -> Iterator[Line]:
    """Peak GB of any process, with one item in every row"""
    rows = 100_000 if given.quick else 100_000_000
    with tempfile.TemporaryDirectory(dir=given.out) as name:
        small, path = limited(given, name, "2GB"), Path(name, "rows.txt").absolute()
        dpfci.generate("T5I3D100KP1000", seed=1, output=path)
        path.write_text("".join(f"0000 {row}\n" for row in path.read_text().splitlines()))
        repeat_rows(path, rows, path)
        used = afresh(mine_file, small, path, 0.002, True)[0]
        yield line(f"{rows:,} rows, on two workers of 2 GB", used, "no refusal")


def tasks(given: argparse.Namespace) -> Iterator[Line]:
    """Tasks of a real scheduler for each partition"""
    import dask.dataframe as dd
    import pandas as pd

    rng = np.random.default_rng(1)
    for count in (4, 20) if given.quick else (32, 64, 128, 2000):
        ids = rng.integers(100 * count, size=500 * count)
        frame = pd.DataFrame({"transaction": ids, "item": rng.zipf(1.3, len(ids)) % 3000}).drop_duplicates()
        with cluster_of(given.cluster, 2) as client, tempfile.TemporaryDirectory(dir=given.out) as name:
            dd.from_pandas(frame, npartitions=count).to_parquet(
                name, write_index=False, compute_kwargs={"scheduler": "sync"}
            )
            before = client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.n_tasks)
            seconds, itemsets = timed(dd.read_parquet(name), 0.01, client=client, sharded=True)
            made = client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.n_tasks) - before
        measured = f"{made:,} tasks, {made / count:.0f} each; {seconds:.1f} s, {itemsets:,} itemsets"
        yield Line(f"a scattered long table in {count:,} partitions", measured, bar=made / count)


def stream(given: argparse.Namespace) -> Iterator[Line]:
    """Peak GB while streaming"""
    for what, name in (("folder", "parts/"), ("one file", "all.parquet")):
        with tempfile.TemporaryDirectory(dir=given.out) as scratch:
            output = os.path.join(os.path.abspath(scratch), name)
            used = afresh(
                use, given.cluster, "T20I10D1KP40", 30 if given.quick else 7, kind="frequent", output=output
            )
        yield Line(
            f"to {what}",
            f"{used.itemsets:,} itemsets in {used.seconds:.1f} s",
            "50 million",
            used.itemsets >= 5e7,
        )
        for process, peak in (("coordinator", used.coordinator_bytes), ("worker", used.worker_bytes)):
            yield Line(f"{what}: {process}", f"{peak / GB:.2f} GB", "1.5 GB", peak < 1.5 * GB, peak / GB)


def bits(given: argparse.Namespace) -> Iterator[Line]:
    """Itemsets, equal bit for bit"""
    database = dpfci.generate("T20I10D200P40", mean=0.3, variance=0.02, seed=1)
    digests = []
    many = 3 if given.quick else 16
    with cluster_of(given.cluster, many) as client:
        for count in (many, 1):
            resize(client, count)
            result = dpfci.mine(
                database, 7 if given.quick else 5, 0.3, method="sample", epsilon=0.05, client=client
            )
            digests.append(digest_of(table := result.to_arrow()))
            sampled = sum(method in ("sampled", "borderline") for method in table["method"].to_pylist())
            measured = f"{len(table):,} itemsets, {sampled:,} of them sampled; SHA-256 {digests[-1]}"
            target, met = ("the same", digests[0] == digests[1] and sampled > 0) if count == 1 else ("", None)
            yield Line(f"{count} worker process{'es' * (count > 1)}", measured, target, met, len(table))


PARTS = {part.__name__: part for part in (speedup, rows, sharded, scores, commonest, tasks, stream, bits)}


def plot(results: dict[str, list[Line]], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 2.1 * len(results)), layout="constrained")
    for axes, (name, lines) in zip(
        figure.subplots(len(results), squeeze=False)[:, 0], results.items(), strict=True
    ):
        bars = {line.what: line for line in lines if line.bar is not None}
        drawn = axes.barh(list(bars), [line.bar for line in bars.values()], color="#4878a8")
        axes.bar_label(
            drawn,
            [line.measured.split(" (")[0].split(";")[0] for line in bars.values()],
            padding=4,
            size=8,
        )
        axes.set_title(str(PARTS[name].__doc__), loc="left")
        axes.invert_yaxis()
        axes.margins(x=1.6)
        axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--out", type=Path, required=True, help="a folder that the workers can also see")
    parser.add_argument("--cluster", type=Path, default=Path(__file__).parents[1] / "cluster" / "local.yaml")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--dense", type=Path, help="a file of dense rows, such as connect, to be repeated")
    parser.add_argument("--quick", action="store_true", help="small jobs, only to see that it works")
    given = parser.parse_args()
    given.out.mkdir(parents=True, exist_ok=True)

    quick = " (quick)" if given.quick else ""
    text = [f"{given.cluster.name}, from {os.cpu_count()} {platform.machine()} cores{quick}", ""]
    text += ["| part | run | measured | target | met |", "|---|---|---|---|---|"]
    results: dict[str, list[Line]] = {}
    for name in given.parts:
        for line in PARTS[name](given):
            results.setdefault(name, []).append(line)
            met = "" if line.met is None else "yes" if line.met else "**no**"
            text.append(f"| {name} | {line.what} | {line.measured} | {line.target} | {met} |")
            print(text[-1], flush=True)
        (given.out / "scale_out.md").write_text("\n".join(text) + "\n")
        plot(results, given.out / "scale_out.png")


if __name__ == "__main__":
    main()
