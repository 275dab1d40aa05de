"""An unknown cell is not an absent item: rules go by the records that know their columns."""

import itertools

import numpy as np
import pandas as pd
import pytest

import dpfci

EVERY = {"kind": "frequent", "min_confidence": 0.3, "max_consequent": None, "min_probability": 0.1}


def survey(seed, gaps, rows=40):
    """Return a frame, and for each item its column and its probability in each row."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"p": rng.choice(["yes", "no"], rows), "q": rng.choice(["yes", "no"], rows)})
    frame = frame.assign(s=rng.choice([0, 0.5, 0.9], rows), t=rng.choice([0, 0.7, 1], rows))
    unknown = rng.random(frame.shape) < gaps
    unknown[:8] = False
    frame = frame.mask(unknown)
    items = {f"{name}={own}": (name, 1.0 * (frame[name] == own)) for name in "pq" for own in ("yes", "no")}
    return frame, items | {name: (name, frame[name].fillna(0)) for name in "st"}


def among_those_who_know(frame, items, rule):
    knows = frame[[items[item][0] for item in rule["antecedent"] + rule["consequent"]]].notna().all(axis=1)
    return [
        np.prod([items[own][1][knows] for own in rule[side]], axis=0) for side in ("antecedent", "consequent")
    ]


def probability(antecedent, consequent, support, confidence):
    """Add one record after another to the joint distribution of hits and misses."""
    masses = np.zeros((len(antecedent) + 1,) * 2)
    masses[0, 0] = 1
    for a, c in zip(antecedent, consequent, strict=True):
        masses = (1 - a) * masses + a * c * np.roll(masses, 1, 0) + a * (1 - c) * np.roll(masses, 1, 1)
    hits, misses = np.indices(masses.shape)
    return masses[(hits >= support) & (hits >= confidence * (hits + misses) - 1e-9)].sum()


@pytest.mark.parametrize("gaps", [0.2, 0.8])
@pytest.mark.parametrize("seed", range(4))
def test_rules_against_the_definition(seed, gaps):
    frame, items = survey(seed, gaps)
    rules = list(dpfci.mine_rules(frame, 2, **EVERY, min_rule_probability=0, layout="attributes"))
    for rule in rules:
        a, c = among_those_who_know(frame, items, rule)
        assert rule["confidence"] == pytest.approx((a * c).sum() / a.sum())
        assert rule["lift"] == pytest.approx((a * c).mean() / a.mean() / c.mean())
        assert rule["leverage"] == pytest.approx((a * c).mean() - a.mean() * c.mean())
        assert rule["probability"] == pytest.approx(probability(a, c, 2, 0.3), abs=1e-6)

    def confidence(antecedent, consequent):
        a, c = among_those_who_know(frame, items, {"antecedent": list(antecedent), "consequent": consequent})
        return np.mean(a * c) / np.mean(a)

    def sides(rules):
        return sorted((rule["antecedent"], rule["consequent"]) for rule in rules)

    itemsets = [row["itemset"] for row in dpfci.mine(frame, 2, 0.1, kind="frequent", layout="attributes")]
    splits = [
        (list(part), [item for item in itemset if item not in part])
        for itemset in itemsets
        for size in range(1, len(itemset))
        for part in itertools.combinations(itemset, size)
    ]
    assert sides(rules) == sorted(split for split in splits if confidence(*split) >= 0.3 - 1e-12) != []
    assert sides(dpfci.mine_rules(frame, 2, **EVERY, min_improvement=0.013, layout="attributes")) == [
        (left, right)
        for left, right in sides(rules)
        if all(
            confidence(left, right) - confidence(part, right) >= 0.013
            for size in range(len(left))
            for part in itertools.combinations(left, size)
        )
    ]


def confidence_of(data, antecedent, consequent, **options):
    rules = dpfci.mine_rules(data, 1, **EVERY | {"min_confidence": 0}, **options)
    wanted = [antecedent], [consequent]
    return next(rule["confidence"] for rule in rules if (rule["antecedent"], rule["consequent"]) == wanted)


def test_every_source_of_unknown_cells(tmp_path):
    frame = pd.DataFrame({"a": [1, 1, 1, 1, 0], "b": [1, 0, None, None, 1]})
    frame.to_csv(tmp_path / "m.csv", index=False, na_rep="NA")
    sparse = frame.astype(pd.SparseDtype(float, 0)), frame.astype(pd.SparseDtype(float, np.nan))
    database = dpfci.read(tmp_path / "m.csv")
    for data in (frame, tmp_path / "m.csv", *sparse, database):
        assert confidence_of(data, "a", "b") == confidence_of(data, "a", "b", sharded=True) == 0.5
        assert confidence_of(data, "a", "b", total=7) == 0.5
    assert confidence_of(frame.to_numpy(), 0, 1) == 0.5
    assert confidence_of(frame.fillna(-999), "a", "b", missing=[-999]) == 0.5
    assert (
        confidence_of(frame.assign(b=[2.5, 7.5, None, None, 2.5]), "a=1", "b=(-inf, 5)", bins={"b": [5]})
        == 0.5
    )
    assert confidence_of(frame.assign(b=["x", "y", None, "?", "x"]), "a=1", "b=x", ignore="b=y") == 0.5
    long = pd.DataFrame({"tid": range(5), "item": list("aaaac"), "site": ["x", "y", None, None, "x"]})
    assert confidence_of(long, "a", "site=x", context="site") == 0.5
    assert confidence_of(frame.assign(site=long.site), "a", "site=x", context="site") == 0.5
    versions = frame.assign(who=[1, 2, 2, 3, 4], probability=[1, 0.5, 0.5, 1, 1])
    assert confidence_of(versions, "a", "b", alternatives="who") == pytest.approx(1 / 1.5)
    evaluated = dpfci.mine(frame.fillna(1), 1, kind="frequent").evaluate(frame)
    assert next(rule for rule in evaluated.rules(0) if rule["consequent"] == ["b"])["confidence"] == 0.5


def test_where_an_empty_cell_means_absence():
    frame = pd.DataFrame({"a": [1, 1, 1, 1, None], "b": [1, None, None, None, 1]})
    assert confidence_of(frame, "a", "b") == confidence_of(frame.to_numpy(), 0, 1) == 0.25
    assert confidence_of(frame.replace(1, "t"), "a=t", "b=t", layout="attributes") == 0.25
    assert confidence_of(frame.assign(a=[1, 1, 1, 1, 0]), "a", "b", missing=False) == 0.25
