"""Data in shards gives what it gives in memory, bit for bit. Other tests hold that against the oracle."""

import random

import numpy as np
import pytest

import dpfci
from dpfci.engines.support import plan as support
from dpfci.scheduling import threads
from dpfci.scheduling.frontier import BudgetRange
from dpfci.shards import division, routing
from tests.engines.model_cases import PALETTES, draw_model, model_database

KINDS = ["closed", "support-closed", "frequent", "maximal"]


def assert_same(database, *given, **options):
    whole = dpfci.mine(database, *given, sharded=False, workers=1, **options)
    parted = dpfci.mine(database, *given, sharded=True, workers=2, **options)
    assert parted.to_arrow().to_pylist() == whole.to_arrow().to_pylist()
    assert (parted.provenance, parted._counts) == (whole.provenance, whole._counts)
    return len(whole)


def baskets(rng, rows, items):
    """Rows from a few patterns, in which some items nearly always go together, and some rare ones."""
    patterns = [rng.sample(range(items), rng.randint(1, min(items, 6))) for _ in range(rng.randint(2, 12))]
    always = [items] if rng.random() < 0.2 else []
    return [
        {item for pattern in rng.choices(patterns, k=2) for item in pattern if rng.random() < 0.97}
        | {rng.randrange(items) for _ in range(rng.randrange(3))}
        | set(always)
        for _ in range(rows)
    ] + [set()]


def narrowing(rng, database):
    common = [database.labels[code].as_py() for code in np.argsort(-database.item_counts)[:6].tolist()]
    rng.shuffle(common)
    return rng.choice(
        [
            {},
            {},
            {"include": common[:1]},
            {"include": common[:2]},
            {"exclude": common[:1]},
            {"min_length": 2, "max_length": 3},
        ]
    )


@pytest.mark.parametrize("kind", KINDS)
def test_rows(kind, tiny, monkeypatch):
    itemsets = 0
    for seed in range(60 if kind == "closed" else 20):
        rng = random.Random(seed)
        rows, palette = (
            baskets(rng, rng.choice([30, 300, 900]), rng.choice([5, 20, 150])),
            rng.choice([*PALETTES, [1.0]]),
        )
        database = dpfci.Database.from_rows(rows, rng.choices(palette, k=len(rows)))
        tiny(rng.choice([3_000, 30_000, 1 << 30]), rng.choice([64, 1 << 22]))
        monkeypatch.setattr(threads, "BUDGETS", rng.choice([BudgetRange(1, 1), BudgetRange(10**6, 10**7)]))
        monkeypatch.setattr(support, "_is_dense", lambda *_, dense=seed % 3 == 0: dense)
        least = max(int(database.census.mass * rng.choice([0.03, 0.1, 0.2])), 2)
        method = "sample" if kind == "closed" and seed % 7 == 0 else "auto"
        itemsets += assert_same(
            database,
            least,
            rng.choice([0.1, 0.6]),
            kind=kind,
            method=method,
            epsilon=0.1,
            **narrowing(rng, database),
        )
    assert itemsets > 100


@pytest.mark.parametrize("kind", KINDS)
def test_versions_rivals_and_item_probabilities(kind, tiny, monkeypatch):
    itemsets = 0
    for seed in range(20):
        rng = random.Random(seed)
        database = model_database(*draw_model(rng, rng.choice([10, 200]), items=8))
        tiny(cells=rng.choice([8, 1 << 22]))
        monkeypatch.setattr(support, "_is_dense", lambda *_, dense=seed % 3 == 0: dense)
        least = max(int(database.census.mass * rng.choice([0.05, 0.2])), 1)
        itemsets += assert_same(database, least, 0.3, kind=kind, **narrowing(rng, database))
    assert itemsets > 30


@pytest.mark.parametrize(
    "options",
    [
        {"top_k": 25},
        {"top_k": 9, "kind": "support-closed"},
        {"min_expected_support": 20},
        {"min_support": 20, "kind": "frequent", "method": "poisson"},
        {"min_support": 5000},
    ],
)
def test_other_questions(options, tiny):
    tiny()
    assert_same(dpfci.generate("T4I3D600P200", seed=3), **options)


def test_each_way_of_fitting_a_search_is_taken(tiny, monkeypatch):
    """Or the tests above would prove less than they seem to."""
    ways, search_within, whole_search = set(), division.search_within, routing._whole_search

    def spy(memory, plan, rows):
        search = search_within(memory, plan, rows)
        divided = isinstance(search, division.DividedSearch)
        ways.add("divided" if divided else "rows" if search._rows.patterns is None else "merged")
        return search

    monkeypatch.setattr(division, "search_within", spy)
    monkeypatch.setattr(routing, "_whole_search", lambda *given: ways.add("whole") or whole_search(*given))
    database = dpfci.Database.from_rows(baskets(random.Random(1), 900, 20), [0.7] * 901)
    for search_bytes in (3_000, 1 << 30):
        tiny(search_bytes)
        assert assert_same(database, 40, 0.5)
    assert ways == {"whole", "rows", "merged", "divided"}


@pytest.mark.parametrize("kind", KINDS)
def test_sparse_rows_that_fit_in_one_shard_are_not_divided(kind, tiny, monkeypatch):
    monkeypatch.setattr(routing, "MOST_SHARD", 1 << 30)
    monkeypatch.setattr(routing, "Division", None)
    for seed, on in enumerate(["rows", "items"] * 3):
        database = dpfci.generate("T4I3D900P600", seed=seed, on=on)
        assert_same(database, 2, 0.3, kind=kind, **narrowing(random.Random(seed), database))
