"""A simulation: replay a real job's task tree, through the real frontier, on more workers than are here.

    python scripts/replay.py record TREE.json [--core-minutes 10]
    python scripts/replay.py replay TREE.json --out DIR

`record` mines in short timed tasks, and measures what a task costs on two real worker processes. `replay`
models one-core workers, and one process that is both scheduler and coordinator, as with --cluster: once for
rows that workers write to a folder, once for rows sent to the coordinator, whose writing is not counted. It
leaves out the batch queue, the sending of the data, and any network or disk that is slower than here.
"""

from __future__ import annotations

import argparse
import heapq
import json
import statistics
import tempfile
import time
from bisect import bisect_left
from concurrent.futures import wait
from contextlib import closing
from itertools import accumulate
from pathlib import Path
from typing import Any

from scale_out import DENSE, Ladder, cluster_of

import dpfci
from dpfci.clusters import remote
from dpfci.engines.dispatch import prepare
from dpfci.engines.options import Options
from dpfci.results.sinks import open_sink
from dpfci.scheduling.coordinator import Coordinator
from dpfci.scheduling.frontier import Frontier, Outcome, Pace, Piece
from dpfci.scheduling.task import MILLISECOND, Job, mine_piece
from dpfci.scheduling.threads import ThreadCrew

WORKERS = (8, 16, 32, 64, 128, 256, 512, 1024)


class RecordingCrew(ThreadCrew):
    def __init__(self, job: Job) -> None:
        super().__init__(job, None)
        self.tasks: list[tuple[Any, ...]] = []

    def submit(self, function: Any, *arguments: Any) -> Any:
        return super().submit(self._timed, *arguments)

    def _timed(self, job: Job, piece: Piece, budget: int) -> Outcome:
        began = time.thread_time()
        outcome = mine_piece(job, piece, budget)
        self.tasks.append(
            (piece.start, piece.widths, time.thread_time() - began, outcome.work, outcome.nbytes)
        )
        return outcome


def measure_costs(job: Job, pieces: list[Piece]) -> dict[str, float]:
    """Seconds for a task that only finds its place in the tree and visits one node; and for a byte."""
    local = Path(__file__).parents[1] / "cluster" / "local.yaml"
    with cluster_of(local, 2) as client, closing(remote.RemoteCrew(job, client)) as crew:

        def cost(function: Any, calls: list[tuple[Any, ...]]) -> tuple[float, float, float]:
            workers, here, trips = sum(client.run(time.process_time).values()), time.process_time(), []
            for first in range(0, len(calls), 16):  # A busy scheduler always has several in hand.
                wait([crew.submit(function, *call) for call in calls[first : first + 16]])
            here = time.process_time() - here
            workers = sum(client.run(time.process_time).values()) - workers
            for call in calls[:20]:
                began = time.perf_counter()
                crew.submit(function, *call).result()
                trips.append(time.perf_counter() - began)
            return here / len(calls), workers / len(calls), statistics.median(trips)

        while crew.cores < 2:
            time.sleep(0.1)
        scheduler, worker, trip = cost(mine_piece, [(piece, 1) for piece in pieces])
        scheduler_large, worker_large, _ = cost(lambda _: bytes(4_000_000), [()] * 64)
    return {
        "scheduler": scheduler,
        "worker": worker,
        "post": max(trip - scheduler - worker, 0) / 2,
        "scheduler_byte": max(scheduler_large - scheduler, 0) / 4e6,
        "worker_byte": max(worker_large - worker, 0) / 4e6,
    }


