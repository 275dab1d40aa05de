"""What the benchmarks share: their arguments, alternating timings, and Markdown tables."""

from __future__ import annotations

import argparse
import gc
import statistics
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any


def seconds(run: Callable[[], Any]) -> float:
    """The time of one call. Its result is freed after the clock stops."""
    gc.collect()
    start = time.perf_counter()
    result = run()
    elapsed = time.perf_counter() - start
    del result
    return elapsed


def medians(runs: Mapping[str, Callable[[], Any]], repeats: int) -> dict[str, float]:
    """Time the calls in turn, so that a noisy moment falls on all of them alike."""
    rounds = [[seconds(run) for run in runs.values()] for _ in range(repeats)]
    return {
        name: statistics.median(times) for name, times in zip(runs, zip(*rounds, strict=True), strict=True)
    }


def with_memory(run: Callable[[], Any]) -> tuple[float, int]:
    """The time of one call, and the megabytes by which it raises this process's peak. It needs Linux."""

    def status(field: str) -> int:
        return int(Path("/proc/self/status").read_text().split(f"{field}:")[1].split()[0])

    Path("/proc/self/clear_refs").write_text("5")
    before = status("VmRSS")
    return seconds(run), (status("VmHWM") - before) >> 10


def duration(elapsed: float) -> str:
    return f"{elapsed:.3g} s" if elapsed >= 0.9995 else f"{elapsed * 1000:.3g} ms"


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print each row as soon as it is measured."""
    print(f"\n### {title}\n\n| {' | '.join(header)} |\n|---{'|---:' * (len(header) - 1)}|", flush=True)
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)


def argument_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("folder", type=Path, help="holds data/rows and data/items")
    parser.add_argument("--quick", action="store_true", help="few cases and one run, to see that it works")
    return parser


def parse_arguments(description: str | None) -> tuple[Path, bool]:
    """The data folder, and whether this is only a quick check that the benchmark works."""
    arguments = argument_parser(description).parse_args()
    return arguments.folder, arguments.quick
