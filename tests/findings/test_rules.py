import itertools
import json
import math
import random

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

import dpfci
from dpfci import Database, read_result
from dpfci.api.result import Result
from dpfci.engines.options import Options
from dpfci.engines.protocol import Found
from dpfci.errors import InputError
from dpfci.findings import rules, splits
from dpfci.results import batches
from dpfci.results.sinks import open_sink
from tests import oracle
from tests.engines.model_cases import draw_model, model_database


def support(rows, weights, itemset):
    return sum(
        w * math.prod(row.get(item, 0) for item in itemset) for row, w in zip(rows, weights, strict=True)
    )


def result_of(database, itemsets, supports):
    found = Found(
        np.cumsum([0, *map(len, itemsets)], dtype=np.int32),
        np.array(database.codes(itertools.chain(*itemsets)), np.int32),
        {"count": np.ones(len(itemsets), np.int64), "expected_support": np.array(supports, float)},
    )
    with open_sink(None, database, Options(kind="frequent", min_expected_support=0.1)) as sink:
        sink.add(found)
        return Result(sink.finish(), database)


@pytest.mark.parametrize("seed", range(20))
def test_rules_follow_the_definition(monkeypatch, seed):
    monkeypatch.setattr(splits, "_ITEMS_AT_ONCE", 30)
    rng = random.Random(seed)
    rows = [
        {
            item: rng.choice([1, 0.5, 0.9]) if seed % 2 else 1
            for item in rng.sample("abcde", rng.randint(0, 5))
        }
        for _ in range(12)
    ]
    weights = [1 if seed % 2 else rng.choice([0, 1, 0.3, 0.8]) for _ in rows]
    database = Database.from_items(rows) if seed % 2 else Database.from_rows(map(list, rows), weights)
    subsets = (list(itemset) for size in range(1, 6) for itemset in itertools.combinations("abcde", size))
    itemsets = [itemset for itemset in subsets if support(rows, weights, itemset) and rng.random() < 0.6]
    least = rng.choice([0, 0.5, 0.6])
    expected = []
    for itemset in filter(lambda itemset: len(itemset) > 1, itemsets):
        for item in itemset:
            rest, both = [other for other in itemset if other != item], support(rows, weights, itemset)
            confidence = both / support(rows, weights, rest)
            if confidence >= least - 1e-12:
                lift = confidence / (support(rows, weights, [item]) / sum(weights))
                expected.append((rest, [item], *map(pytest.approx, (both, confidence, lift))))
    result = result_of(database, itemsets, [support(rows, weights, itemset) for itemset in itemsets])
    assert [tuple(rule.values())[:5] for rule in result.rules(least)] == expected


@pytest.fixture
def database():
    return Database.from_rows([["=a", "b"], ["=a"], ["c"]], [0.5, 0.5, 1])


@pytest.fixture
def result(database):
    return result_of(database, [["=a", "b"]], [0.5])


def test_rules_convert_print_and_write(tmp_path, result):
    found = result.rules(min_confidence=1)
    rule = {"antecedent": ["b"], "consequent": ["=a"], "expected_support": 0.5, "confidence": 1, "lift": 2}
    rule["leverage"] = 0.125
    assert found.to_pandas().to_dict("records") == [{**rule, "antecedent": {"b"}, "consequent": {"=a"}}]
    assert repr(found).splitlines()[-1].split() == ["b", "=a", "0.500", "1.000", "2.000", "0.1250"]
    assert found.summary().startswith("1 rule with")
    for name in ("r.parquet", "parts", "r.jsonl", "r.csv"):
        found.write(tmp_path / name)
        assert list(read_result(tmp_path / name)) == [rule]
    assert pq.read_table(tmp_path / "r.parquet").to_pylist() == [rule]
    assert pq.read_table(tmp_path / "parts").to_pylist() == [rule]
    assert json.loads((tmp_path / "r.jsonl").read_text()) == rule
    assert pd.read_csv(tmp_path / "r.csv").values.tolist() == [["b", "'=a'", 0.5, 1, 2, 0.125]]


@pytest.mark.parametrize("name", ["r.parquet", "r.csv"])
def test_a_stored_result_needs_its_own_data(tmp_path, database, result, name):
    result.write(tmp_path / name)
    stored = read_result(tmp_path / name)
    assert list(stored.rules(0.5, data=database)) == list(result.rules(0.5))
    with pytest.raises(InputError, match="`data`"):
        stored.rules()
    for rows in ([["=a", "b"]], [["=a"]], [[1, 2]]):
        with pytest.raises(InputError, match="not what this result was mined from"):
            stored.rules(data=Database.from_rows(rows))


@pytest.mark.parametrize("value", [80, -0.1, math.nan, "high", None])
def test_a_senseless_confidence_is_refused(result, value):
    with pytest.raises(InputError, match="min_confidence"):
        result.rules(value)


def sides(rule):
    return frozenset(rule["antecedent"]), frozenset(rule["consequent"])


