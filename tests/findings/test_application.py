"""`transform`, `evaluate` and `ItemsetFeatures`."""

import math
import pickle
import random

import numpy as np
import pandas as pd
import pytest

import dpfci
from dpfci.database.lists import Lists
from dpfci.engines.tails.lists import tails_of
from dpfci.errors import InputError
from dpfci.findings import evaluation, passes, walk
from dpfci.scheduling.frontier import BudgetRange
from tests import oracle
from tests.engines.model_cases import draw_model, model_database
from tests.findings.parts import in_parts


def itemsets(result):
    return [row["itemset"] for row in result]


@pytest.mark.parametrize("seed", range(30))
def test_transform_on_other_items_rivals_and_versions(monkeypatch, seed):
    rng = random.Random(seed)
    monkeypatch.setattr(passes, "_HOLDINGS_AT_ONCE", rng.choice([8, 1 << 24]))
    monkeypatch.setattr(walk, "_COLUMN_CELLS", rng.choice([1, 1 << 21]))
    result = dpfci.mine([list("abcde")], 1, kind="frequent")
    other = draw_model(rng, rng.choice([3, 40]))
    worlds, database = oracle.Worlds(*other), model_database(*other)
    features = result.transform(database)
    expected = np.array([worlds.by_record(itemset) for itemset in itemsets(result)]).T
    assert features.toarray() == pytest.approx(expected, rel=1e-9, abs=1e-15)
    assert (features.data > 0).all() and features.indices.dtype == np.int32
    assert (result.transform(in_parts(database, 1, 2)) != features).nnz == 0


def test_transform_where_items_are_rare_and_seldom_meet():
    rng = np.random.default_rng(0)
    matrix = rng.random((3000, 8)) * (rng.random((3000, 8)) < [0.005, 0.02, 0.05, 0.1, 0.1, 0.5, 0.9, 1])
    result = dpfci.mine([list(range(8))], 1, kind="frequent")
    expected = np.array([matrix[:, itemset].prod(axis=1) for itemset in itemsets(result)]).T
    assert np.allclose(result.transform(matrix).toarray(), expected, rtol=1e-12, atol=0)


def test_an_integer_and_its_digits_are_one_item():
    numbers, words = [[2, 10], [2]], [["10", "2"], ["2", "x"]]
    for mined, other in ((numbers, words), (words[:1], numbers)):
        assert dpfci.mine(mined, 1, min_length=2).transform(other).toarray().tolist() == [[1], [0]]
    assert dpfci.mine(numbers, 3).transform(words).shape == (2, 0)


@pytest.mark.parametrize("seed", range(48))
def test_evaluate_gives_every_value_however_low(monkeypatch, seed):
    rng = random.Random(seed)
    if seed % 3 == 0:  # Every search of several itemsets is given up at once.
        monkeypatch.setattr(evaluation, "_SECONDS_PER_SEARCH", -1)
    kind, support = ["closed", "closed", "support-closed", "frequent"][seed % 4], rng.randint(1, 3)
    poisson = kind != "closed" and rng.random() < 0.3
    rows = [list(items) for items in oracle.subsets("abcde")] * 12
    result = dpfci.mine(rows, support, 0.5, kind=kind, method="poisson" if poisson else "auto")
    other = draw_model(rng, 7, versions=rng.choice([(1,), (1, 2)]))
    again, worlds = result.evaluate(model_database(*other)), oracle.Worlds(*other)
    assert itemsets(again) == itemsets(result) and again.columns == result.columns and len(result) == 31
    supports = worlds.answer("frequent", 1, 0.5, poisson)
    for row in again:
        itemset = frozenset(row["itemset"])
        held = worlds.chances(itemset)
        tail = oracle.poisson_tail(math.fsum(held), support) if poisson else oracle.tail(held, support)
        assert row["count"] == len(held)
        assert (row["expected_support"], row["frequent_probability"]) == pytest.approx(
            (sum(held), tail), abs=1e-7
        )
        if kind == "closed":
            assert (
                abs(row["probability"] - worlds.closed_probability(itemset, support))
                <= row["error"] + 1e-12
                < 1e-6
            )
        if kind == "support-closed":
            assert row["probabilistic_support"] == supports.get(itemset, 0)


