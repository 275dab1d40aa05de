"""Kind closed against all possible worlds, and against a plain row-by-row computation."""

import math
import pickle

import numpy as np
import pytest

import dpfci
from dpfci import Database
from dpfci.engines import walker
from dpfci.engines.assessment import assess
from dpfci.engines.dispatch import prepare
from dpfci.engines.options import Options
from tests import oracle
from tests.engines.closed_cases import (
    PROBABILITIES,
    closed_probability,
    intersections,
    mine,
    random_rows,
    table,
    walk_all,
)

TABLE_IV = [list(row) for row in ("abcd", "abc", "abc", "abcd", "ab", "a")], [0.9, 0.6, 0.7, 0.9, 0.4, 0.4]


def check(found, expected, rows, probabilities, min_support):
    assert set(found) == set(expected)
    for itemset, row in found.items():
        chances = oracle.chances(rows, probabilities, itemset)
        assert row["method"] == "exact"
        assert abs(row["probability"] - expected[itemset]) <= row["error"] + 2e-14 <= 1e-6
        assert row["count"] == len(chances)
        assert row["expected_support"] == pytest.approx(sum(chances), abs=1e-10)
        assert row["frequent_probability"] == pytest.approx(oracle.tail(chances, min_support), abs=1e-7)


def test_tables_ii_and_iv():
    values = {"".join(sorted(k)): row["probability"] for k, row in mine(*TABLE_IV, 2, 0.0).items()}
    assert values == pytest.approx({"a": 0.399712, "ab": 0.39952, "abc": 0.8754, "abcd": 0.81}, abs=1e-12)
    assert set(mine(TABLE_IV[0][:4], TABLE_IV[1][:4], 2, 0.8)) == {frozenset("abc"), frozenset("abcd")}
    assert set(mine(*TABLE_IV, 2, 0.81)) == {frozenset("abc")}


@pytest.mark.parametrize("shape", PROBABILITIES)
def test_all_possible_worlds(shape):
    rng = np.random.default_rng(3)
    for _ in range(40):
        rows = random_rows(rng, rng.integers(1, 9), rng.integers(1, 7), rng.uniform(0.2, 0.9))
        rows.append(rows[0] if rng.random() < 0.7 else [])
        probabilities, min_support = PROBABILITIES[shape](rng, len(rows)).tolist(), int(rng.integers(1, 5))
        values = oracle.closed_probabilities(rows, probabilities, min_support)
        ties = [value for value in values.values() if 1e-9 < value < 1 - 1e-9][:2]
        for threshold in [0.0, 0.5, rng.random(), *ties, *(tie - 2e-12 for tie in ties)]:
            expected = {
                itemset: value for itemset, value in values.items() if oracle.exceeds(value, threshold)
            }
            check(
                mine(rows, probabilities, min_support, threshold), expected, rows, probabilities, min_support
            )


@pytest.mark.parametrize("shape", PROBABILITIES)
@pytest.mark.parametrize(("size", "share"), [(60, 0.8), (90, 0.35), (250, 0.3), (250, 0.93), (2200, 0.97)])
def test_long_data_with_short_gaps(shape, size, share):
    """Items that few rows lack, and a support among the means, so that gaps and tails both count."""
    rng = np.random.default_rng(size)
    probabilities = PROBABILITIES[shape](rng, size)
    rows = random_rows(rng, size, 4, 1 - np.array([2, 4, 9, 25]) / size)
    min_support = max(int(share * probabilities.sum() + (size > 1000) * 0.02 * probabilities.sum()), 1)
    values = {key: closed_probability(rows, probabilities, key, min_support) for key in intersections(rows)}
    ties = [value for value in values.values() if 0.01 < value < 0.99][:1]
    for threshold in [0.01, *ties, *(tie - 1e-10 for tie in ties)]:
        expected = {itemset: value for itemset, value in values.items() if oracle.exceeds(value, threshold)}
        assert expected or threshold in ties
        check(mine(rows, probabilities, min_support, threshold), expected, rows, probabilities, min_support)


@pytest.mark.parametrize("items", [63, 64, 65, 300])
def test_more_items_than_a_word_has_bits(items):
    rng = np.random.default_rng(items)
    rows, probabilities = random_rows(rng, 8, items, 0.7), rng.random(8).tolist()
    for min_support in (1, 3):
        expected = oracle.closed(rows, probabilities, min_support, 0.05)
        check(mine(rows, probabilities, min_support, 0.05), expected, rows, probabilities, min_support)


