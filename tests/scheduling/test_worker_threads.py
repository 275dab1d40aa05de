"""One task on several threads."""

import random
import threading
from dataclasses import dataclass
from itertools import pairwise

import pytest

from dpfci.scheduling import worker_threads
from dpfci.scheduling.pieces import Piece, Task
from dpfci.scheduling.task import Job
from dpfci.scheduling.worker_threads import WorkerThreads, run_task
from tests.scheduling.trees import FaultyTree, Tree, rows


def on_threads(tree, threads, task, **job):
    return run_task(Job(tree, threads=WorkerThreads(threads), **job), task)


def whole(tree):
    return Piece((0,), (tree.width,), (tree.width,))


@pytest.mark.parametrize("seed", range(30))
def test_what_is_done_and_what_is_left_tile_the_task(seed, monkeypatch):
    chance = random.Random(seed)
    monkeypatch.setattr(worker_threads, "_JOINED_BYTES", chance.choice([1, 300, 1 << 30]))
    tree = Tree(8, chance.choice(["lattice", "lopsided", "random"]), seed, node_work=1, node_seconds=1e-6)
    task = Task(whole(tree).split(chance.randint(0, 5)), chance.choice([1, 20, 1000]))
    outcomes, left = on_threads(tree, chance.randint(1, 8), task, marking=True)
    tiles = sorted([each[:2] for each in outcomes + left])
    assert (tiles[0][0], tiles[-1][1]) == ((0,), (8,))
    assert all(one[1] == other[0] for one, other in pairwise(tiles))
    assert outcomes
    for each in outcomes:
        assert rows(each.rows) == [node for node in tree.nodes() if each.start <= node < each.reached]
        assert each.work == each.itemsets == len(rows(each.rows))
        assert [mark.prefix for mark in each.marks] == [each.start, each.reached]


def test_one_piece_is_shared_by_all_threads_and_comes_back_as_one_stretch():
    seen = set()

    @dataclass
    class Watched(Tree):
        def visit(self, node, cancel):
            seen.add(threading.get_ident())
            super().visit(node, cancel)

    tree = Watched(11, "lopsided", node_work=1, node_seconds=1e-4)
    (outcome,), left = on_threads(tree, 4, Task([whole(tree)], 1100))
    assert (rows(outcome.rows), left, len(seen)) == (list(tree.nodes()), [], 4)


def test_it_stops_at_so_many_bytes_of_rows():
    tree = Tree(30, node_work=1)
    outcomes, left = on_threads(tree, 4, Task([whole(tree)], 1200, most_bytes=20_000))
    assert (
        20_000 <= sum(each.nbytes for each in outcomes) < 20_000 + 4 * 300 * 140
    )  # Each thread ends its step.
    assert left


def test_a_thread_that_fails_ends_the_others(tmp_path):
    tree = FaultyTree(40, log=tmp_path / "log", at=(0, 0, 0), node_work=1)
    with pytest.raises(ZeroDivisionError):
        on_threads(tree, 4, Task([whole(tree)], 100_000))
