import math
import random

import numpy as np
import pytest

import dpfci
from dpfci.errors import InputError
from dpfci.findings import certainty, passes, walk
from dpfci.findings.itemsets import Itemsets
from tests import oracle
from tests.engines.model_cases import EXAMPLE, draw_model, model_database
from tests.findings.parts import in_parts
from tests.findings.test_rules import sides

A, B = (Itemsets(np.array([0, 1]), np.array([code], np.int32)) for code in (0, 1))


def a_to_b(database, support, confidence):
    """The probability and its error, whatever the rule's expected confidence."""
    thresholds, data = certainty.Thresholds(support, max(confidence - oracle.TIE, 0)), passes.Passes(database)
    return [values[0] for values in certainty.by_spectra(data, A, B, data.moments(A, B), thresholds)]


def test_an_example_with_versions_and_rivals():
    assert a_to_b(model_database(*EXAMPLE), 2, 0.7)[0] == pytest.approx(0.2187, abs=1e-12)


@pytest.mark.parametrize("seed", range(40))
def test_against_all_possible_worlds(seed):
    rng = random.Random(seed)
    model, support = draw_model(rng, 4, items=3), rng.randint(1, 3)
    worlds, confidence = oracle.Worlds(*model), rng.choice([0, 0.3, 0.5, 2 / 3, 0.75, 1])
    result = dpfci.mine(model_database(*model), support, 0.001, kind=rng.choice(["frequent", "closed"]))
    found = result.rules(confidence, max_consequent=2, min_rule_probability=0)
    assert list(map(sides, found)) == list(map(sides, result.rules(confidence, max_consequent=2)))
    for rule in found:
        truth = oracle.rule_probability_by_listing(worlds, *sides(rule), support, confidence)
        assert oracle.rule_probability(worlds, *sides(rule), support, confidence) == pytest.approx(
            truth, abs=1e-12
        )
        assert abs(rule["probability"] - truth) <= rule["error"] + 1e-15 <= 1e-6
    likely = result.rules(confidence, max_consequent=2, min_rule_probability=0.4321)
    assert list(likely) == [rule for rule in found if rule["probability"] >= 0.4321]


@pytest.mark.parametrize("seed", range(24))
def test_hundreds_of_records(monkeypatch, seed):
    rng = random.Random(seed)
    monkeypatch.setattr(walk, "_COLUMN_CELLS", rng.choice([1, 1 << 21]))
    model, confidence = (
        draw_model(rng, rng.choice([60, 150, 300]), items=4),
        rng.choice([0.2, 0.45, 0.6, 0.9]),
    )
    worlds, database = oracle.Worlds(*model), model_database(*model)
    result = dpfci.mine(database, 5, 0.1, kind="frequent", method=rng.choice(["auto", "auto", "poisson"]))
    support = rng.choice([None, 20, 50])
    found = list(result.rules(confidence, max_consequent=2, min_rule_probability=0, min_support=support))
    for rule in sorted(found, key=lambda rule: rule["confidence"])[:8]:
        truth = oracle.rule_probability(worlds, *sides(rule), support or 5, confidence)
        assert abs(rule["probability"] - truth) <= rule["error"] + 1e-13 <= 1e-6


SHAPES = {
    "rows": lambda rng: (rng.random(), {"a": 1, "b": 1} if rng.random() < 0.7 else {"a": 1}),
    "rare misses": lambda rng: (rng.random(), {"a": 1, "b": 1} if rng.random() < 0.98 else {"a": 1}),
    "items": lambda rng: (1, {"a": rng.random(), "b": rng.random()}),
    "faint": lambda rng: (1, {"a": rng.random() ** 8, "b": rng.random()}),
    "sure antecedent": lambda rng: (1, {"a": 1, "b": rng.random()}),
    "sure consequent": lambda rng: (1, {"a": rng.random(), "b": 1 - 0.01 * rng.random()}),
    "nearly certain": lambda rng: (1, {"a": rng.choice([1, 0.999]), "b": rng.choice([1, 0.99, 0.01])}),
    "no blanks with misses": lambda rng: (1, rng.choice([{"a": 0.5, "b": 1}, {"a": 1, "b": 0.5}])),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_each_way_to_count_with_both_thresholds_in_doubt(shape):
    rng = random.Random(0)
    records = [[SHAPES[shape](rng)] for _ in range(500)]
    worlds, a, b = oracle.Worlds(records), frozenset("a"), frozenset("b")
    hits = oracle.mean_support(worlds, "ab")
    support, confidence = math.floor(hits), hits / oracle.mean_support(worlds, "a")
    probability, error = a_to_b(model_database(records, []), support, confidence)
    assert 0.1 < probability < 0.9
    assert abs(probability - oracle.rule_probability(worlds, a, b, support, confidence)) <= error <= 1e-6


def test_the_passes_combine_over_sets_of_records():
    rng = random.Random(1)
    database = model_database([[SHAPES["items"](rng)] for _ in range(600)], [])
    whole = a_to_b(database, 145, 0.5)
    assert 0.1 < whole[0] < 0.9
    assert a_to_b(in_parts(database, 1, 250), 145, 0.5) == pytest.approx(whole, abs=1e-11)


def test_on_certain_data_a_rule_holds_or_does_not():
    result = dpfci.mine([["a", "b"]] * 3 + [["a"]], 2)
    assert [(rule["probability"], rule["error"]) for rule in result.rules(0.75, min_rule_probability=1)] == [
        (1, 0)
    ] * 2
    assert len(result.rules(0.75, min_rule_probability=0.5, min_support=4)) == 0


def test_a_result_that_knows_no_support_asks_for_one(tmp_path):
    database = model_database(*EXAMPLE)
    result = dpfci.mine(database, 2, 0.1, kind="frequent")
    result.write(tmp_path / "r.csv")
    for other in (dpfci.read_result(tmp_path / "r.csv"), dpfci.mine(database, min_expected_support=0.8)):
        with pytest.raises(InputError, match="give `min_support`"):
            other.rules(0.5, database, min_rule_probability=0)
        given = other.rules(0.6, database, min_rule_probability=0, min_support=2)
        own = result.rules(0.6, min_rule_probability=0)
        assert len(own) and {sides(rule): rule["probability"] for rule in given} == {
            sides(rule): pytest.approx(rule["probability"]) for rule in own
        }
    with pytest.raises(InputError, match="give `min_rule_probability`"):
        result.rules(min_support=2)


@pytest.mark.parametrize("shape", ["rows", "items", "faint", "sure antecedent"])
def test_the_bounds_settle_only_what_is_sure(shape):
    """From thresholds that are in doubt to ones that are not."""
    rng = random.Random(2)
    records = [[SHAPES[shape](rng)] for _ in range(250)]
    worlds, errors = oracle.Worlds(records), set()
    result = dpfci.mine(
        model_database(records, []), int(oracle.mean_support(worlds, "ab")), 0.3, kind="frequent"
    )
    support, a, b = result.provenance.options["min_support"], frozenset("a"), frozenset("b")
    for confidence in np.arange(0.1, 0.7, 0.04):
        for rule in result.rules(confidence, consequent="b", min_rule_probability=0):
            truth = oracle.rule_probability(worlds, a, b, support, confidence)
            assert abs(rule["probability"] - truth) <= rule["error"] <= 1e-6
            errors.add(rule["error"] > 9e-7)
    assert errors == {True, False}
