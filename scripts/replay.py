"""Measure the real scheduler, coordinator and workers on more cores than are here: tasks sleep, not compute.

    python scripts/replay.py record TREE.pickle [--support 900]
    python scripts/replay.py replay TREE.pickle --out DIR [--runs folder:64 file:16 ...] [--seconds 120]

`record` mines a real job in walks of a millisecond, and keeps each one's place, duration and rows. `replay`
starts Dask workers of 16 threads on this machine, and mines a search that sleeps through those walks, all
stretched alike so that the job lasts `--seconds` on those threads. Efficiency is that time over the time of
the whole run, from sending the job to the finished output.

For a folder, the rows grow with the job: a thread sleeps for as long as it would write them, and leaves an
empty part, which the coordinator commits. For a file, real rows travel and are written, `--megabytes` a
second. It leaves out the batch queue, and any network or disk that is slower than here.
"""

from __future__ import annotations

import argparse
import asyncio
import multiprocessing
import os
import pickle
import secrets
import signal
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import NamedTuple

import dask
import numpy as np
from distributed import Client, LocalCluster, Worker
from numpy.typing import NDArray

import dpfci
from dpfci.clusters.execution import Execution
from dpfci.clusters.specs import LOW_OVERHEAD
from dpfci.engines.dispatch import prepare
from dpfci.engines.options import Options
from dpfci.engines.protocol import Found, Ordering, Prefix, Stretch, WalkResult
from dpfci.engines.walker import BUFFER_ROWS
from dpfci.results.folder import Part, PendingWriter
from dpfci.results.sinks import open_sink
from dpfci.scheduling.running import run
from dpfci.scheduling.task import MILLISECOND

MODEL = "T20I10D100KP40"
THREADS = 16
WORKERS_IN_A_PROCESS = 8  # To fit in this machine's memory.
LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}


class Recording(NamedTuple):
    support: int
    width: int
    starts: NDArray[np.bytes_]
    widths: NDArray[np.bytes_]
    sums: NDArray[np.float64]
    """The seconds, work and itemsets before each walk, as three rows."""
    sample: Found
    finding: float
    """The seconds that a thread takes to find a new place in the tree."""
    writing: float
    """The seconds that a thread takes to write an itemset to a part."""


