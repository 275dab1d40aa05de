"""Every kind on the whole model, against all its possible worlds."""

import math
import random

import numpy as np
import pytest

import dpfci
from dpfci.engines.kinds import KINDS
from dpfci.engines.support import plan as support
from dpfci.scheduling import threads
from dpfci.scheduling.frontier import BudgetRange
from tests import oracle
from tests.engines.model_cases import EXAMPLE, draw_model, model_database


@pytest.fixture(params=["dense", "sparse", "summed"])
def layout(request, monkeypatch):
    monkeypatch.setattr(support, "_is_dense", lambda *_: request.param != "sparse")
    monkeypatch.setattr(support, "_goes_by_passes", lambda *_: request.param == "summed")


def mined(database, *given, **options):
    rows = list(dpfci.mine(database, *given, **{"workers": 1} | options))
    assert len({frozenset(row["itemset"]) for row in rows}) == len(rows)
    return {frozenset(row["itemset"]): row for row in rows}


def check(model, worlds, kind, min_support, threshold, method="auto"):
    found = mined(model_database(*model), min_support, threshold, kind=kind, method=method)
    truth = worlds.answer(kind, min_support, threshold, method == "poisson")
    assert found.keys() == truth.keys(), (model, min_support, threshold)
    for itemset, row in found.items():
        chances = worlds.chances(itemset)
        assert row["count"] == len(chances)
        assert row["expected_support"] == pytest.approx(math.fsum(chances), rel=1e-10)
        tail = (
            oracle.poisson_tail(math.fsum(chances), min_support)
            if method == "poisson"
            else oracle.tail(chances, min_support)
        )
        assert row["frequent_probability"] == pytest.approx(tail, abs=1e-6)
        if kind == "closed":
            assert row["method"] == "exact"
            assert abs(row["probability"] - truth[itemset]) <= row["error"] + 2e-14 <= 1e-6
        elif kind == "support-closed":
            assert row["probabilistic_support"] == truth[itemset]
    return truth


def test_the_oracle_agrees_with_listing_the_worlds():
    rng = random.Random(0)
    for _ in range(25):
        worlds, min_support = oracle.Worlds(*draw_model(rng, 3, items=4)), rng.randint(1, 2)
        listed = worlds.closed_by_listing(min_support)
        for itemset in worlds.itemsets:
            assert worlds.closed_probability(itemset, min_support) == pytest.approx(
                listed.get(itemset, 0), abs=1e-14
            )