@pytest.mark.parametrize("seed", range(60))
def test_every_option_on_every_sort_of_data(monkeypatch, seed):
    rng = random.Random(seed)
    if seed % 2:
        monkeypatch.setattr(splits, "_ITEMS_AT_ONCE", 20)
        monkeypatch.setattr(rules, "_ITEMS_IN_BATCH", 20)
        monkeypatch.setattr(rules, "_CATALOG_ENTRIES", 20)
        monkeypatch.setattr(batches, "BATCH_SIZE", 40)
    model = draw_model(rng, 9, items=6)
    database, worlds = model_database(*model), oracle.Worlds(*model)
    result = dpfci.mine(database, 1, 0.01, kind=rng.choice(["frequent", "frequent", "maximal"]))
    labels = database.labels.to_pylist()
    least, most = rng.choice([0, 0.3, 0.7]), rng.choice([1, 2, None])
    targets, lift = rng.choice([None, rng.sample(labels, 2), labels[0]]), rng.choice([None, None, 1, 1.05])
    gain = rng.choice([None, 0, 0.01])
    found = result.rules(least, consequent=targets, max_consequent=most, min_lift=lift, min_improvement=gain)
    expected = [
        (key, pytest.approx({name: values[name] for name in found.columns[2:]}, rel=1e-6, abs=1e-12))
        for key, values in oracle.association_rules(worlds, [row["itemset"] for row in result]).items()
        if oracle.reaches(values["confidence"], least)
        and len(key[1]) <= (most or 9)
        and key[1] <= set(targets or labels)
        and (lift is None or oracle.reaches(values["lift"], lift))
        and (gain is None or oracle.reaches(values["improvement"], gain))
    ]
    assert [(sides(rule), {name: rule[name] for name in found.columns[2:]}) for rule in found] == expected


@pytest.mark.parametrize("gain", [0, 0.02])
@pytest.mark.parametrize("seed", range(4))
def test_improvement_looks_at_every_part_of_the_antecedent(seed, gain):
    rng = random.Random(seed)
    rows = [[item for item in "abcdefg" if rng.random() < 0.7] for _ in range(30)]
    worlds = oracle.Worlds([[(1, dict.fromkeys(row, 1))] for row in rows])
    result = dpfci.mine(rows, 1, kind="frequent", min_length=4, include="g")
    every = oracle.association_rules(worlds, [row["itemset"] for row in result][::3])
    found = set(map(sides, result.rules(0, consequent="g", min_improvement=gain)))
    judged = {key: oracle.reaches(every[key]["improvement"], gain) for key in every if key[1] == {"g"}}
    assert {key: key in found for key in judged} == judged


def test_improvement_does_not_list_the_subsets_of_forty_equal_items():
    rows = [[*range(40), 99]] * 3 + [[*range(40)]] + [[100]] * 4
    result = dpfci.mine(rows, 2)
    assert [len(rule["antecedent"]) for rule in result.rules(0.7, consequent=99, min_improvement=0)] == [40]
    assert len(result.rules(0.7, consequent=99, min_improvement=0.01)) == 0


def test_on_certain_data_they_are_those_of_mlxtend():
    patterns = pytest.importorskip("mlxtend.frequent_patterns")
    frame = pd.DataFrame(np.random.default_rng(0).random((64, 7)) < 0.7, columns=list("abcdefg"))
    theirs = patterns.association_rules(patterns.apriori(frame, 0.125, use_colnames=True), min_threshold=0.5)
    ours = dpfci.mine(frame, 8, kind="frequent").rules(0.5, max_consequent=None)
    assert len(ours) > 200
    assert {
        sides(rule): (rule["expected_support"] / 64, rule["confidence"], rule["lift"], rule["leverage"])
        for rule in ours
    } == {
        (rule.antecedents, rule.consequents): pytest.approx(
            (rule.support, rule.confidence, rule.lift, rule.leverage)
        )
        for rule in theirs.itertuples()
    }


ABSORBED = [["a", "b", "c"]] * 3 + [["b"], ["d"]]


def test_the_summary_says_what_is_left_out_and_how_the_input_was_read(tmp_path):
    frame = pd.DataFrame({"items": ABSORBED})
    closed, frequent = dpfci.mine(frame, 2), dpfci.mine(frame, 2, kind="frequent")
    assert (frozenset("a"), frozenset("b")) not in map(sides, closed.rules())
    assert (
        'no closed itemset are left out: for all rules, mine with `kind="frequent"`'
        in closed.rules().summary()
    )
    assert "left out" not in frequent.rules().summary()
    assert closed.rules().summary().endswith("lists layout, item 'items'")
    closed.write(tmp_path / "r.csv")
    stored = read_result(tmp_path / "r.csv").rules(data=frame).summary()
    assert 'kind="frequent"' in stored and stored.endswith("lists layout, item 'items'")


@pytest.mark.parametrize("targets", ["b", ["b", "c"]])
def test_mining_for_a_target_finds_all_its_rules(targets):
    found = dpfci.mine_rules(ABSORBED, 2, consequent=iter(targets))
    every = dpfci.mine(ABSORBED, 2, kind="frequent").rules()
    assert set(map(sides, found)) == {key for key in map(sides, every) if key[1] <= set(targets)}
    assert (frozenset("a"), frozenset("b")) in map(sides, found)
    assert list(dpfci.mine_rules(ABSORBED, 2)) == list(dpfci.mine(ABSORBED, 2).rules())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"consequent": "z"}, "`consequent`: item 'z' is not in the data"),
        ({"consequent": []}, "`consequent` is empty"),
        ({"consequent": "a", "exclude": "a"}, "`consequent` and `exclude`"),
        ({"max_consequent": 0}, "`max_consequent` must"),
        ({"min_lift": -1}, "`min_lift` must"),
        ({"min_lift": "nan"}, "`min_lift` must"),
        ({"min_improvement": 2}, "`min_improvement` must"),
        ({"min_rule_probability": "x"}, "`min_rule_probability` must"),
        ({"min_rule_probability": 0, "min_support": None, "min_expected_support": 1}, "needs a support"),
        ({"min_lyft": 1}, "did you mean `min_lift`"),
        ({"output": "rules.doc"}, "does not tell the format"),
    ],
)
def test_bad_options_are_refused_before_any_mining(monkeypatch, options, message):
    monkeypatch.setattr("dpfci.api.rule_mining.mine", None)
    with pytest.raises(InputError, match=message):
        dpfci.mine_rules(ABSORBED, **{"min_support": 2} | options)
