"""The data, clusters and single measured jobs from which `scale_out.py` makes its table."""

from __future__ import annotations

import hashlib
import math
import multiprocessing
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from distributed import Client

import dpfci
from dpfci.clusters.connection import connect


class Use(NamedTuple):
    seconds: float
    itemsets: int
    coordinator_bytes: int
    worker_bytes: int


def peak_bytes() -> int:
    with open("/proc/self/status") as status:
        return next(1024 * int(line.split()[1]) for line in status if line.startswith("VmHWM"))


def digest_of(table: pa.Table) -> str:
    written = pa.BufferOutputStream()
    with pa.ipc.new_stream(written, table.schema) as writer:
        writer.write(table.combine_chunks())
    return hashlib.sha256(written.getvalue()).hexdigest()[:12]


def timed(database: Any, support: float, **how: Any) -> tuple[float, int]:
    began = time.perf_counter()
    itemsets = len(dpfci.mine(database, support, progress=False, **how))
    return time.perf_counter() - began, itemsets


class SupportFinder:
    """A search for the support at which a job on two threads lasts long enough, on any machine."""

    def __init__(self, database: dpfci.Database) -> None:
        self._database = database
        self._timings: list[tuple[int, float]] = []
        self._elapsed = 0.0
        warm_up()
        for share in (0.1, 0.07):
            self._step(int(share * len(database)))

    def support_for(self, seconds: float) -> int:
        """Estimate the support that takes so long, if time is a power of the support."""
        (higher, shorter), (lower, longer) = self._timings[-2:]
        power = math.log(longer / shorter) / math.log(higher / lower)
        power = min(max(power, 2), 2.6)  # Short jobs suggest a steeper rise than long ones have.
        return int(lower * (longer / seconds) ** (1 / power))

    def lower_until(self, seconds: float) -> tuple[int, float]:
        """Lower the support until a job takes at least so long. Return that support and its time."""
        while (last := self._timings[-1][1]) < seconds:
            self._step(self.support_for(min(4 * last, 1.25 * seconds)))
        return self._timings[-1][0], self._elapsed

    def _step(self, support: int) -> None:
        began = time.process_time()  # Steadier than the clock, and half of it is never longer.
        self._elapsed = timed(self._database, support, workers=2)[0]
        self._timings.append((support, (time.process_time() - began) / 2))


def resize(client: Client, workers: int) -> None:
    """Wait for exactly so many workers, and have each load the kernels."""
    client.cluster.scale(workers)
    while len(client.nthreads()) != workers:
        time.sleep(0.1)
    client.run(warm_up)


def warm_up() -> None:
    import dpfci

    for kind in ("closed", "frequent"):
        dpfci.mine(dpfci.Database.from_rows([[1, 2], [1]], [0.9, 0.8]), 1, 0.5, kind=kind, workers=1)


@contextmanager
def cluster_of(spec: Path, workers: int) -> Iterator[Client]:
    with connect(cluster=spec) as client:
        assert client
        resize(client, workers)
        yield client


def use(spec: Path, model: str, support: float, **options: Any) -> Use:
    """Generate and mine on two fresh workers. Only the mining is timed, with the sending of the data."""
    database = dpfci.generate(model, seed=1)
    assert database is not None
    warm_up()
    with cluster_of(spec, 2) as client:
        seconds, itemsets = timed(database, support, client=client, sharded=False, **options)
        return Use(seconds, itemsets, peak_bytes(), max(client.run(peak_bytes).values()))


def afresh(function: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(function, *arguments, **options).result()


def mine_file(spec: Path | None, path: Path, support: float, sharded: bool | None) -> tuple[Use, str]:
    """Mine a file on two fresh workers, or else two threads. Return what that used, and the result's hash."""
    with cluster_of(spec, 2) if spec else nullcontext() as client:
        where = {"client": client} if client else {"workers": 2}
        for way in (False, True):
            dpfci.mine(path.with_name("small.txt"), 20, sharded=way, **where)
        if path.is_dir():  # A few of its files compile what all will need.
            dpfci.mine(path / "00[0-4].parquet", support, sharded=sharded, **where)
        workers = client.nthreads() if client else {}
        began = time.perf_counter()
        result = dpfci.mine(path, support, sharded=sharded, progress=False, **where)
        seconds = time.perf_counter() - began
        if client and client.nthreads() != workers:
            raise SystemExit("a worker was restarted, so its peak memory is not known")
        peaks = client.run(peak_bytes).values() if client else [0]
        return Use(seconds, len(result), peak_bytes(), max(peaks)), digest_of(result.to_arrow())


def repeat_rows(source: Path, rows: int, path: Path) -> None:
    """Write the items of a file's lines again and again, each time with fresh probabilities."""
    database, rng = dpfci.read(source), np.random.default_rng(1)
    labels = pa.ListArray.from_arrays(
        database.offsets.astype("i4"), database.labels.cast(pa.string()).take(database.items)
    )
    lines = pc.binary_join(labels, " ")
    with path.open("wb") as file:
        for start in range(0, rows, len(lines)):
            chances = pa.array(rng.integers(500, 1000, len(lines))).cast(pa.string())
            text = pc.binary_join_element_wise(lines, " : 0.", chances, "\n", "")[: rows - start]
            file.write("".join(text.to_pylist()).encode())


def write_scores(folder: Path, files: range, rows: int) -> None:
    """Write files of 60 float32 scores, which are the sigmoid of eight normal factors."""
    folder.mkdir(exist_ok=True)
    loadings = np.random.default_rng(0).normal(0, 0.5, (60, 8)).astype(np.float32)
    for number in files:
        factors = np.random.default_rng([1, number]).standard_normal((8, rows), np.float32)
        columns = {f"label {at}": own for at, own in enumerate(1 / (1 + np.exp(1.1 - loadings @ factors)))}
        pq.write_table(pa.table(columns), folder / f"{number:03}.parquet", use_dictionary=False)