def measure_writing(database: dpfci.Database, options: Options, job: Job, places: list[Piece]) -> float:
    """Seconds of a worker for each byte of rows that it writes to a folder, in parts of the usual size."""
    outcomes = [mine_piece(job, place, remote.PACE.most // 2) for place in places[:: len(places) // 4 + 1]]
    with tempfile.TemporaryDirectory() as folder, open_sink(folder, database, options) as sink:
        assert sink.part_writer
        sink.part_writer(outcomes[0].rows)
        began = time.perf_counter()
        for outcome in outcomes:
            sink.part_writer(outcome.rows)
        return (time.perf_counter() - began) / sum(outcome.nbytes for outcome in outcomes)


def record(core_minutes: float) -> dict[str, Any]:
    database = dpfci.generate(DENSE, seed=1)
    assert database is not None
    ladder = Ladder(database)
    ladder.climb(30 * core_minutes / 12)
    support = ladder.aim(30 * core_minutes * 1.3)
    options = Options(min_support=support)
    search = prepare(database, options)
    with closing(RecordingCrew(Job(search))) as crew:
        frontier = Frontier(search.width, Pace(5 * MILLISECOND, 5 * MILLISECOND))
        itemsets = sum(outcome.itemsets for outcome in Coordinator(frontier, crew).outcomes())
    tasks = sorted(crew.tasks)
    places = [Piece(start, (search.width,), widths) for start, widths, *_ in tasks[:: len(tasks) // 500 + 1]]
    name = f"{DENSE} at support {support}, {itemsets:,} itemsets"
    costs = measure_costs(Job(search), places)
    costs["writing"] = measure_writing(database, options, Job(search), places)
    return {"job": name, "width": search.width, "costs": costs, "tasks": tasks}


class RecordedTree:
    """Walks the recording: each recorded task is an atom, which lies wholly at its start."""

    def __init__(self, tasks: list[Any]) -> None:
        starts, self.widths, *amounts = zip(*tasks, strict=True)
        self.starts = list(map(tuple, starts))
        self.seconds, self.work, self.nbytes = (list(accumulate(each, initial=0)) for each in amounts)

    def walk(self, piece: Piece, budget: int) -> tuple[Outcome, float]:
        first, end = bisect_left(self.starts, piece.start), bisect_left(self.starts, piece.stop)
        last = min(bisect_left(self.work, self.work[first] + budget), end)
        reached, widths = (self.starts[last], tuple(self.widths[last])) if last < end else (piece.stop, ())
        seconds, work, nbytes = (sums[last] - sums[first] for sums in (self.seconds, self.work, self.nbytes))
        return Outcome(piece.start, reached, widths, work, 0, nbytes, None), seconds


def simulate(
    tree: RecordedTree, width: int, costs: dict[str, float], workers: int
) -> tuple[float, int, float]:
    """Return the seconds, the tasks and the scheduler's busy seconds. The frontier's own time is real."""
    frontier, slots = Frontier(width, remote.PACE), remote.SLOTS_PER_CORE * workers
    free_at, loads = [0.0] * workers, [0] * workers
    arrivals: list[tuple[float, int, Outcome]] = []
    clock = busy = 0.0
    tasks = 0
    while not frontier.complete:
        began = time.thread_time()
        if arrivals:
            arrival, worker, outcome = heapq.heappop(arrivals)
            loads[worker] -= 1
            frontier.finish(outcome, slots)
            cost = costs["scheduler"] / 2 + outcome.nbytes * costs["scheduler_byte"]
            clock, busy = max(clock, arrival) + cost, busy + cost
        while frontier.release():
            pass
        started = list(iter(lambda: frontier.take(slots), None))
        planning = time.thread_time() - began
        clock, busy = clock + planning, busy + planning
        for task in started:
            clock, busy, tasks = clock + costs["scheduler"] / 2, busy + costs["scheduler"] / 2, tasks + 1
            outcome, seconds = tree.walk(*task)
            worker = loads.index(min(loads))
            loads[worker] += 1
            seconds += costs["worker"] + outcome.nbytes * costs["worker_byte"]
            free_at[worker] = max(free_at[worker], clock + costs["post"]) + seconds
            heapq.heappush(arrivals, (free_at[worker] + costs["post"], worker, outcome))
    return clock, tasks, busy


def replay(recording: dict[str, Any], out: Path) -> None:
    from matplotlib.figure import Figure

    tasks, costs = recording["tasks"], recording["costs"]
    sent = RecordedTree(tasks)
    written = RecordedTree(
        [(*place, took + size * costs["writing"], work, 0) for *place, took, work, size in tasks]
    )
    milliseconds = {name: 1e3 * cost for name, cost in costs.items()}
    text = [
        f"Simulation of {recording['job']}: {sent.seconds[-1] / 60:.1f} core-minutes of search, and "
        f"{sent.nbytes[-1] / 1e9:.1f} GB of rows ({written.seconds[-1] / 60:.1f} core-minutes with Parquet).",
        f"Scheduler and coordinator: {milliseconds['scheduler']:.1f} ms a task, and "
        f"{1e6 * milliseconds['scheduler_byte']:.1f} ms a MB of rows.",
        f"Worker: {milliseconds['worker']:.1f} ms a task. Post: {milliseconds['post']:.1f} ms each way.\n",
        "| rows go to | workers | seconds | efficiency | tasks | scheduler busy |\n|---|---|---|---|---|---|",
    ]
    figure = Figure(figsize=(7, 3.6), layout="constrained")
    axes = figure.subplots()
    for where, tree in (("a folder", written), ("the coordinator", sent)):
        shares = []
        for workers in WORKERS:
            seconds, count, busy = simulate(tree, recording["width"], costs, workers)
            shares.append(tree.seconds[-1] / workers / seconds)
            cells = f"{seconds:.1f} | {shares[-1]:.0%} | {count:,} | {busy / seconds:.0%}"
            text.append(f"| {where} | {workers} | {cells} |")
        axes.plot(list(map(str, WORKERS)), shares, "o-", label=f"rows go to {where}")
    print(*text, sep="\n")
    out.mkdir(parents=True, exist_ok=True)
    (out / "replay.md").write_text("\n".join(text) + "\n")
    axes.set(xlabel="workers", ylabel="efficiency", ylim=(0, 1.05))
    axes.set_title(f"Simulation: a recorded job of {sent.seconds[-1] / 60:.1f} core-minutes")
    axes.legend()
    figure.savefig(out / "replay.png", dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("step", choices=["record", "replay"])
    parser.add_argument("tree", type=Path)
    parser.add_argument(
        "--core-minutes", type=float, default=10, help="the least work to aim for in recording"
    )
    parser.add_argument("--out", type=Path, default=Path())
    given = parser.parse_args()
    if given.step == "record":
        given.tree.write_text(json.dumps(record(given.core_minutes)))
    else:
        replay(json.loads(given.tree.read_text()), given.out)


if __name__ == "__main__":
    main()
