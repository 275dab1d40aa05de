"""Adaptive clusters, and workers that are short of memory."""

import pytest
from distributed import Client, LocalCluster

from dpfci.clusters import worker_jobs
from tests.clusters.farm import LOOPBACK, until
from tests.scheduling.trees import ListSink, Tree, mined


class Enough(Exception):
    pass


@pytest.fixture
def in_process():
    with (
        LocalCluster(n_workers=0, threads_per_worker=2, processes=False, **LOOPBACK) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


def test_an_adaptive_cluster_grows_from_nothing_and_shrinks_after_the_run(in_process):
    def stop(sink):
        if len(workers) == 4:
            raise Enough

    workers = in_process.cluster.scheduler.workers
    in_process.cluster.adapt(maximum=4, interval="50ms")
    with pytest.raises(Enough):
        mined(Tree(60, node_seconds=1e-3), ListSink(stop), client=in_process)
    until(lambda: not workers)


def test_a_short_run_asks_for_one_worker(in_process):
    adaptive = in_process.cluster.adapt(maximum=4, interval="50ms")
    assert mined(Tree(8), client=in_process) == list(Tree(8).nodes())
    assert max(advice.get("n", 0) for _, advice in adaptive.log) == 1


def test_the_job_is_not_among_what_a_worker_may_spill_and_is_freed_after_the_run(in_process):
    def look(sink):
        (worker,) = in_process.cluster.workers.values()
        until(lambda: sum(list(worker.data.fast.weights.values())) < 100_000)
        assert len(worker_jobs._jobs) == 1
        raise Enough

    in_process.cluster.scale(1)
    tree = Tree(60, node_seconds=1e-2)
    tree.ballast = bytearray(1_000_000)
    with pytest.raises(Enough):
        mined(tree, ListSink(look), client=in_process)
    until(lambda: not worker_jobs._jobs)