def sort_key(numbers: Prefix) -> bytes:
    """Encode a prefix as bytes that sort as the prefixes do."""
    return bytes(byte for number in numbers for byte in (1 + (number + 1) // 255, 1 + (number + 1) % 255))


def numbers_in(text: bytes) -> Prefix:
    return tuple((high - 1) * 255 + low - 2 for high, low in zip(text[::2], text[1::2], strict=True))


def record(support: int) -> Recording:
    database, options = dpfci.generate(MODEL, seed=1), Options(min_support=support)
    search, cancel = prepare(database, options), np.zeros(1, np.int32)
    end = (search.width,)

    def timed(start: Prefix, budget: int) -> tuple[WalkResult, float]:
        began = time.thread_time()
        return search.walk(Stretch(start, end), budget, cancel), time.thread_time() - began

    timed(end, 1)
    places, amounts = [((0,), end)], [(0.0, 0, 0)]
    while places[-1][0] < end:
        walked, seconds = timed(places[-1][0], MILLISECOND)
        places.append((walked.reached, walked.widths))
        amounts.append((seconds, walked.work, len(walked.found.offsets) - 1))
    spread = [start for start, _ in places[: -1 : len(places) // 500 + 1]]
    finding = float(np.mean([timed(start, 1)[1] for start in spread]))
    sample = max((timed(start, 1 << 50)[0].found for start in spread[::100]), key=lambda found: found.nbytes)
    with tempfile.TemporaryDirectory() as folder, open_sink(folder, database, options) as sink:
        sink.part_writer(sample)
        began = time.thread_time()
        rows = sink.part_writer(*[sample] * 5).rows
        writing = (time.thread_time() - began) / rows
    starts, widths = (np.array([sort_key(each) for each in column]) for column in zip(*places, strict=True))
    return Recording(
        support, search.width, starts, widths, np.cumsum(amounts, axis=0).T.copy(), sample, finding, writing
    )


@cache
def recording_at(path: Path) -> Recording:
    return Recording(*pickle.loads(path.read_bytes()))


_last = threading.local()
_NOTHING = np.broadcast_to(np.int8(0), 1 << 40)


@dataclass
class SleepingSearch:
    """A `Search` that sleeps. Each recorded walk is stretched into a subtree of `(*start, -1)`.

    That is the lopsided tree of all subsets of some items, with about a millisecond at each node.
    """

    path: Path
    stretch: float
    row_share: float
    real_rows: bool
    ordering = Ordering("first", "recorded")

    @property
    def width(self) -> int:
        return recording_at(self.path).width

    def walk(self, stretch: Stretch, budget: int, cancel: NDArray[np.int32]) -> WalkResult:
        tree = recording_at(self.path)
        items = int(self.stretch).bit_length()
        ticks = 1 << items

        def position(place: Prefix) -> int:
            depth = place.index(-1) if -1 in place else len(place)
            at, size = int(tree.starts.searchsorted(sort_key(place[:depth]))) * ticks, ticks
            for branch in place[depth + 1 :]:
                at, size = at + 1 + size - (size >> branch), size >> (branch + 1)
            return at

        def sum_at(row: int, at: int) -> float:
            sums, (walk, tick) = tree.sums[row], divmod(at, ticks)
            return float(sums[walk] + (sums[walk + 1] - sums[walk]) * tick / ticks if tick else sums[walk])

        def reach(row: int, amount: float) -> int:
            sums, goal = tree.sums[row], sum_at(row, first) + amount
            if (walk := int(sums.searchsorted(goal, "right")) - 1) == len(sums) - 1:
                return end
            return walk * ticks + int(ticks * (goal - sums[walk]) / (sums[walk + 1] - sums[walk])) + 1

        first, end = map(position, stretch)
        last = min(reach(1, budget / self.stretch), reach(2, BUFFER_ROWS / self.row_share), end)
        seconds = self.stretch * (sum_at(0, last) - sum_at(0, first))
        seconds += tree.finding * (getattr(_last, "reached", None) != stretch.start)
        deadline = time.monotonic() + seconds
        while not cancel[0] and (left := deadline - time.monotonic()) > 0:
            time.sleep(min(left, 0.5))
        reached, widths = stretch.stop, ()
        if last < end:
            walk, tick = divmod(last, ticks)
            reached, widths = numbers_in(tree.starts[walk]), numbers_in(tree.widths[walk])
            if tick:
                reached, widths = (*reached, -1), (*widths, 0)
            while tick:
                branch = items - ((1 << items) - tick).bit_length()
                reached, widths = (*reached, branch), (*widths, items)
                tick, items = tick - 1 - (1 << items) + (1 << items - branch), items - branch - 1
        _last.reached = reached
        rows = int(self.row_share * sum_at(2, last)) - int(self.row_share * sum_at(2, first))
        work = int(self.stretch * (sum_at(1, last) - sum_at(1, first)))
        return WalkResult(self._rows(tree.sample, rows), reached, widths, work)

    def _rows(self, sample: Found, count: int) -> Found:
        if not self.real_rows:  # Arrays of the right size, which take no memory.
            size = count * sample.nbytes // len(sample.offsets)
            return Found(_NOTHING[: count + 1], _NOTHING[:size], {})
        lengths = np.resize(np.diff(sample.offsets[: count + 1]), count)
        offsets = np.concatenate([[0], np.cumsum(lengths)]).astype(np.int32)
        columns = {name: np.resize(values[:count], count) for name, values in sample.columns.items()}
        return Found(offsets, np.resize(sample.items[: offsets[-1]], offsets[-1]), columns)


@dataclass
class SleepingWriter:
    pending: PendingWriter
    seconds_a_row: float

    def check(self) -> None:
        self.pending.check()

    def __call__(self, *finds: Found, start: Prefix) -> Part:
        if not (rows := sum(len(found.offsets) - 1 for found in finds)):
            return Part("", 0, 0, 0, 0)
        time.sleep(rows * self.seconds_a_row)
        name = self.pending.run + secrets.token_hex(8)
        Path(self.pending.place.path, f"_pending-{name}.dpfci").touch()
        return Part(name, rows, 0, 0, 0)


def serve(scheduler: str, workers: int, path: Path) -> None:
    async def all_of_them() -> None:
        options = {"nthreads": THREADS, "silence_logs": 50, "memory_limit": 0, "dashboard": False, **LOOPBACK}
        started = [await Worker(scheduler, **options) for _ in range(workers)]
        await asyncio.gather(*(worker.finished() for worker in started))

    recording_at(path)
    with dask.config.set(LOW_OVERHEAD):
        asyncio.run(all_of_them())


@contextmanager
def cluster_of(workers: int, path: Path) -> Iterator[Client]:
    """Start a cluster whose scheduler shares a process with the coordinator, as it does with --cluster."""
    with ExitStack() as stack:
        stack.enter_context(dask.config.set(LOW_OVERHEAD))
        options = {
            "protocol": "tcp://",
            "scheduler_kwargs": {"dashboard": False},
            "silence_logs": 50,
            **LOOPBACK,
        }
        client = stack.enter_context(Client(stack.enter_context(LocalCluster(n_workers=0, **options))))
        for first in range(0, workers, WORKERS_IN_A_PROCESS):
            arguments = client.scheduler.address, min(WORKERS_IN_A_PROCESS, workers - first), path
            (process := multiprocessing.get_context("spawn").Process(target=serve, args=arguments)).start()
            stack.callback(process.kill)
        client.wait_for_workers(workers)
        yield client


def measure(given: argparse.Namespace, where: str, workers: int) -> list[str]:
    """Measure one run, and return the cells of its row in the table."""
    tree, cores, to_file = recording_at(given.tree), workers * THREADS, where == "file"
    seconds, _, itemsets = tree.sums[:, -1]
    stretch = given.seconds * cores / (seconds + (0 if to_file else itemsets * tree.writing))
    row_bytes = tree.sample.nbytes / len(tree.sample.offsets)
    share = given.megabytes * 1e6 * given.seconds / row_bytes / itemsets if to_file else stretch
    search = SleepingSearch(given.tree, stretch, share, real_rows=to_file)
    database = dpfci.generate(MODEL, seed=1)

    def mine(output: Path) -> None:
        with open_sink(output, database, Options(min_support=tree.support)) as sink:
            if sink.part_writer:
                sink.part_writer = SleepingWriter(sink.part_writer.pending, tree.writing)
            run(search, sink, Execution(client=client).executor_factory, None, False)
            assert sink.finish().counts.rows == int(share * itemsets)

    with cluster_of(workers, given.tree) as client, tempfile.TemporaryDirectory(dir=given.out) as scratch:
        scheduler, output = client.cluster.scheduler, Path(scratch, "all.parquet" if to_file else "parts")
        began, busy = time.perf_counter(), time.process_time()
        mine(output)
        took, busy = time.perf_counter() - began, time.process_time() - busy
        tasks = scheduler.task_prefixes["dpfci_work"].state_counts["processing"]
        left = (
            f"{output.stat().st_size / 1e9:.1f} GB of Parquet"
            if to_file
            else f"{len(os.listdir(output)) - 2:,} parts"
        )

        began = time.perf_counter() + given.seconds / 8
        threading.Timer(given.seconds / 8, os.kill, [os.getpid(), signal.SIGINT]).start()
        with suppress(KeyboardInterrupt):
            mine(output.with_stem("interrupted"))
        stopped = time.perf_counter() - began
        while any(client.run(lambda dask_worker: dask_worker.state.executing_count).values()):
            time.sleep(0.05)
        idle = time.perf_counter() - began
    cells = [
        where,
        f"{cores:,}",
        f"{took:.1f}",
        f"{given.seconds / took:.0%}",
        f"{tasks:,}",
        f"{busy / took:.0%}",
    ]
    rows = f"{share * itemsets * row_bytes / 1e9:,.1f} GB, {left}"
    return [*cells, rows, f"{stopped:.1f}", f"{idle:.1f}"]


def replay(given: argparse.Namespace) -> None:
    tree = recording_at(given.tree)
    text = [
        f"Real Dask, sleeping tasks. {MODEL} at support {tree.support}: {tree.sums[0, -1]:.0f} "
        f"core-seconds and {tree.sums[2, -1]:,.0f} itemsets in {len(tree.starts) - 1:,} walks, stretched to "
        f"{given.seconds:g} s on each cluster.\n",
        "| output | cores | seconds | efficiency | tasks | scheduler and coordinator busy | rows "
        "| seconds from Ctrl-C to the end | to idle workers |\n" + "|---" * 9 + "|",
    ]
    print(*text, sep="\n")
    given.out.mkdir(parents=True, exist_ok=True)
    for where, workers in (each.split(":") for each in given.runs):
        cells = measure(given, where, int(workers))
        text.append(f"| {' | '.join(cells)} |")
        print(text[-1], flush=True)
    (given.out / "replay.md").write_text("\n".join(text) + "\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("step", choices=["record", "replay"])
    parser.add_argument("tree", type=Path)
    parser.add_argument("--support", type=int, default=900, help="of the recorded job")
    parser.add_argument(
        "--runs", nargs="+", default=["folder:64", "file:16"], help="outputs, and numbers of workers"
    )
    parser.add_argument("--seconds", type=float, default=120, help="that a perfect run would take")
    parser.add_argument("--megabytes", type=float, default=50, help="of rows a second, for a file")
    parser.add_argument("--out", type=Path, default=Path())
    given = parser.parse_args()
    if given.step == "record":
        given.tree.write_bytes(pickle.dumps(tuple(record(given.support))))
    else:
        replay(given)


if __name__ == "__main__":
    main()
