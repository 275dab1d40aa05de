"""The checking of options."""

import dataclasses
import inspect
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest

import dpfci
from dpfci.api.request import CHECKS, Request
from dpfci.engines.options import Options
from tests.examples import database

ROWS = database(["ab"] * 25, [0.5] * 25)
ITEMS = database([{"a": 0.5, "b": 0.5}] * 25)


def settled(data=ROWS, **options):
    return Request.of(**options).options(data)


@pytest.mark.parametrize(
    ("given", "count"),
    [
        *[(share, 7) for share in (0.28, "0.28", "28%", " 28 % ", np.float32(0.28), np.float64(0.28))],
        *[(share, 7) for share in (Decimal("0.28"), Fraction(7, 25), "2.8e-1")],
        *[(one, 1) for one in (1, "1", np.int8(1), 1e-300, "1%")],
        *[(everything, 25) for everything in (1.0, "1.0", "100%", np.float64(1))],
        (0.281, 8),
        (400, 400),
        (10**30, 10**30),
    ],
)
def test_a_support_is_a_count_or_a_decimal_share(given, count):
    support = settled(min_support=given).min_support
    assert support == count and type(support) is int


@pytest.mark.parametrize("spell", [float, repr, np.float32, lambda share: f"{100 * share}%"])
def test_a_quotient_means_that_many_rows(spell):
    for rows in (3, 6, 7, 9, 11, 49, 97, 1001):
        data = database(["a"] * rows)
        counts = [settled(data, min_support=spell(count / rows)).min_support for count in range(1, rows + 1)]
        assert counts == list(range(1, rows + 1))
        assert settled(data, min_support=1 / rows + 1e-12).min_support == 2


@pytest.mark.parametrize(
    ("data", "threshold", "words"),
    [(ITEMS, "1e-13", "above 1e-12, not 1e-13"), (ROWS, 1 - 1e-13, "within 1e-12 of 1 counts as 1")],
)
def test_a_threshold_that_ties_with_its_limit_is_told_so(data, threshold, words):
    with pytest.raises(dpfci.InputError, match=words):
        settled(data, min_support=2, min_probability=threshold)


NO_NUMBERS = [True, np.True_, float("nan"), np.nan, float("inf"), "nan", "", "0,5", "1/2", "%", [1], 1j, b"1"]
BAD = {
    "min_support": [0, 0.0, -1, "0%", "101%", 1.5, 400.0, "1e-999999999", "1e999999999", *NO_NUMBERS],
    "min_probability": [-0.1, 1.01, 80, "120%", 1, 1 - 1e-13, *NO_NUMBERS],
    "epsilon": [0, 1, -1, *NO_NUMBERS],
    "delta": [0, 1.0, *NO_NUMBERS],
    "seed": [-1, 0.5, True, 2**64],
    "min_length": [0, 1.0, True],
    "max_length": [0, -1, "two"],
    "top_k": [0, 2.5, False],
    "kind": ["Closed", "", 3, ["closed"]],
    "method": ["fast"],
    "include": [["z"], [["a"]], 1.5, "ab"],
    "exclude": [["z"], [None]],
}


@pytest.mark.parametrize(("name", "value"), [(name, value) for name in BAD for value in BAD[name]])
def test_a_senseless_value_is_refused_by_name(name, value):
    with pytest.raises(dpfci.InputError, match=f"`{name}`"):
        settled(**{"min_support": 2, name: value})


@pytest.mark.parametrize("value", [0, -1, "5%", *NO_NUMBERS])
def test_a_senseless_expected_support_is_refused(value):
    with pytest.raises(dpfci.InputError, match="`min_expected_support` must"):
        settled(min_expected_support=value)


@pytest.mark.parametrize(
    ("data", "options", "words"),
    [
        (ROWS, {}, "give `min_support`"),
        (ROWS, {"min_support": 2, "min_expected_support": 2}, "place of `min_support`"),
        (ROWS, {"min_probability": 0.8, "min_expected_support": 2}, "place of `min_probability`"),
        (ROWS, {"kind": "closed", "min_expected_support": 2}, "finds frequent itemsets"),
        (ROWS, {"method": "poisson", "min_expected_support": 2}, "no meaning"),
        (ROWS, {"min_support": 2, "method": "poisson"}, "no meaning"),
        (ROWS, {"min_support": 2, "method": "sample", "kind": "maximal"}, "no meaning"),
        (ITEMS, {"min_support": 2, "method": "sample"}, "no meaning"),
        (ITEMS, {"min_support": 2, "min_probability": 0}, "above 0"),
        (ROWS, {"top_k": 2, "kind": "maximal"}, "depends on `min_support`"),
        (ROWS, {"min_support": 2, "min_length": 3, "max_length": 2}, "is above"),
        (ROWS, {"min_support": 2, "include": ["a", "b"], "max_length": 1}, "has 2 items"),
        (ROWS, {"min_support": 2, "include": "a", "exclude": {"a"}}, "same item"),
        (database([[7]]), {"min_support": 2, "include": 7, "exclude": "7"}, "same item"),
    ],
)
def test_a_pair_with_no_meaning_is_refused(data, options, words):
    with pytest.raises(dpfci.InputError, match=words):
        settled(data, **options)


def test_the_defaults_follow_the_data():
    assert settled(min_support=2) == Options(min_support=2, kind="closed", min_probability=0.8)
    assert settled(ITEMS, min_support=2, min_probability=1).kind == "support-closed"
    assert settled(min_expected_support=1).kind == "frequent"
    assert settled(top_k=np.int64(3), include=iter("bab")) == Options(top_k=3, include=(0, 1))


def test_every_option_is_checked_and_is_a_parameter_of_mine():
    assert set(CHECKS) == {field.name for field in dataclasses.fields(Options)}
    assert set(CHECKS) <= set(inspect.signature(dpfci.mine).parameters)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"min_sup": 2}, "did you mean `min_support`"),
        ({"min_support": 2, "xyzzy": 1}, "it takes min_support, min_probability"),
        ({"min_support": 0}, "`min_support`"),
        ({"min_support": 2, "kind": "closed", "min_probability": 1}, "`min_probability`"),
        ({"min_support": 2, "workers": 0}, "`workers`"),
        ({"min_support": 2, "workers": 1, "cluster": "spec.yaml"}, "do not go together"),
        ({"top_k": 2, "checkpoint": "saved"}, "cannot resume"),
        ({"min_support": 2, "output": "out/", "checkpoint": "out/saved"}, "its own folder"),
    ],
)
def test_bad_options_are_refused_before_the_data_is_read(options, words):
    with pytest.raises(dpfci.InputError, match=words):
        dpfci.mine("no such file.txt", **options)
