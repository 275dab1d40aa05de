"""The bounds and the Karp-Luby sampler, on many overlapping gaps with min_support binding."""

import threading

import numpy as np
import pytest

from dpfci import Database
from dpfci.engines.assessment import assess
from dpfci.engines.dispatch import prepare
from dpfci.engines.options import Options
from dpfci.engines.protocol import Stretch
from tests import oracle
from tests.engines.closed_cases import closed_probability, mine, random_rows


def overlapping(seed, size, gaps, gap_rows):
    """Rows that all hold item 0, while each other item is absent from a few."""
    rng = np.random.default_rng(seed)
    absent = [set(rng.choice(size, gap_rows, replace=False)) for _ in range(gaps)]
    rows = [[0, *(item + 1 for item in range(gaps) if row not in absent[item])] for row in range(size)]
    return rows, rng.uniform(0.2, 0.7, size)


def assess_first(rows, probabilities, *options, **named):
    return assess(Database.from_rows(rows, probabilities), (0,), Options(*options, **named)).columns


@pytest.fixture(scope="module")
def tangle():
    rows, probabilities = overlapping(0, 16, 12, 4)
    rows, probabilities = rows + [list(range(13))] * 6, np.append(probabilities, [0.5] * 6)
    assert 0.3 < oracle.tail(probabilities, 10) < 0.8
    return rows, probabilities, closed_probability(rows, probabilities, frozenset([0]), 10)


def test_the_sum_is_exact_on_overlapping_gaps(tangle):
    columns = assess_first(*tangle[:2], 10, 0.1)
    assert columns["method"] == "exact"
    assert columns["probability"] == pytest.approx(tangle[2], abs=1e-12)


def test_the_sampler_is_unbiased_and_its_intervals_cover(tangle):
    *data, truth = tangle
    runs = [
        assess_first(*data, 10, 0.1, method="sample", epsilon=0.03, delta=0.05, seed=seed)
        for seed in range(400)
    ]
    misses = np.array([run["probability"] for run in runs]) - truth
    errors = np.array([run["error"] for run in runs])
    assert {run["method"] for run in runs} == {"sampled"}
    assert len(set(misses)) > 390 and errors.max() <= 0.03
    assert abs(misses.mean()) < 4 * misses.std() / np.sqrt(len(runs)) < 0.002
    assert (abs(misses) > errors).mean() <= 0.05
    fine = assess_first(*data, 10, 0.1, method="sample", epsilon=3e-4)
    assert abs(fine["probability"] - truth) <= fine["error"] <= 3e-4


def test_an_interval_that_holds_the_threshold_is_borderline(tangle):
    *data, truth = tangle
    database, sides = Database.from_rows(*data), set()
    for seed in range(12):
        search = prepare(database, Options(10, truth, method="sample", seed=seed))
        found = search.walk(Stretch((0,), (1,)), 0, np.zeros(1, np.int32)).found
        sides.add((found.columns["method"].tolist() == [3], found.borderline_out))
    assert sides == {(True, 0), (False, 1)}


def test_auto_samples_only_what_is_out_of_reach():
    rows, probabilities = overlapping(1, 60, 120, 8)
    rng = np.random.default_rng(0)
    worlds = rng.random((200_000, 60)) < probabilities
    lacks = np.array([[item not in row for item in range(1, 121)] for row in rows], np.float32)
    truth = ((worlds.astype(np.float32) @ lacks > 0).all(axis=1) & (worlds.sum(axis=1) >= 27)).mean()
    columns = assess_first(rows, probabilities, 27, 0.05)
    assert columns["method"] == "sampled"
    assert abs(columns["probability"] - truth) <= columns["error"] + 0.004 <= 0.014
    close = assess_first(rows, probabilities, 27, columns["probability"])
    assert close["error"] < columns["error"] / 2


def test_the_papers_way_finds_the_same_itemsets_for_any_cuts():
    rng = np.random.default_rng(2)
    data = random_rows(rng, 30, 10, 0.75), rng.uniform(0.2, 0.8, 30)
    truth = {itemset: row["probability"] for itemset, row in mine(*data, 3, 0.0, method="exact").items()}
    found = mine(*data, 3, 0.3, method="sample")
    assert {"bounds", "sampled"} <= {row["method"] for row in found.values()}
    assert all(abs(row["probability"] - truth[key]) <= row["error"] + 1e-6 for key, row in found.items())
    assert all(
        abs(truth[key] - 0.3) <= 0.01 for key in set(found) ^ {key for key in truth if truth[key] > 0.3}
    )
    assert list(mine(*data, 3, 0.3, method="sample", rng=rng).items()) == list(found.items())
    assert mine(*data, 3, 0.3, method="sample", seed=1) != found


@pytest.mark.parametrize("options", [{"method": "exact"}, {"method": "sample", "epsilon": 1e-7}])
def test_cancel_ends_an_endless_node(options):
    search = prepare(Database.from_rows(*overlapping(1, 200, 400, 12)), Options(90, 0.001, **options))
    cancel = np.zeros(1, np.int32)
    thread = threading.Thread(target=search.walk, args=(Stretch((0,), (1,)), 0, cancel), daemon=True)
    thread.start()
    thread.join(0.2)
    assert thread.is_alive()
    cancel[0] = 1
    thread.join(60)
    assert not thread.is_alive()
