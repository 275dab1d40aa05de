import itertools
import json
import math
import random

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

from dpfci import Database, read_result
from dpfci.api.result import Result
from dpfci.engines.options import Options
from dpfci.engines.protocol import Found
from dpfci.errors import InputError
from dpfci.results import rules
from dpfci.results.sinks import open_sink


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
    monkeypatch.setattr(rules, "_ITEMS_AT_ONCE", 30)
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
    assert [tuple(rule.values()) for rule in result.rules(least)] == expected


@pytest.fixture
def database():
    return Database.from_rows([["=a", "b"], ["=a"], ["c"]], [0.5, 0.5, 1])


@pytest.fixture
def result(database):
    return result_of(database, [["=a", "b"]], [0.5])


def test_rules_convert_print_and_write(tmp_path, result):
    found = result.rules(min_confidence=1)
    rule = {"antecedent": ["b"], "consequent": ["=a"], "expected_support": 0.5, "confidence": 1, "lift": 2}
    assert found.to_pandas().to_dict("records") == [{**rule, "antecedent": {"b"}, "consequent": {"=a"}}]
    assert repr(found).splitlines()[-1].split() == ["b", "=a", "0.500", "1.000", "2.000"]
    assert found.summary().startswith("1 rule with")
    for name in ("r.parquet", "parts", "r.jsonl", "r.csv"):
        found.write(tmp_path / name)
        with pytest.raises(InputError, match="holds rules"):
            read_result(tmp_path / name)
    assert pq.read_table(tmp_path / "r.parquet").to_pylist() == [rule]
    assert pq.read_table(tmp_path / "parts").to_pylist() == [rule]
    assert json.loads((tmp_path / "r.jsonl").read_text()) == rule
    assert pd.read_csv(tmp_path / "r.csv").values.tolist() == [["b", "'=a'", 0.5, 1, 2]]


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