@pytest.mark.parametrize("min_support", [1, 2])
def test_sparse_rows_with_gaps(min_support):
    """Nodes with hundreds of live items, few to a row, and some items that nearly all rows hold."""
    rng = np.random.default_rng(8)
    common = random_rows(rng, 70, 3, 0.95)
    rows = [row + (3 + rng.choice(400, 6, replace=False)).tolist() for row in common]
    probabilities = rng.uniform(0.1, 1, 70)
    values = {key: closed_probability(rows, probabilities, key, min_support) for key in intersections(rows)}
    expected = {itemset: value for itemset, value in values.items() if oracle.exceeds(value, 0.3)}
    check(mine(rows, probabilities, min_support, 0.3), expected, rows, probabilities, min_support)


def test_gaps_that_share_no_row_are_computed_however_many():
    """Each of 150 items is absent from its own two rows, so there are 2^150 terms, many of them large."""
    rows = [[item for item in range(151) if item != row // 2] for row in range(300)]
    database, masses = Database.from_rows(rows, [0.9] * 300), np.ones(1)
    for _ in range(150):
        masses = np.convolve(masses, [0, 2 * 0.9 * 0.1, 0.81])
    columns = assess(database, (150,), Options(272, 0.01)).columns
    assert columns["method"] == "exact"
    assert abs(columns["probability"] - masses[272:].sum()) <= columns["error"] < 1e-6


@pytest.mark.parametrize(
    ("size", "items", "density", "min_support"), [(400, 200, 0.06, 2), (3000, 11, 0.8, 300)]
)
def test_cutting_and_narrowing_change_no_bit(size, items, density, min_support):
    rng = np.random.default_rng(4)
    data = random_rows(rng, size, items, density), rng.random(size)
    whole = mine(*data, min_support, 0.4)
    assert len(whole) > 300
    assert list(mine(*data, min_support, 0.4, rng=rng).items()) == list(whole.items())
    floor = sorted(row["expected_support"] for row in whole.values())[-50]
    for narrowing, keeps in [
        ({"min_length": 3}, lambda itemset, row: len(itemset) >= 3),
        ({"max_length": 2}, lambda itemset, row: len(itemset) <= 2),
        ({"exclude": (1, 5)}, lambda itemset, row: not itemset & {1, 5}),
        ({"floor": floor}, lambda itemset, row: row["expected_support"] >= floor),
    ]:
        kept = [pair for pair in whole.items() if keeps(*pair)]
        assert kept and list(mine(*data, min_support, 0.4, **narrowing).items()) == kept
    assert mine(*data, min_support, 0.4, include=(3,)) == {key: row for key, row in whole.items() if 3 in key}


def test_a_pickled_search_and_a_full_arena_change_no_bit(monkeypatch):
    rng = np.random.default_rng(5)
    database = Database.from_rows(random_rows(rng, 200, 90, 0.15), rng.random(200))
    search = prepare(database, Options(2, 0.3))
    whole = table(database, walk_all(search))
    monkeypatch.setattr(walker, "ARENA_BYTES", 256)
    monkeypatch.setattr(walker, "BUFFER_ROWS", 7)
    assert whole and table(database, walk_all(pickle.loads(pickle.dumps(search)))) == whole


def test_assess_gives_every_value_and_absorber():
    rng = np.random.default_rng(6)
    for _ in range(10):
        rows, probabilities = (
            [*random_rows(rng, 6, 4, 0.7), [0, 1, 2, 3]],
            rng.choice([0, 0.001, 0.4, 0.9, 1], 7),
        )
        database, values = (
            Database.from_rows(rows, probabilities),
            oracle.closed_probabilities(rows, probabilities, 2),
        )
        for itemset in oracle.subsets(range(4)):
            assessment = assess(database, tuple(itemset), Options(2, 0.3))
            assert assessment.columns["probability"] == pytest.approx(values.get(itemset, 0), abs=1e-12)
            assert assessment.qualifies == oracle.exceeds(values.get(itemset, 0), 0.3)
            for item, chance in assessment.absorbers:
                gap = [
                    p
                    for row, p in zip(rows, probabilities, strict=True)
                    if itemset <= set(row) and item not in row
                ]
                frequent = oracle.tail(oracle.chances(rows, probabilities, itemset | {item}), 2)
                assert chance == pytest.approx(math.prod(1 - p for p in gap) * frequent)
    assert assess(Database.from_rows(*TABLE_IV), (0,), Options(2, 0.8)).absorbers[0][0] == 1


def test_a_tie_is_settled_among_many_certain_rows():
    rows = [["a", "b"]] * 200_000 + [["a"], ["a"], ["a", "b"], ["a", "b"]]
    database = dpfci.Database.from_rows(rows, [1.0] * 200_000 + [0.5] * 4)
    # {a} needs two of the four uncertain rows, and not just the two that hold b.
    for threshold, found in (10 / 16, []), (10 / 16 - 1e-11, [["a"]]):
        result = dpfci.mine(database, 200_002, threshold).to_arrow()
        assert result["itemset"].to_pylist() == found
        assert "borderline" not in result["method"].to_pylist()
