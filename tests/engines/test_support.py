"""The search for frequent, support-closed and maximal itemsets, against the oracle."""

import dataclasses
import itertools
import math
import pickle
import random

import numpy as np
import pytest

from dpfci import Database
from dpfci.engines import walker
from dpfci.engines.assessment import assess
from dpfci.engines.dispatch import prepare
from dpfci.engines.options import Options
from dpfci.engines.protocol import Stretch
from dpfci.engines.thresholds import SupportModel
from dpfci.shards.searching import searches_of
from tests import oracle
from tests.engines.layouts import ROW_LAYOUTS, lay_out

KINDS = ["frequent", "support-closed", "maximal"]
SORTS = ["items", "rows", "certain"]
ROUNDS = 30
GO = np.zeros(1, np.int32)
TABLE_IV = ["abcd", "abc", "abc", "abcd", "ab", "a"], [0.9, 0.6, 0.7, 0.9, 0.4, 0.4]
PALETTES = [
    [0.5, 1.0],
    [0.1, 0.25, 0.5, 0.8, 0.9, 1.0],
    [1.0, 1.0, 1.0, 0.999999, 1 - 1e-9, 0.99, 0.7],
    [0.0, 1e-200, 1e-15, 1e-6, 0.3, 1.0, 1.0],
    [0.97, 0.98, 0.995, 1.0],
    [k / 97 for k in range(1, 97)],
]


@pytest.fixture(params=ROW_LAYOUTS)
def layout(request, monkeypatch):
    lay_out(monkeypatch, request.param)


def database_of(rows, probabilities=None):
    if any(isinstance(row, dict) for row in rows):
        return Database.from_items(rows)
    return Database.from_rows([list(row) for row in rows], probabilities)


def draw(rng, sort, sizes=(1, 3, 6, 9, 14, 70, 150)):
    """Rows and their probabilities. Some items are nearly everywhere, so that they absorb."""
    palette = rng.choice(PALETTES)
    shares = {item: rng.choice([0.3, 0.6, 0.9, 0.98, 1.0]) for item in "abcdef"[: rng.randint(1, 6)]}
    rows = [[item for item in shares if rng.random() < shares[item]] for _ in range(rng.choice(sizes))]
    rows[0] = list(shares)
    if sort == "items":
        palettes = {item: rng.choice([palette, palette, [1.0], PALETTES[2]]) for item in shares}
        return [{item: rng.choice(palettes[item]) for item in row} for row in rows], None
    return rows, [rng.choice(palette) for _ in rows] if sort == "rows" else None