@pytest.mark.parametrize("size", [65, 700, 3000])
def test_the_tails_of_long_lists(size):
    rng = np.random.default_rng(size)
    for chances in (rng.random(size), rng.random(size) ** 9, np.full(size, 0.5), 1 - 1e-3 * rng.random(size)):
        masses, mean = oracle.support_masses(chances), chances.sum()
        held = Lists(np.array([0, size]), np.zeros(size, np.int32), chances)
        for support, threshold in ((int(mean), 0.5 - oracle.TIE), (int(mean) + 3, 0.999), (1, 1e-6)):
            tails = tails_of(held, support, threshold)
            assert tails.probability[0] == pytest.approx(masses[support:].sum(), abs=1e-7)
            assert tails.support[0] == np.count_nonzero(masses[::-1].cumsum() >= threshold) - 1


@pytest.mark.parametrize("on", ["rows", "items"])
@pytest.mark.parametrize("kind", ["closed", "support-closed", "maximal"])
def test_on_its_own_data_a_result_evaluates_to_itself(on, kind):
    database = dpfci.generate("T6I3D400P15", on=on, seed=1)
    result = dpfci.mine(database, 25, kind=kind)
    assert len(result) > 30
    assert list(result.evaluate(database)) == [
        {
            name: pytest.approx(value, abs=2e-6) if isinstance(value, float) else value
            for name, value in row.items()
        }
        | ({"method": again["method"]} if kind == "closed" else {})
        for row, again in zip(result, result.evaluate(database), strict=True)
    ]


@pytest.mark.parametrize("name", ["r.parquet", "parts/", "r.csv", "r.jsonl"])
def test_a_result_from_a_file_applies_too(tmp_path, name):
    database, other = (dpfci.generate("T5I3D200P10", seed=seed) for seed in (1, 2))
    result = dpfci.mine(database, 20)
    result.write(f"{tmp_path}/{name}")
    stored = dpfci.read_result(f"{tmp_path}/{name}")
    assert (stored.transform(other) != result.transform(other)).nnz == 0
    assert list(stored.evaluate(other, "10%")) == list(result.evaluate(other))
    if not stored.provenance:
        plain = stored.evaluate(other)
        assert (
            plain.columns == ["itemset", "count", "expected_support"]
            and "give `min_support`" in plain.summary()
        )


def test_an_evaluation_says_what_it_is_and_gives_the_rules_of_the_other_data(tmp_path):
    result = dpfci.mine([["a", "b"], ["a", "b"], ["a", "c"]], 1, min_length=2)
    other = [["a", "b"], ["a"], ["a"], ["a"]]
    again = result.evaluate(other).evaluate(other)
    assert again.summary() == (
        "2 itemsets in 4 transactions (evaluated at support 1; mined elsewhere as closed: P(support >= 1 and "
        "closed) > 0.8) with min_length=2; this data lacks 1 of their 3 items: c"
    )
    assert [(rule["antecedent"], rule["confidence"]) for rule in again.rules(0)] == [
        (["b"], 1),
        (["a"], 0.25),
    ]
    again.write(tmp_path / "r.parquet")
    assert list(dpfci.read_result(tmp_path / "r.parquet")) == list(again)
    for options in ({"min_support": 0}, {"min_probability": 1}, {"min_suport": 1}, {"workers": 0}):
        with pytest.raises(InputError, match=next(iter(options))):
            result.evaluate(other, **options)


def measurements(seed, rows):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "speed": rng.normal(50, 20, rows),
            "age": rng.integers(18, 80, rows),
            "sky": rng.choice(["sun", "rain"], rows),
        }
    )


@pytest.mark.parametrize("reading", [{}, {"bins": 4}, {"errors": {"speed": 3}}])
def test_other_data_is_cut_at_the_edges_of_the_itemsets(tmp_path, reading):
    frame = measurements(0, 200)
    dpfci.mine(frame, 15, kind="frequent", **reading).write(tmp_path / "r.csv")
    result = dpfci.read_result(tmp_path / "r.csv")
    whole = result.transform(frame, **reading).toarray()
    assert whole.sum(axis=0) == pytest.approx([row["expected_support"] for row in result])
    assert result.transform(frame[:30], **reading).toarray() == pytest.approx(whole[:30], abs=1e-12)
    with pytest.raises(InputError, match="cut into other bins"):
        result.transform(dpfci.Database.from_frame(frame[:30], **reading))


