"""Rows reach their goals in their order, by a number of tasks that grows about linearly."""

import itertools
import random

import pytest

from dpfci.storage import exchange as module
from dpfci.storage.exchange import exchange


class Counting:
    """A store that runs each task at once, and counts what a scheduler would hold."""

    tasks = 0

    def submit(self, function, *arguments):
        self.tasks += 1
        return function(*arguments)

    def submit_many(self, count, function, *arguments):
        self.tasks += count
        return self.submit(function, *arguments)


def split(cuts, rows):
    return [[row for row in rows if low <= row[0] < high] for low, high in itertools.pairwise(cuts)]


def join(*pieces):
    return list(itertools.chain(*pieces))


@pytest.mark.parametrize("seed", range(40))
def test_each_goal_gets_its_rows_in_order(seed, monkeypatch):
    rng = random.Random(seed)
    monkeypatch.setattr(module, "FAN_OUT", rng.choice([2, 3, 16]))
    goals = range(3, 4 + rng.randrange(40))
    parts = [[(rng.choice(goals), rng.random()) for _ in range(rng.randrange(30))] for _ in range(seed + 1)]
    arrived = [join(*pieces) for pieces in exchange(Counting(), parts, goals, split, join)]
    assert arrived == [[row for row in join(*parts) if row[0] == goal] for goal in goals]


@pytest.mark.parametrize("parts", [32, 128, 2000])
def test_a_part_costs_a_few_dozen_tasks_however_many_there_are(parts):
    exchange(store := Counting(), [[]] * parts, range(parts), split, join)
    assert store.tasks < 50 * parts
