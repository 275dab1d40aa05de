"""`discover`, against the definitions and on data whose truth is known."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import fisher_exact

import dpfci
from dpfci.clusters.execution import Execution
from dpfci.engines.options import Options
from dpfci.findings import association, candidates, discovery
from dpfci.findings.catalog import Catalog
from dpfci.findings.passes import Passes
from tests.correction.worlds import scored
from tests.findings.samples import SORTS, drawn, noise

VALUES = ["expected_support", "lift", "leverage", "adjusted_p_value"]


def itemsets(table):
    return [frozenset(row["itemset"]) for row in table]


def test_fishers_test_is_scipys():
    rng = np.random.default_rng(0)
    cells = np.vstack([rng.integers(0, top, (60, 4)) for top in (4, 30, 400)] + [[[5100, 4900, 4900, 5100]]])
    p_values = np.ones(len(cells))
    association._fisher(*np.ascontiguousarray(cells.T, float), p_values)
    excess = cells[:, 0] * cells[:, 3] > cells[:, 1] * cells[:, 2]
    wanted = [fisher_exact(own.reshape(2, 2), alternative="greater").pvalue for own in cells[excess]]
    assert p_values[excess] == pytest.approx(wanted, rel=1e-9, abs=0) and (p_values[~excess] == 1).all()


@pytest.mark.parametrize("alpha", [0.05, 1])
@pytest.mark.parametrize("sort", SORTS)
def test_the_candidates_are_those_of_a_brute_force_search(sort, alpha):
    lengths = set()
    for seed in range(3):
        database, oracle = drawn(sort, seed)
        wanted, catalog = oracle.candidates(alpha), Catalog(Passes(database), "")
        options = Options(kind="frequent", min_expected_support=1)
        for searched in candidates.rounds(database, options, Execution(1).executor_factory, True):
            found = discovery.candidates(catalog, searched, alpha)
            own = map(frozenset, catalog.itemsets(found.both).labelled(database.labels).to_pylist())
            leverages = {itemset: row["leverage"] for itemset, row in wanted.items()}
            reaching = {itemset: value for itemset, value in leverages.items() if value >= searched.least}
            assert dict(zip(own, found.leverage, strict=True)) == pytest.approx(reaching)
        assert searched.least == 0
        lengths |= set(map(len, wanted))
    assert 2 in lengths and (alpha < 1 or max(lengths) > 3)


@pytest.mark.parametrize("sort", SORTS)
def test_the_findings_are_those_of_the_definition(sort):
    dropped = 0
    for seed in range(4):
        database, oracle = drawn(sort, seed, rows=600)
        wanted, values = oracle.findings(0.2), oracle.candidates(0.2)
        found = dpfci.discover(database, alpha=0.2)
        assert found.columns == ["itemset", *VALUES] and itemsets(found) == wanted
        for itemset, row in zip(wanted, found, strict=True):
            assert [row[name] for name in VALUES] == pytest.approx(
                [values[itemset][n] for n in VALUES], rel=1e-9, abs=0
            )
        assert itemsets(dpfci.discover(database, 2, 0.2)) == wanted[:2]
        dropped += len(values) - len(wanted)
    assert dropped > 5


@pytest.mark.parametrize("sort", ["certain", "rows", "items"])
def test_noise_seldom_gives_a_discovery(sort):
    least = [dpfci.discover(noise(sort, seed), 1, 0.9, workers=1)["adjusted_p_value"] for seed in range(200)]
    least = np.concatenate(least)
    assert (least <= 0.05).sum() <= 10 < len(least)


@pytest.mark.parametrize("kept", [1, 0.8])
def test_planted_blocks_come_back_as_a_few_rows_each(kept):
    rng = np.random.default_rng(1)
    held, blocks = rng.random((4000, 40)) < 0.05, [range(6), range(6, 14), range(14, 18)]
    for block in blocks:
        held[:, block] |= (rng.random((4000, 1)) < 0.1) & (rng.random((4000, len(block))) < kept)
    found = itemsets(dpfci.discover(held))
    counts = [sum(itemset <= set(block) for itemset in found) for block in blocks]
    assert sum(counts) == len(found) and all(1 <= count <= 3 for count in counts)


def test_items_that_never_occur_apart_are_one_whole_finding():
    (row,) = dpfci.discover([list("abcde")] * 30 + [["x"]] * 70)
    assert row["itemset"] == list("abcde") and (row["leverage"], row["lift"]) == pytest.approx(
        (0.21, 1 / 0.3)
    )


def test_narrowing_chooses_among_the_candidates_and_changes_no_value():
    database, oracle = drawn("items", 0, rows=600)
    every = oracle.candidates(1)
    for options, fits in [
        ({"include": "c"}, lambda own: "c" in own),
        ({"exclude": ["a", "d"]}, lambda own: not own & {"a", "d"}),
        ({"min_length": 3, "max_length": 3}, lambda own: len(own) == 3),
        ({"include": ["a", "b", "c"]}, lambda own: own >= {"a", "b", "c"}),
    ]:
        found = dpfci.discover(database, alpha=1, **options)
        assert itemsets(found)[:1] == [next(filter(fits, every))] and all(map(fits, itemsets(found)))
        assert found["adjusted_p_value"] == pytest.approx(
            [every[x]["adjusted_p_value"] for x in itemsets(found)]
        )


def test_a_search_that_meets_its_limits_says_so_and_is_the_same_on_any_workers(monkeypatch):
    monkeypatch.setattr(candidates, "MOST_PAIRS", 12)
    monkeypatch.setattr(candidates, "MOST_ITEMSETS", 9)
    database, _ = drawn("items", 2, rows=600, items=10)
    one, two = (dpfci.discover(database, workers=workers) for workers in (1, 2))
    assert len(one) and one.to_arrow() == two.to_arrow()
    assert "pairs were sought among the 12" in one.summary() and "the 9 commonest itemsets" in one.summary()


def test_many_rows_of_dense_scores_have_a_lower_limit(monkeypatch):
    monkeypatch.setattr(candidates, "MOST_ITEMSETS", 90)
    monkeypatch.setattr(candidates, "_MANY_ROWS", 200)
    for sort, limit in (("items", 30), ("rows", 90)):
        assert f"the {limit} commonest itemsets" in dpfci.discover(drawn(sort, 2, 600, 10)[0]).note


def test_with_truth_the_checked_records_must_show_a_pattern():
    scores, truth = scored(0, records=4000)
    found = dpfci.discover(scores, truth=truth[:400])
    assert sorted(map(sorted, itemsets(found))) == [["l000", "l001"], ["l002", "l003"], ["l004", "l005"]]
    for row in found:
        table = pd.crosstab(*(truth[name][:400] for name in row["itemset"]))
        assert row["adjusted_p_value"] == pytest.approx(
            30 * fisher_exact(table, "greater").pvalue, rel=1e-9, abs=0
        )
        assert row["verified_low"] < row["verified_support"] < row["verified_high"]


def test_errors_that_scores_share_are_no_finding_with_truth():
    rng = np.random.default_rng(0)
    truth = rng.random((20000, 4)) < 0.3
    evidence = 2 * truth - 1 + 1.5 * rng.normal(size=(20000, 1)) + 0.3 * rng.normal(size=truth.shape)
    scores, truth = (
        pd.DataFrame(own, columns=list("abcd")).rename_axis("id").reset_index()
        for own in (1 / (1 + np.exp(-2 * evidence)), truth)
    )
    assert len(dpfci.discover(scores)) > 0
    assert "in the checked records" in (found := dpfci.discover(scores, truth=truth[:300])).note
    assert len(found) == 0


@pytest.mark.parametrize("sort", SORTS)
def test_findings_are_evaluated_on_other_data(sort):
    found = dpfci.discover(drawn(sort, 0, rows=600)[0], alpha=1)
    other, oracle = drawn(sort, 1)
    again = found.evaluate(other)
    assert itemsets(again) == itemsets(found) and len(found) > 1 and "mined elsewhere" in again.summary()
    for itemset, row in zip(itemsets(again), again, strict=True):
        wanted = oracle.rated(itemset)
        wanted["adjusted_p_value"] = min(wanted["p_value"] * len(found), 1)
        assert [row[name] for name in VALUES] == pytest.approx([wanted[name] for name in VALUES])


def test_an_itemset_that_other_data_cannot_hold_has_no_support():
    again = dpfci.discover([["a", "b"]] * 30 + [["x"]] * 70).evaluate([["a"], ["x"]])
    assert [again[0][name] for name in VALUES] == [0, 0, 0, 1] and "lacks 1 of their 2" in again.summary()


@pytest.mark.parametrize("rows", [[[]], [["a"]], [["a", "b"]] * 9, [["a"], ["b"]] * 9])
def test_data_with_nothing_to_find(rows):
    found = dpfci.discover(rows)
    assert len(found) == len(found.to_pandas()) == 0 and "more often than chance" in repr(found)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"top_k": 0}, "`top_k`"),
        ({"alpha": 5}, "`alpha`"),
        ({"max_length": 1}, "2 or more"),
        ({"min_length": 11}, "10 items at most"),
        ({"min_support": 5}, "no option 'min_support'"),
        ({"output": "found.xyz"}, "format"),
        ({"output": "found.csv", "title": "Mine"}, "`title` is for a report"),
        ({"output": "nowhere/found.html"}, "no folder"),
    ],
)
def test_bad_options_are_refused_before_the_data_is_read(options, words, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "bad.txt").write_text("a b : 7\n")
    with pytest.raises(dpfci.InputError, match=words):
        dpfci.discover("bad.txt", **options)
