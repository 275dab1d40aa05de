"""Itemsets of the commonest items are summed apart. The rows are those of one search, in memory or not."""

import random

import pytest

import dpfci
from dpfci.engines import commonest
from tests.shards.interruption import interrupted_after
from tests.shards.test_same_bits import KINDS, assert_same, baskets, narrowing


def drawn(seed, count=400):
    rng = random.Random(seed)
    rows = [
        row | {item for item in (100, 101, 102) if rng.random() < 1.1 - item % 100 / 8}
        for row in baskets(rng, count, 40)
    ]
    if seed % 3 == 0:
        return rng, dpfci.Database.from_items([{item: rng.uniform(0.5, 1) for item in row} for row in rows])
    return rng, dpfci.Database.from_rows(rows, [rng.uniform(0.3, 1) if seed % 3 == 1 else 1 for _ in rows])


def by_itemset(result):
    rows = {frozenset(row["itemset"]): row for row in result}
    assert len(rows) == len(result)
    names = [
        name
        for name in ("probability", "expected_support", "probabilistic_support")
        if name in result.columns
    ]
    return {(itemset, name): row[name] for itemset, row in rows.items() for name in names}


@pytest.mark.parametrize("kind", KINDS)
def test_the_rows_are_those_of_one_search(kind, tiny, monkeypatch):
    apart = 0
    for seed in range(9):
        rng, database = drawn(seed)
        given, options = (database, rng.choice([20, 150]), 0.5), {"kind": kind, **narrowing(rng, database)}
        wanted = dpfci.mine(*given, **options)
        with monkeypatch.context() as patch:
            patch.setattr(commonest, "MOST_RECORDS", 300)
            assert by_itemset(dpfci.mine(*given, **options)) == pytest.approx(by_itemset(wanted), abs=2e-6)
            assert_same(*given, **options)
            assert_same(*given, top_k=3, **options)
        apart += sum(set(row["itemset"]) <= {100, 101, 102} for row in wanted)
    assert apart


@pytest.mark.parametrize("kind", ["closed", "frequent"])
def test_an_item_in_every_row_needs_no_room(kind, tiny, monkeypatch):
    rng = random.Random(0)
    rows = [[0, *rng.sample(range(1, 300), 2)] for _ in range(6000)]
    database = dpfci.Database.from_rows(rows, [rng.uniform(0.5, 1) for _ in rows])
    monkeypatch.setattr("dpfci.api.sources.available", lambda: 60_000)
    with pytest.raises(dpfci.RunError, match="more memory"):
        dpfci.mine(database, 25, kind=kind, sharded=True)
    monkeypatch.setattr(commonest, "MOST_RECORDS", 1000)
    assert assert_same(database, 25, kind=kind) > 100


@pytest.mark.parametrize("limits", [(300, 300), (1 << 23, 300)])
def test_a_checkpoint_is_finished_as_it_was_begun(limits, tmp_path, monkeypatch):
    database = drawn(1)[1]
    monkeypatch.setattr(commonest, "MOST_RECORDS", limits[0])
    whole = dpfci.mine(database, 10)
    with interrupted_after(len(whole) // 2):
        dpfci.mine(database, 10, checkpoint=tmp_path)
    monkeypatch.setattr(commonest, "MOST_RECORDS", limits[1])
    for _ in range(2):
        assert list(dpfci.mine(database, 10, checkpoint=tmp_path)) == list(whole)
