"""Shards on a cluster: where their tasks go, and what happens when a holder dies."""

import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from types import SimpleNamespace

import pytest

from dpfci.clusters.placement import Placement
from dpfci.clusters.remote import ClusterExecutor
from dpfci.clusters.worker_state import WorkerState
from dpfci.errors import RunError
from dpfci.scheduling.task import Job
from tests.clusters.farm import until
from tests.scheduling.trees import ListSink, ToyShards, Tree, mined


def placement_of(addresses, **holders):
    placement = Placement()
    for address in addresses:
        placement.add(WorkerState(address, 4, SimpleNamespace(done=bool)))
    for key, where in holders.items():
        placement.track(key)
        if where:
            placement.locate(key, where)
    return placement


def fill(placement, key):
    """Return the workers that the tasks of a shard go to, until its affinity is 0."""
    taken = ""
    while placement.affinity(key):
        taken += placement.assign(SimpleNamespace(key=key)).acquire().address
    return taken


def test_tasks_go_to_the_holder_and_then_to_idle_workers_that_hold_least():
    assert fill(placement_of("abc", x="c", y="a"), "x") == "ccbbaa"


def test_no_copy_goes_to_a_worker_that_is_busy_or_holds_enough_or_is_making_a_shard():
    assert fill(placement_of("ab", x="a", y="b", z="b"), "x") == "aa"
    assert fill(placement_of("ab", x="a", y=""), "x") == "aa"
    placement = placement_of("ab", x="a", y="b")
    assignment = placement.assign(SimpleNamespace(key="y"))
    assert fill(placement, "x") == "aa"
    assignment.release()
    assert fill(placement, "x") == "bb"


def test_a_worker_that_a_copy_did_not_reach_keeps_its_own_shard_and_is_sent_no_other():
    placement = placement_of("ab", x="ab", y="b")
    placement.isolate(placement.workers[1], "x")
    assert (fill(placement, "x"), fill(placement, "y")) == ("aa", "bb")


def test_a_shard_whose_holder_has_gone_goes_to_any_worker():
    assert fill(placement_of("a", x="q", y="a", z="a"), "x") == "aa"


def test_a_task_goes_to_the_worker_that_holds_its_shard_and_no_copy_travels(two_processes):
    tree, processes = Tree(4), two_processes.run(os.getpid)
    shards = {address: two_processes.submit(Tree, 4, workers=[address], pure=False) for address in processes}
    with closing(ClusterExecutor(Job(tree), two_processes)) as executor:
        until(lambda: executor.capacity.cores == 2)
        for address, shard in shards.items():
            executor.track(shard).result(120)
            assert executor.submit(lambda job: os.getpid(), shard=shard).result(120) == processes[address]
            assert list(two_processes.who_has([shard])[shard.key]) == [address]
            executor.untrack(shard)


def test_no_shard_stays_on_the_cluster_though_its_future_is_still_held(two_processes, tmp_path):
    """In a real run, the traceback of a cancelled survey holds it until the garbage collector comes."""
    tasks, held, tree = two_processes.cluster.scheduler.tasks, [], Tree(48, "even")
    others = set(tasks.copy())

    def submit(*call):
        held.append(two_processes.submit(*call, pure=False))
        return held[-1]

    shards = ToyShards(tree, [(at,) for at in range(0, 48, 4)], submit, limit=4)
    assert mined(shards, client=two_processes, checkpoint=tmp_path / "saved") == list(tree.nodes())
    assert len(held) == 12
    until(lambda: tasks.copy().keys() <= others)


def test_a_shard_that_cannot_be_made_ends_the_run_with_its_cause(two_processes):
    shards = ToyShards(Tree(5), [(0,), (2,)], partial(two_processes.submit, pure=False), make=divmod)
    with pytest.raises(RunError, match=r"shard.*TypeError: divmod"):
        mined(shards, client=two_processes)


def test_the_shards_of_dead_workers_are_made_again(farm):
    tree, sink = Tree(24, "even", node_seconds=2e-3), ListSink()
    shards = ToyShards(tree, [(0,), (7, 2), (16,)], partial(farm.client.submit, pure=False))
    first = farm.start("--nthreads", "2")
    with ThreadPoolExecutor() as pool:
        result = pool.submit(mined, shards, sink, client=farm.client)
        until(lambda: sink.rows)
        first.kill()
        farm.start("--nthreads", "4"), farm.start("--nthreads", "4")
        assert result.result(120) == list(tree.nodes())