def test_itemset_features_in_a_pipeline():
    pytest.importorskip("sklearn")
    from sklearn.exceptions import NotFittedError
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import GridSearchCV, cross_val_score
    from sklearn.pipeline import make_pipeline

    rng = np.random.default_rng(0)
    flags = rng.random((300, 5)) < 0.5
    target = flags[:, 0] ^ flags[:, 1]
    frame = pd.DataFrame(flags * 0.9, columns=list("abcde")).assign(speed=rng.normal(50, 20, 300))
    model = make_pipeline(dpfci.ItemsetFeatures(min_support=0.1, max_length=2), LogisticRegression(C=10))
    for data in (frame, flags, [np.flatnonzero(row).tolist() for row in flags]):
        assert cross_val_score(model, data, target, error_score="raise").min() > 0.95
    search = GridSearchCV(
        model, {"itemsetfeatures__max_length": [1, 2], "itemsetfeatures__kind": ["frequent"]}
    )
    assert search.fit(frame, target).best_params_["itemsetfeatures__max_length"] == 2

    fitted = pickle.loads(pickle.dumps(search.best_estimator_))[:-1]
    names, features = fitted.get_feature_names_out().tolist(), fitted.transform(frame).toarray()
    assert features[:, names.index("a b")] == pytest.approx(frame.a * frame.b)
    assert (fitted.transform(frame[7:8]).toarray() == features[7:8]).all()
    assert fitted[0].result_._database is None and "max_length=2" in repr(fitted[0])
    with pytest.raises(NotFittedError):
        dpfci.ItemsetFeatures(5).transform(frame)
    with pytest.raises(InputError, match=r"no itemsets .* `min_support`"):
        dpfci.ItemsetFeatures(299).fit(frame)
    with pytest.raises(InputError, match="did you mean `max_length`"):
        dpfci.ItemsetFeatures(max_lenght=2)


def test_findings_from_data_in_shards():
    database = dpfci.generate("T6I3D300P12", on="items", seed=1)
    whole, sharded = (
        dpfci.mine_rules(database, 10, min_confidence=0.4, min_rule_probability=0, sharded=choice)
        for choice in (False, True)
    )
    assert len(whole) and list(sharded) == [
        {
            name: value if isinstance(value, list) else pytest.approx(value, abs=1e-9)
            for name, value in rule.items()
        }
        for rule in whole
    ]


@pytest.mark.parametrize("on", ["rows", "items"])
def test_no_route_through_the_searches_changes_a_bit(monkeypatch, on):
    result = dpfci.mine(dpfci.generate("T6I3D400P12", on=on, seed=1), 25, kind="closed")
    other = dpfci.generate("T7I3D400P12", on=on, seed=2)
    together = result.evaluate(other, workers=1).to_arrow()
    monkeypatch.setattr(evaluation, "_SECONDS_PER_SEARCH", -1)
    monkeypatch.setattr("dpfci.scheduling.threads.BUDGETS", BudgetRange(least=1, most=1))
    assert result.evaluate(other, workers=3).to_arrow() == together


@pytest.mark.parametrize("on", ["rows", "items"])
def test_evaluate_in_shards_and_on_a_cluster(monkeypatch, client, on):
    monkeypatch.setattr("dpfci.api.sources.PART_ENTRIES", 500)
    result, other = (
        dpfci.mine(dpfci.generate("T5I3D200P8", on=on, seed=1), 30),
        dpfci.generate("T5I3D300P8", on=on, seed=2),
    )
    expected = result.evaluate(other, workers=1).to_arrow()
    assert len(expected) > 5
    for where in ({"sharded": True}, {"client": client}):
        again = result.evaluate(other, **where)
        assert again.to_arrow() == expected and "300 transactions" in again.summary()