def test_the_worked_example(layout):
    values = {"a": 0.6021, "b": 0.0486, "c": 0.1815, "ab": 0.4374, "ac": 0.195}
    database = model_database(*EXAMPLE)
    found = mined(database, 2, 0, kind="closed")
    assert {"".join(sorted(x)): row["probability"] for x, row in found.items()} == pytest.approx(
        values, abs=1e-9
    )
    for itemset, value in (values | {"bc": 0, "abc": 0}).items():
        assert dpfci.explain(database, [*itemset], 2, kind="closed").probability == pytest.approx(
            value, abs=1e-12
        )


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("kind", KINDS)
def test_short_data_matches_the_oracle(layout, kind, seed):
    rng, total = random.Random(f"{kind} {seed}"), 0
    for _ in range(15):
        model = draw_model(rng, rng.choice([1, 2, 4, 7, 12]))
        worlds, min_support = oracle.Worlds(*model), rng.randint(1, 1 + len(model[0]) // 3)
        method = rng.choice(["auto", "exact" if kind == "closed" else "poisson"])
        truth = check(
            model, worlds, kind, min_support, rng.choice([1e-9, 0.01, 0.25, 0.5, 0.8, 0.999999]), method
        )
        total += len(truth)
        for tie in [value for value in truth.values() if kind == "closed" and 1e-9 < value < 1 - 1e-9][:1]:
            check(model, worlds, kind, min_support, tie)
            check(model, worlds, kind, min_support, tie - 2e-12)
    assert total > 5


@pytest.mark.parametrize("seed", range(5))
def test_long_data_matches_the_oracle(layout, seed):
    """The series decides here, and records lie across blocks: some have more versions than a block rows."""
    rng = random.Random(seed)
    for size, versions in (60, (1, 2, 3)), (150, (1,) * 40 + (2, 3, 4) * 10 + (70,)):
        model = draw_model(rng, size, items=4, versions=versions)
        worlds = oracle.Worlds(*model)
        means = sorted(math.fsum(worlds.chances(itemset)) for itemset in worlds.itemsets)
        min_support = max(round(rng.choice(means[len(means) // 3 :]) * rng.choice([0.5, 0.97, 1])), 1)
        for kind in KINDS:
            check(model, worlds, kind, min_support, rng.choice([0.05, 0.4]))


@pytest.mark.parametrize("kind", KINDS)
def test_explain_matches_the_oracle(layout, kind):
    rng = random.Random(kind)
    for _ in range(12):
        model = draw_model(rng, rng.choice([2, 5, 9]), items=4)
        worlds, database, min_support = oracle.Worlds(*model), model_database(*model), rng.randint(1, 2)
        truth = worlds.answer(kind, min_support, 0.3)
        for itemset in rng.choices(worlds.itemsets, k=5):
            why, chances = (
                dpfci.explain(database, itemset, min_support, 0.3, kind=kind),
                worlds.chances(itemset),
            )
            value = (
                worlds.closed_probability(itemset, min_support)
                if kind == "closed"
                else oracle.tail(chances, min_support)
            )
            assert (why.qualifies, why.probability) == (itemset in truth, pytest.approx(value, abs=1e-11))
            assert [chance for _, chance in why.transactions] == pytest.approx(sorted(chances, reverse=True))
            assert all(worlds.chances(itemset | {item}) for item, _ in why.absorbers)


@pytest.mark.parametrize("kind", KINDS)
def test_cuts_narrowing_and_top_k_change_no_bit(layout, kind, monkeypatch):
    rng = random.Random(kind)
    for _ in range(10):
        database = model_database(*draw_model(rng, rng.choice([8, 40]), items=7))
        given, options = (
            (database, rng.randint(1, 3), 0.1),
            {"kind": kind, "method": rng.choice(KINDS[kind].methods)},
        )
        whole = mined(*given, **options)
        with monkeypatch.context() as patch:
            patch.setattr(threads, "BUDGETS", BudgetRange(1, 1))
            assert list(mined(*given, **options, workers=3).items()) == list(whole.items())
        for narrowing, keeps in [
            ({"include": "a"}, lambda x: "a" in x),
            ({"exclude": "b"}, lambda x: "b" not in x),
            ({"min_length": 2, "max_length": 3}, lambda x: 2 <= len(x) <= 3),
        ]:
            assert mined(*given, **options, **narrowing) == {x: row for x, row in whole.items() if keeps(x)}
        rank = KINDS[kind].rank
        top = mined(*given, **options, top_k=3)
        assert all(whole[x] == row for x, row in top.items())
        assert [row[rank] for row in top.values()] == pytest.approx(
            sorted((row[rank] for row in whole.values()), reverse=True)[:3]
        )


def test_rules_take_their_supports_from_the_records():
    rng, total = random.Random(1), 0
    for _ in range(20):
        model = draw_model(rng, 10)
        worlds = oracle.Worlds(*model)
        for rule in dpfci.mine(model_database(*model), 1, 0.1, kind="frequent").rules(0):
            sides = rule["antecedent"] + rule["consequent"], rule["antecedent"]
            both, antecedent = (math.fsum(worlds.chances(frozenset(side))) for side in sides)
            assert (rule["expected_support"], rule["confidence"]) == pytest.approx((both, both / antecedent))
            total += 1
    assert total > 100


@pytest.fixture(scope="module")
def tangle():
    """Item a has five absorbers of some weight, three of them rivals, and min_support binds."""
    rng = random.Random(2)

    def version():
        b = rng.choice([0.1, 0.9, 0.8])
        return {"a": 0.9, "b": b, "c": (1 - b) * 0.6, "d": (1 - b) * 0.3, "e": rng.choice([0.6, 1]), "f": 0.8}

    model = [[(0.3, version()), (0.2, version())] for _ in range(6)], [["b", "c", "d"]]
    return model_database(*model), oracle.Worlds(*model).closed_probability(frozenset("a"), 2)


def test_the_sampler_is_unbiased_and_its_intervals_cover(layout, tangle):
    database, truth = tangle
    options = {"kind": "closed", "method": "sample", "epsilon": 0.03, "delta": 0.05}
    runs = [dpfci.explain(database, "a", 2, 0.01, seed=seed, **options) for seed in range(150)]
    misses, errors = np.array([(run.probability - truth, run.error) for run in runs]).T
    assert {run.method for run in runs} == {"sampled"} and errors.max() <= 0.03
    assert abs(misses.mean()) < 4 * misses.std() / np.sqrt(len(runs)) < 0.003
    assert (abs(misses) > errors).mean() <= 0.05
    fine = dpfci.explain(database, "a", 2, 0.01, **options | {"epsilon": 1e-3})
    assert abs(fine.probability - truth) <= fine.error <= 1e-3


def test_auto_samples_what_is_out_of_reach():
    """Each record has each of 60 items at 0.5, so all absorb alike: the truth is a sum over the support."""
    database = dpfci.Database.from_items([{0: 0.5} | dict.fromkeys(range(1, 61), 0.5)] * 14)
    truth = sum(math.comb(14, k) / 2**14 * (1 - 0.5**k) ** 60 for k in range(3, 15))
    why = dpfci.explain(database, [0], 3, 0.1, kind="closed")
    assert why.method == "sampled"
    assert abs(why.probability - truth) <= why.error <= 0.01


def test_a_block_of_nearly_certain_items_is_not_taken_apart(layout):
    rows = [dict.fromkeys(range(40), 1 - 1e-6) | {40: 0.5}] * 30
    found = mined(dpfci.Database.from_items(rows), 5, 0.5, kind="closed")
    assert found.keys() == {frozenset(range(40)), frozenset(range(41))}
