"""Searches in shards, on local threads."""

import math
import os
import random
import signal
import threading
from concurrent.futures import Future, ThreadPoolExecutor

import pytest

from dpfci.clusters.execution import Execution
from dpfci.errors import InputError
from dpfci.scheduling import progress
from dpfci.scheduling.running import run, stream
from dpfci.scheduling.threads import ThreadExecutor
from tests.clusters.farm import until
from tests.scheduling.trees import FaultyTree, ListSink, ToyShards, Tree, mined, rows


class Enough(Exception):
    pass


@pytest.fixture
def submit():
    with ThreadPoolExecutor(2) as pool:
        yield pool.submit


def cut_at_random(tree, submit, chance):
    starts = sorted({(0,), *chance.sample(list(tree.nodes()), 4), (chance.randrange(tree.width),)})
    return ToyShards(tree, starts, submit, limit=chance.randint(1, 3))


@pytest.mark.parametrize("seed", range(12))
def test_each_shard_is_opened_once_in_order_and_the_rows_are_the_same(seed, submit):
    chance = random.Random(seed)
    tree = Tree(9, chance.choice(["lattice", "random"]), seed)
    shards = cut_at_random(tree, submit, chance)
    assert mined(shards, workers=chance.randint(1, 4)) == list(tree.nodes())
    assert [index for event, index in shards.events if event == "open"] == list(range(len(shards.starts)))
    assert not shards.opened


@pytest.mark.parametrize("seed", range(12))
def test_a_checkpoint_goes_on_under_other_shards_or_none(seed, submit, tmp_path, capsys):
    chance, tree = random.Random(seed), Tree(9)

    def stop(sink):
        if len(sink.rows) > goal:
            raise Enough

    for goal in sorted(chance.sample(range(20, 400), 2)):  # noqa: B007
        shards = cut_at_random(tree, submit, chance)
        with pytest.raises(Enough):
            mined(shards, ListSink(stop), workers=3, checkpoint=tmp_path)
        assert not shards.opened
    last = cut_at_random(tree, submit, chance) if seed % 3 else tree
    assert mined(last, workers=2, checkpoint=tmp_path) == list(tree.nodes())
    assert int(capsys.readouterr().err.split()[-2]) > goal

    again = cut_at_random(tree, submit, chance)
    again.log = tmp_path / "walks"
    assert mined(again, checkpoint=tmp_path) == list(tree.nodes())
    assert not again.log.exists()


def test_a_stream_opens_no_shard_that_it_does_not_come_near(submit):
    shards = ToyShards(Tree(60), [(branch,) for branch in range(9)], submit)
    with stream(shards.top, shards.watching(Execution(workers=2).executor_factory), shards) as founds:
        assert rows(next(founds)[1])[0] == (0,)
    assert sorted(shards.events) == [("close", 0), ("close", 1), ("open", 0), ("open", 1)]


def test_tasks_go_to_the_shards_in_the_order_of_their_affinity(tmp_path, monkeypatch):
    monkeypatch.setattr(progress, "_FIRST_SURVEY", math.inf)  # A survey walks in the earliest shard.

    class Choosy(ThreadExecutor):
        def affinity(self, shard):
            return {(0,): 0.5, (2,): 2, (4,): 1}[shard.result().start]

    def at_once(make, *arguments):
        (made := Future()).set_result(make(*arguments))
        return made

    tree, sink = Tree(6), ListSink()
    shards = ToyShards(tree, [(0,), (2,), (4,)], at_once, limit=3, log=tmp_path / "log")
    run(shards.top, sink, lambda job: Choosy(job, 1), None, False, shards)
    assert sink.rows == list(tree.nodes())
    walked_in = [line.split()[1] for line in shards.log.read_text().splitlines()]
    assert list(dict.fromkeys(walked_in)) == ["2", "4", "0"]


def test_a_shard_that_cannot_be_made_ends_the_run(submit):
    def refuse(*arguments):
        raise InputError("line 7 is bad")

    shards = ToyShards(Tree(5), [(0,), (2,)], submit, make=refuse)
    with pytest.raises(InputError, match="line 7"):
        mined(shards)
    assert not shards.opened


def test_ctrl_c_stops_the_tasks_and_closes_the_shards(submit, tmp_path):
    tree = FaultyTree(8, log=tmp_path / "log", fault="hang")
    shards = ToyShards(tree, [(0,), (1,), (2,)], submit)
    with pytest.raises(KeyboardInterrupt):
        threading.Thread(target=lambda: until(tree.faults) and os.kill(os.getpid(), signal.SIGINT)).start()
        mined(shards, workers=2)
    assert (tmp_path / "log.cancelled").exists()
    assert not shards.opened


def test_the_estimate_counts_the_shards_that_are_not_open_yet(submit, monkeypatch):
    totals = []

    def note(self, total):
        totals.append(total.itemsets)
        raise Enough

    monkeypatch.setattr(progress, "_FIRST_SURVEY", 0.05)
    monkeypatch.setattr(progress.Progress, "_warn_of_explosion", note)
    with pytest.raises(Enough):
        mined(
            ToyShards(Tree(400, "even", node_seconds=1e-4), [(at,) for at in range(0, 400, 4)], submit),
            workers=2,
        )
    assert 400 * 85 / 3 < totals[0] < 400 * 85 * 3