def draw_options(rng, rows, kind, method):
    threshold = rng.choice([1e-9, 0.01, 0.25, 0.5, 0.5, 0.75, 0.8, 0.9, 0.999999, 1.0])
    return Options(rng.randint(1, 1 + len(rows) // 2), threshold, kind, method=method)


def listed(database, found):
    labels, offsets = database.labels.to_pylist(), found.offsets.tolist()
    for row, (start, stop) in enumerate(itertools.pairwise(offsets)):
        codes = found.items[start:stop].tolist()
        assert codes == sorted(set(codes))
        yield frozenset(labels[c] for c in codes), {name: v[row].item() for name, v in found.columns.items()}


def search(database, options, floor=0.0, rng=None):
    """[(itemset, columns)] in result order. With `rng`, the tree is cut and walked in a random order."""
    tree = next(searches_of(database, options, floor))[0]
    pending, pieces = [Stretch((0,), (tree.width,))], {}
    while pending:
        start, stop = stretch = pending.pop(rng.randrange(len(pending)) if rng else 0)
        if rng and rng.random() < 0.1:
            tree = pickle.loads(pickle.dumps(tree))
        walk_result = tree.walk(stretch, rng.choice([0, 1, 300, 3000]) if rng else 1 << 60, GO)
        pieces[start], reached = list(listed(database, walk_result.found)), walk_result.reached
        if reached != stop:
            assert start < reached < stop
            places = [
                (*reached[:d], b) for d, w in enumerate(walk_result.widths) for b in range(reached[d] + 1, w)
            ]
            cuts = sorted(place for place in places if rng and place < stop and rng.random() < 0.3)
            pending += map(Stretch._make, itertools.pairwise([reached, *cuts, stop]))
    return [row for start in sorted(pieces) for row in pieces[start]]


def check_columns(columns, chances, options):
    assert columns["count"] == len(chances)
    assert columns["expected_support"] == pytest.approx(math.fsum(chances), rel=1e-10, abs=0)
    if options.min_expected_support is not None:
        assert list(columns) == ["count", "expected_support"]
        return
    if options.method == "poisson":
        truth = oracle.poisson_tail(math.fsum(chances), options.min_support)
    else:
        truth = oracle.tail(chances, options.min_support)
    assert columns["frequent_probability"] == pytest.approx(truth, abs=1e-6)
    assert 0 <= columns["frequent_probability"] <= 1


def answer(rows, probabilities, options):
    poisson = options.method == "poisson"
    return oracle.KINDS[options.kind](
        rows, probabilities, options.min_support, options.min_probability, poisson
    )


def check(rows, probabilities, options):
    found, truth = search(database_of(rows, probabilities), options), answer(rows, probabilities, options)
    assert sorted(map(sorted, dict(found))) == sorted(map(sorted, truth)), options
    assert len(found) == len(truth)
    for itemset, columns in found:
        check_columns(columns, oracle.chances(rows, probabilities, itemset), options)
        if options.kind == "support-closed":
            assert columns["probabilistic_support"] == truth[itemset]
    return len(found)


def supports(rows, probabilities, options):
    found = search(database_of(rows, probabilities), options)
    return {"".join(sorted(itemset)): columns["probabilistic_support"] for itemset, columns in found}


@pytest.mark.parametrize(("threshold", "expected"), [(0.9, {"a": 3, "abc": 2}), (0.8, {"ab": 3, "abcd": 2})])
def test_table_iv(layout, threshold, expected):
    assert supports(*TABLE_IV, Options(2, threshold, "support-closed")) == expected


@pytest.mark.parametrize("sort", SORTS)
@pytest.mark.parametrize("method", ["exact", "poisson"])
@pytest.mark.parametrize("kind", KINDS)
def test_matches_the_oracle(layout, kind, method, sort):
    rng, total = random.Random(f"{kind} {method} {sort}"), 0
    for _ in range(ROUNDS):
        rows, probabilities = draw(rng, sort)
        total += check(rows, probabilities, draw_options(rng, rows, kind, method))
    assert total > 10


@pytest.mark.parametrize("sort", SORTS)
def test_expected_support_matches_the_oracle(layout, sort):
    rng = random.Random(sort)
    for _ in range(ROUNDS):
        rows, probabilities = draw(rng, sort)
        tie = math.fsum(oracle.chances(rows, probabilities, "ab"))
        threshold = rng.choice([tie or 1.0, 1e-13, 0.5, rng.uniform(0.01, len(rows) / 2)])
        options = Options(kind="frequent", min_expected_support=threshold)
        found = search(database_of(rows, probabilities), options)
        assert dict(found).keys() == oracle.expected_frequent(rows, probabilities, threshold).keys()
        for itemset, columns in found:
            check_columns(columns, oracle.chances(rows, probabilities, itemset), options)


@pytest.mark.parametrize("sort", SORTS)
@pytest.mark.parametrize("kind", KINDS)
def test_cuts_and_narrowing_change_no_bit(layout, kind, sort):
    rng = random.Random(f"{kind} {sort}")
    rank = "probabilistic_support" if kind == "support-closed" else "expected_support"
    for _ in range(ROUNDS):
        rows, probabilities = draw(rng, sort)
        database = database_of(rows, probabilities)
        options = draw_options(rng, rows[::2], kind, rng.choice(["exact", "poisson"]))
        if kind == "frequent" and rng.random() < 0.3:
            options = Options(kind=kind, min_expected_support=rng.uniform(0.01, len(rows) / 3))
        whole = search(database, options)
        assert search(database, options, rng=rng) == whole
        for _ in range(4):
            labels = rng.sample(database.labels.to_pylist(), len(database.labels))
            include, exclude = labels[: rng.choice([0, 0, 1, 2])], labels[2 : rng.choice([2, 2, 3, 4])]
            shortest, longest = rng.choice([1, 1, 2, 3]), rng.choice([None, None, 1, 2, 3, 4])
            floor = rng.choice([0.0, *(columns[rank] + rng.choice([0, 5e-10]) for _, columns in whole[:3])])
            narrowed = dataclasses.replace(
                options,
                include=database.codes(include),
                exclude=database.codes(exclude),
                min_length=shortest,
                max_length=longest,
            )
            arranged = dict if include else list  # Fewer rows put the items in another order.
            assert arranged(search(database, narrowed, floor, rng)) == arranged(
                (itemset, columns)
                for itemset, columns in whole
                if itemset >= set(include)
                and itemset.isdisjoint(exclude)
                and shortest <= len(itemset) <= (longest or math.inf)
                and columns[rank] >= floor
            )


@pytest.mark.parametrize("sort", ["items", "rows"])
@pytest.mark.parametrize("kind", KINDS)
def test_long_data_matches_the_oracle(layout, kind, sort):
    """Here the series and the bounds decide, where short data has the recurrence."""
    rng = random.Random(f"long {kind} {sort}")
    for _ in range(ROUNDS // 10):
        rows, probabilities = draw(rng, sort, sizes=(400, 700))
        check(rows, probabilities, draw_options(rng, rows[::2], kind, "exact"))


def test_an_item_that_takes_almost_a_row_may_still_absorb(layout):
    """The edge of the bound on what an absorber can take from the expected support."""
    rng, counts = random.Random(3), set()
    for _ in range(ROUNDS):
        kept = 1 - rng.uniform(0.4, 1.0) / 100
        rows = [{"a": rng.random(), "b": kept} for _ in range(200)]
        counts.add(check(rows, None, Options(50, rng.choice([0.1, 0.5, 0.9]), "support-closed")))
    assert counts == {2, 3}


@pytest.mark.parametrize("size", [6, 40, 2000])
@pytest.mark.parametrize("sort", ["items", "rows"])
def test_a_tie_reaches_the_threshold(layout, sort, size):
    rng = random.Random(size)
    chances = [rng.uniform(0.2, 0.9) for _ in range(size)]
    data = ([{"a": p} for p in chances], None) if sort == "items" else (["a"] * size, chances)
    count = round(sum(chances))
    tie = oracle.tail(chances, count)
    for threshold, reached in ((tie, count), (tie + 5e-13, count), (tie + 3e-12, count - 1)):
        assert supports(*data, Options(1, threshold, "support-closed")) == {"a": reached}


def test_a_tie_in_expected_support_survives_a_long_sum(layout):
    for database in database_of([{"a": 0.1}] * 70_000), database_of(["a"] * 70_000, [0.1] * 70_000):
        (found,) = search(database, Options(kind="frequent", min_expected_support=7000.0))
        assert found[1]["expected_support"] == 7000.0
        assert not search(database, Options(kind="frequent", min_expected_support=7000.00000001))


@pytest.mark.parametrize("threshold", [1e-6, 0.3, 0.9, 1 - 1e-6])
@pytest.mark.parametrize("count", [1, 2, 30, 101, 900])
def test_the_table_of_means_inverts_the_poisson_tail(count, threshold):
    mean = SupportModel(Options(1, threshold, "frequent", method="poisson")).least_mean(count)
    assert oracle.poisson_tail(mean, count) == pytest.approx(threshold - oracle.TIE, abs=1e-14 * (count + 1))


def block_work(size, chance, kind):
    rng = random.Random(1)
    block = {f"x{i}": chance for i in range(size)}
    rows = [{item: rng.random() for item in "abc"} | (block if row % 3 else {}) for row in range(300)]
    tree = prepare(database_of(rows), Options(30, 0.9, kind))
    walk_result = tree.walk(Stretch((0,), (tree.width,)), 10**8, GO)
    assert walk_result.reached == (tree.width,)
    return len(walk_result.found.offsets), walk_result.work


@pytest.mark.parametrize("chance", [1.0, 1 - 1e-9])
@pytest.mark.parametrize("kind", ["support-closed", "maximal"])
def test_a_block_of_certain_items_is_not_taken_apart(layout, kind, chance):
    (few, little_work), (many, much_work) = block_work(4, chance, kind), block_work(40, chance, kind)
    assert few == many
    assert much_work < (20 if chance == 1 else 250) * little_work


def test_an_exploding_search_yields_at_once_and_can_be_cancelled():
    tree = prepare(database_of([range(60)] * 5), Options(2, 0.5, "frequent"))
    whole = Stretch((0,), (tree.width,))
    assert 10 < len(tree.walk(whole, 100_000, GO).found.offsets) < 10_000
    assert len(tree.walk(whole, 1 << 60, np.ones(1, np.int32)).found.offsets) <= 2
    assert tree.walk(whole, 1 << 60, GO).reached != whole.stop


def test_sparse_data_gets_no_matrix():
    rows = [{2 * row: 0.9, 2 * row + 1: 1.0, -1: 0.95} for row in range(20_000)]
    database, options = database_of(rows), Options(1, 0.8, "maximal")
    assert len(pickle.dumps(prepare(database, options))) < 100 * len(database.items)
    assert dict(search(database, options)).keys() == set(map(frozenset, rows))


def test_rounding_stays_within_the_accuracy_on_many_rows(layout):
    """Row probabilities get their sums by subtraction, and both sorts add them in batches."""
    rng = random.Random(5)
    rows = [[item for item in "abc" if rng.random() < 0.99] for _ in range(5000)]
    chances = [rng.betavariate(0.5, 0.5) for _ in rows]
    by_item = [dict.fromkeys(row, 1.0) | {"z": p} for row, p in zip(rows, chances, strict=True)]
    options = Options(round(0.965 * sum(chances)), 0.5, "frequent")
    truth = oracle.tail(oracle.chances(rows, chances, "abc"), options.min_support)
    assert 0.5 < truth < 0.99
    for database, itemset in (database_of(rows, chances), "abc"), (database_of(by_item), "abcz"):
        found = dict(search(database, options))[frozenset(itemset)]
        assert found["frequent_probability"] == pytest.approx(truth, abs=1e-8)


def test_a_small_arena_grows(layout, monkeypatch):
    database, options = database_of(*TABLE_IV), Options(1, 0.5, "support-closed")
    expected = search(database, options)
    monkeypatch.setattr(walker, "ARENA_BYTES", 64)
    assert search(database, options) == expected


@pytest.mark.parametrize("kind", KINDS)
def test_nothing_to_find_gives_the_columns(kind):
    for database in database_of([[]]), database_of(["a"], [0.0]), database_of(["a"], [0.5]):
        tree = prepare(database, Options(2, 0.9, kind))
        walk_result = tree.walk(Stretch((0,), (tree.width,)), 100, GO)
        assert walk_result.found.offsets.tolist() == [0]
        assert ("probabilistic_support" in walk_result.found.columns) == (kind == "support-closed")


@pytest.mark.parametrize("sort", SORTS)
@pytest.mark.parametrize("kind", KINDS)
def test_assess_matches_the_oracle(kind, sort):
    rng = random.Random(f"assess {kind} {sort}")
    for _ in range(ROUNDS // 2):
        rows, probabilities = draw(rng, sort, sizes=(2, 5, 12))
        database = database_of(rows, probabilities)
        options = draw_options(rng, rows, kind, rng.choice(["exact", "poisson"]))
        truth = answer(rows, probabilities, options)
        frequent = answer(rows, probabilities, dataclasses.replace(options, kind="frequent"))
        labels = database.labels.to_pylist()
        for itemset in rng.choices(oracle.subsets(labels), k=4):
            verdict = assess(database, database.codes(itemset), options)
            assert (verdict.qualifies, verdict.frequent) == (itemset in truth, itemset in frequent)
            check_columns(verdict.columns, oracle.chances(rows, probabilities, itemset), options)
            target = frequent.get(itemset, math.inf) if kind == "support-closed" else options.min_support
            absorbers = {
                item for item in set(labels) - itemset if frequent.get(itemset | {item}, 0) >= target
            }
            assert {labels[code] for code, _ in verdict.absorbers} == (
                set() if kind == "frequent" else absorbers
            )


def test_assess_by_expected_support():
    database = database_of(*TABLE_IV)
    for threshold, qualifies in ((1.8, True), (1.81, False)):
        verdict = assess(
            database, database.codes("ad"), Options(kind="frequent", min_expected_support=threshold)
        )
        assert verdict == (qualifies, qualifies, {"count": 2, "expected_support": 1.8}, [])
