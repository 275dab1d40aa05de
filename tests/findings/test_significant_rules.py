"""The options `alpha`, `top_k` and `antecedent` of rules, and rules on other data."""

import random

import numpy as np
import pytest

import dpfci
from tests import oracle as worlds
from tests.correction.worlds import scored
from tests.engines.model_cases import draw_model, model_database
from tests.findings.samples import SORTS, drawn, noise

EVERY = {"kind": "frequent", "min_expected_support": 1, "min_confidence": 0.2, "max_consequent": 2}


def sides(rule):
    return frozenset(rule["antecedent"]), frozenset(rule["consequent"])


@pytest.mark.parametrize("sort", SORTS)
def test_alpha_keeps_the_rules_whose_every_item_counts(sort):
    database, oracle = drawn(sort, 3, rows=1000, items=5)
    every = list(map(sides, dpfci.mine_rules(database, **EVERY)))
    adjusted = {own: min(oracle.rule_p_value(*own) * oracle.rule_factor(*own), 1) for own in every}
    for alpha in (0.05, 1):
        found = {
            sides(own): own["adjusted_p_value"] for own in dpfci.mine_rules(database, **EVERY, alpha=alpha)
        }
        assert found == pytest.approx({own: p for own, p in adjusted.items() if p <= alpha}, rel=1e-9, abs=0)
    assert 0 < sum(p <= 0.05 for p in adjusted.values()) < len(every)


@pytest.mark.parametrize("sort", ["certain", "items"])
def test_noise_seldom_gives_a_significant_rule(sort):
    runs = [
        dpfci.mine_rules(noise(sort, seed), 3, min_confidence=0.1, alpha=1, workers=1) for seed in range(200)
    ]
    assert min(map(len, runs)) > 10 and sum(own["adjusted_p_value"].min() <= 0.05 for own in runs) <= 10


def test_with_truth_a_rule_is_tested_in_the_checked_records():
    scores, truth = scored(0, records=4000)
    rules = dpfci.mine_rules(scores, 20, min_confidence=0.1, alpha=0.05, truth=truth[:400])
    pairs = sorted(sorted(int(name[1:]) for name in own["antecedent"] + own["consequent"]) for own in rules)
    assert pairs == [[0, 1], [0, 1], [2, 3], [2, 3], [4, 5], [4, 5]]
    assert rules["adjusted_p_value"].min() > 1e-100


@pytest.mark.parametrize("support", [{"min_expected_support": 1}, {}])
@pytest.mark.parametrize("sort", SORTS)
def test_top_k_gives_the_rules_of_highest_leverage(sort, support):
    database, _ = drawn(sort, 5)
    for options in ({"min_confidence": 0.5}, {"min_confidence": 0.3, "alpha": 0.5}, {"consequent": "c"}):
        every = dpfci.mine_rules(database, min_expected_support=1, **options)
        for k in (1, 7, 10_000):
            best = dpfci.mine_rules(database, top_k=k, **support, **options)
            assert best["leverage"] == pytest.approx(sorted(every["leverage"], reverse=True)[:k])
            assert set(map(sides, best)) <= set(map(sides, every))
            assert list(best.top(3)) == list(best)[:3]


def test_antecedent_keeps_the_rules_that_hold_it_with_the_same_values():
    database, _ = drawn("items", 0)
    every = list(dpfci.mine_rules(database, **EVERY, alpha=1))
    for items, target in (("a", {}), (["a", "d"], {}), ("a", {"consequent": ["b", "c"]})):
        wanted = [own for own in every if set(items) <= set(own["antecedent"])]
        wanted = [own for own in wanted if set(own["consequent"]) <= set(target.get("consequent", "abcdef"))]
        found = dpfci.mine_rules(database, **EVERY, alpha=1, antecedent=iter(items), **target)
        assert wanted and list(found) == wanted


@pytest.mark.parametrize("sort", SORTS)
def test_rules_are_evaluated_on_other_data(sort):
    rules = dpfci.mine_rules(drawn(sort, 0)[0], **EVERY, alpha=1, top_k=15)
    other, oracle = drawn(sort, 1)
    again = rules.evaluate(other)
    assert again.columns == rules.columns and list(map(sides, again)) == list(map(sides, rules))
    for rule in again:
        both, left, right, total = oracle.table(*sides(rule))
        wanted = [both, both / left, both * total / left / right, oracle.covariance(*sides(rule))]
        wanted.append(min(oracle.rule_p_value(*sides(rule)) * 15, 1))
        assert list(rule.values())[2:] == pytest.approx(wanted)


def test_a_rules_probability_on_other_data_however_low():
    rules = dpfci.mine_rules(
        [list("abc")] * 3, 2, kind="frequent", min_confidence=0.7, min_rule_probability=0
    )
    checked = []
    for seed in range(25):
        records, groups = draw_model(random.Random(seed), 9, items=3)
        database, truth = model_database(records, groups), worlds.Worlds(records, groups)
        for support in (None, 4):
            for rule in rules.evaluate(database, support):
                checked.append(worlds.rule_probability(truth, *sides(rule), support or 2, 0.7))
                assert rule["probability"] == pytest.approx(checked[-1], abs=1e-6)
    assert np.histogram(checked, [0, 0.01, 0.5, 0.99, 2])[0].min() > 10


def test_a_printed_rule_never_cuts_through_a_label():
    labels = [f"a rather long label, number {number}" for number in range(6)] + ["x" * 200]
    rules = dpfci.mine_rules([labels] * 2, 2)
    for line in rules.to_text().splitlines()[1:]:
        assert "more)" in line and "..." not in line
        for label in labels:
            line = line.replace(label, "")
        assert "label" not in line and "xx" not in line


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"alpha": 2, "min_support": 2}, "`alpha`"),
        ({"top_k": 0}, "`top_k`"),
        ({"top_k": 3, "kind": "closed"}, "`kind` needs a support"),
        ({"top_k": 3, "min_rule_probability": 0.5}, "`min_rule_probability` needs a support"),
        ({"antecedent": [], "min_support": 2}, "`antecedent` is empty"),
        ({"antecedent": "a", "consequent": "a", "min_support": 2}, "both sides"),
    ],
)
def test_bad_options_are_refused_before_the_data_is_read(options, words):
    with pytest.raises(dpfci.InputError, match=words):
        dpfci.mine_rules("no such file", **options)
