"""Shards on a cluster: where their tasks go, and what happens when a holder dies."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from types import SimpleNamespace

import pytest

from dpfci.clusters.placement import Placement
from dpfci.clusters.worker_state import WorkerState
from dpfci.errors import RunError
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


def test_workers_mostly_keep_to_shards_of_their_own_and_nothing_stays(two_processes, tmp_path):
    tree, submit = Tree(48, "even", node_seconds=5e-4), partial(two_processes.submit, pure=False)
    shards = ToyShards(tree, [(at,) for at in range(0, 48, 4)], submit, limit=4, log=tmp_path / "log")
    assert mined(shards, client=two_processes, checkpoint=tmp_path / "saved") == list(tree.nodes())
    visits = {tuple(line.split()) for line in shards.log.read_text().splitlines()}
    assert len(Counter(worker for worker, _ in visits)) == 2
    assert len(visits) <= 12 + 6
    until(lambda: not two_processes.cluster.scheduler.tasks)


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
