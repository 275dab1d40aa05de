"""The planner alone: tasks finish in any order, with no thread and no cluster."""

import heapq
import random

import pytest

from dpfci.scheduling import frontier as planner
from dpfci.scheduling.frontier import BudgetRange, Capacity, Frontier
from dpfci.scheduling.pieces import Piece
from dpfci.scheduling.task import Job
from dpfci.scheduling.worker_threads import run_task
from tests.scheduling.trees import Tree, rows


def drive_at_random(tree, frontier, chance, tasks=10**9, starts=((0,),)):
    """Finish up to `tasks` tasks in random order, on a changing number of slots and of open shards."""
    running, finished, released = [], [], []
    while not frontier.complete and len(finished) < tasks:
        capacity, ready = Capacity(chance.randint(0, 9), chance.choice([1, 4])), frontier.unfinished_shards
        while task := frontier.take(capacity, ready[: chance.randint(1, 3)], chance.choice):
            running.append(task)
            first, end = [*starts, (tree.width,)][task.shard : task.shard + 2]
            assert all(first <= piece.start < piece.stop <= end for piece in task.pieces)
        if running:
            task = running.pop(chance.randrange(len(running)))
            frontier.finish(task, result := run_task(Job(tree), task), capacity)
            finished += result.outcomes
        while chance.random() < 0.7 and (outcome := frontier.release()):
            released += rows(outcome.rows)
    return finished, released


def simulate(tree, slots, budgets):
    """Return the efficiency, and the most bytes ever held, if each unit of work takes one of time."""
    frontier, clock, running, peak = Frontier(tree.width, budgets), 0, [], 0
    while not frontier.complete:
        while task := frontier.take(Capacity(slots)):
            result = run_task(Job(tree), task)
            heapq.heappush(running, (clock + sum(each.work for each in result.outcomes), task, result))
        clock, task, result = heapq.heappop(running)
        frontier.finish(task, result, Capacity(slots))
        peak = max(peak, frontier.buffered)
        while frontier.release():
            pass
    return frontier.work / (clock * slots), peak


@pytest.mark.parametrize("seed", range(40))
def test_any_schedule_releases_each_node_once_and_in_order(seed, monkeypatch):
    chance = random.Random(seed)
    monkeypatch.setattr(planner, "MAX_BUFFERED", chance.choice([1, 30_000, 1 << 30]))
    tree = Tree(chance.randint(0, 9), chance.choice(["lattice", "lopsided", "random"]), seed, node_work=1)
    starts = sorted({(0,), *(node for node in tree.nodes() if chance.random() < 0.05 * (seed % 2))})
    frontier = Frontier(tree.width, BudgetRange(1, chance.choice([1, 5, 100])), (), starts)
    assert drive_at_random(tree, frontier, chance, starts=starts)[1] == list(tree.nodes())
    assert frontier.unfinished_shards == []
    assert frontier.buffered == 0


@pytest.mark.parametrize("seed", range(40))
def test_any_subset_of_saved_outcomes_resumes_without_redoing_them(seed):
    chance = random.Random(seed)
    tree = Tree(8, chance.choice(["lattice", "random"]), seed, node_work=1)
    finished, _ = drive_at_random(tree, Frontier(8, BudgetRange(1, 5)), chance, tasks=chance.randint(0, 80))
    saved = [outcome for outcome in finished if chance.random() < 0.7]
    starts = sorted({(0,), *chance.sample(list(tree.nodes()), seed % 4)})
    again, released = drive_at_random(
        tree, Frontier(8, BudgetRange(2, 9), saved, starts), chance, starts=starts
    )
    assert released == list(tree.nodes())
    assert sum(outcome.work for outcome in saved + again) == len(released)


def test_a_piece_is_cut_as_near_the_root_as_it_can_be():
    assert [piece.start for piece in Piece((2, 1), (8,), (9, 5)).split(2)] == [(2, 1), (4,), (6,)]
    assert [piece.start for piece in Piece((2, 1), (3,), (9, 4)).split(9)] == [(2, 1), (2, 2), (2, 3)]
    assert [piece.start for piece in Piece((2, 1), (3, 4), (9, 4)).split(9)] == [(2, 1), (3,)]
    assert len(Piece((2, 3), (3,), (9, 4)).split(9)) == 1


@pytest.mark.parametrize("slots", [2, 16])
def test_one_prefix_with_nearly_all_the_work_is_shared(slots):
    efficiency, _ = simulate(Tree(16, "lopsided", node_work=1), slots, BudgetRange(4, 200))
    assert efficiency > 0.9


def test_a_full_buffer_turns_the_workers_to_the_front_and_keeps_them_busy(monkeypatch):
    tree, budgets = Tree(16, node_work=1), BudgetRange(4, 50)
    _, unbounded = simulate(tree, 4, budgets)
    monkeypatch.setattr(planner, "MAX_BUFFERED", unbounded // 10)
    efficiency, peak = simulate(tree, 4, budgets)
    assert peak < unbounded // 8  # The limit, and the tasks that were running when it was reached.
    assert efficiency > 0.8


def test_nothing_piles_up_behind_a_task_that_never_ends(monkeypatch):
    monkeypatch.setattr(planner, "MAX_BUFFERED", 200_000)
    tree, frontier = Tree(30, node_work=1), Frontier(30, BudgetRange(10, 10))
    frontier.take(Capacity(2))
    for _ in range(1000):
        if task := frontier.take(Capacity(2)):
            frontier.finish(task, run_task(Job(tree), task), Capacity(2))
    assert task is None
    assert 0 < frontier.buffered < 200_000


@pytest.mark.parametrize(
    ("cores", "memory", "times"), [(64, 99, 1), (256, 99, 4), (4096, 99, 8), (256, 6, 2)]
)
def test_more_cores_get_a_larger_buffer_if_the_memory_is_there(cores, memory, times, monkeypatch):
    monkeypatch.setattr(planner, "MAX_BUFFERED", 200_000)
    monkeypatch.setattr(planner, "available", lambda: memory * 200_000)
    tree, frontier, capacity = Tree(30, node_work=1), Frontier(30, BudgetRange(10, 10)), Capacity(2, 1, cores)
    frontier.take(capacity)  # Never ends, so that nothing is released.
    while task := frontier.take(capacity):
        frontier.finish(task, run_task(Job(tree), task), capacity)
    assert 200_000 * times / 3.1 < frontier.buffered < 200_000 * times
