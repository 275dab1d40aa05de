"""`mine`, `explain` and `describe`, against the papers' tables and the oracle."""

import itertools
import os

import pytest

import dpfci
from tests import oracle
from tests.examples import TABLE_II, TABLE_IV, as_text, column, database, random_case, ranks


def test_table_ii():
    result = dpfci.mine(database(*TABLE_II), min_support=2, min_probability=0.8)
    assert column(result, "probability") == pytest.approx({"abc": 0.8754, "abcd": 0.81}, abs=1e-9)
    assert column(result, "frequent_probability") == pytest.approx({"abc": 0.9726, "abcd": 0.81}, abs=1e-9)
    assert set(result.to_pandas().itemset) == {frozenset("abc"), frozenset("abcd")}


def test_table_iv():
    data = database(*TABLE_IV)
    values = {"a": 0.399712, "ab": 0.39952, "abc": 0.8754, "abcd": 0.81}
    assert column(dpfci.mine(data, 2, 0), "probability") == pytest.approx(values, abs=1e-9)
    assert {x: dpfci.explain(data, [*x], 2).probability for x in values} == pytest.approx(values, abs=1e-9)
    for threshold, supports in [(0.9, {"a": 3, "abc": 2}), (0.8, {"ab": 3, "abcd": 2})]:
        result = dpfci.mine(data, 2, threshold, kind="support-closed")
        assert column(result, "probabilistic_support") == supports


@pytest.mark.parametrize("seed", range(32))
def test_mine_and_explain_agree_with_the_oracle(seed):
    rows, probabilities, options = random_case(seed)
    data, wanted = database(rows, probabilities), ranks(rows, probabilities, options)
    assert {frozenset(row["itemset"]) for row in dpfci.mine(data, **options)} == set(wanted)
    closed = oracle.closed_probabilities(rows, probabilities, options["min_support"])
    for itemset in oracle.subsets(item for row in rows for item in row):
        why = dpfci.explain(data, itemset, **options)
        frequent = oracle.tail(oracle.chances(rows, probabilities, itemset), options["min_support"])
        value = closed.get(itemset, 0) if options["kind"] == "closed" else frequent
        assert why.probability == pytest.approx(value, abs=1e-6)
        assert why.qualifies == (itemset in wanted) == ("is in the result" in str(why))


def test_the_expected_support_model():
    data = database(*TABLE_IV)
    wanted = {"".join(sorted(x)): mean for x, mean in oracle.expected_frequent(*TABLE_IV, 3.1).items()}
    assert column(dpfci.mine(data, min_expected_support=3.1), "expected_support") == pytest.approx(wanted)
    why = dpfci.explain(data, "d", min_expected_support=3.1)
    assert (why.probability, why.values["expected_support"]) == (None, pytest.approx(1.8))
    assert "too rare" in str(why)


@pytest.mark.parametrize(
    ("itemset", "options", "words"),
    [
        ("abc", {}, "is in the result"),
        ("ab", {}, "absorbed by c"),
        ("abcd", {"min_support": 3}, "too rare"),
        ("abc", {"max_length": 2}, "meets the definition, but not `max_length`"),
        ("abc", {"kind": "maximal"}, "absorbed by d"),
        ("ab", {"kind": "support-closed"}, "absorbed by c"),
    ],
)
def test_explain_says_why(itemset, options, words):
    why = dpfci.explain(database(*TABLE_II), [*itemset], **{"min_support": 2} | options)
    assert words in str(why).splitlines()[0]


def test_explain_names_transactions_by_their_own_ids_and_plots(tmp_path):
    path = tmp_path / "scores.csv"
    path.write_text("id,item,score\n007,cat,0.5\n007,dog,0.5\nx,cat,1\ny,cat,0.9\ny,dog,1\n")
    why = dpfci.explain(path, ["dog", "cat"], min_support=1)
    assert why.transactions == [("y", 0.9), ("007", 0.25)]
    assert (why.probability, why.method) == (pytest.approx(1 - 0.1 * 0.75), "exact")
    why.plot(tmp_path / "support.png")
    assert (tmp_path / "support.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(("itemset", "words"), [([], "empty"), (["z"], "not in the data"), ([1.5], "items")])
def test_explain_refuses_what_is_no_itemset(itemset, words):
    with pytest.raises(dpfci.InputError, match=words):
        dpfci.explain(database(*TABLE_II), itemset, min_support=2)


@pytest.mark.parametrize(
    ("data", "options", "words"),
    [
        (TABLE_II, {"min_support": 4}, "commonest item, a, has an expected support of 3.1"),
        (TABLE_II, {"min_support": 10**30}, "more than there are transactions"),
        (TABLE_II, {"min_support": 10**30, "kind": "maximal"}, "more than there are transactions"),
        (TABLE_II, {"min_expected_support": 3.2}, "lower `min_expected_support`"),
        (TABLE_II, {"min_support": 2, "min_probability": 0.9}, "closed as well"),
        (TABLE_II, {"min_support": 2, "min_length": 10**12}, "fits `min_length`"),
        (TABLE_II, {"min_support": 3, "min_probability": 0.5, "include": "d"}, "`include` d has"),
        (TABLE_II, {"top_k": 3, "exclude": "a"}, "fits `exclude`"),
        ((["a"], [0.0]), {"min_support": 1}, "no items"),
        (([""], None), {"top_k": 1}, "no items"),
    ],
)
def test_an_empty_result_says_why(data, options, words):
    result = dpfci.mine(database(*data), **options)
    assert len(result.to_pandas()) == 0 and words in result.summary()


def test_the_output_may_not_replace_the_input(tmp_path):
    path = tmp_path / "parts" / "rows.txt"
    path.parent.mkdir()
    path.write_text(as_text(*TABLE_II))
    os.symlink(path, tmp_path / "link.txt")
    for data, output in [
        (path, path),
        (path, tmp_path / "link.txt"),
        (path.parent, path),
        (path, path.parent),
    ]:
        with pytest.raises(dpfci.InputError, match="would replace the input"):
            dpfci.mine(data, min_support=2, output=output)
    assert path.read_text() == as_text(*TABLE_II)


def test_describe_counts_as_the_oracle_does():
    rows, probabilities = TABLE_IV
    description = database(*TABLE_IV).describe(min_probability=0.3)
    assert description.counts[-1].min_support == 1
    for support, itemsets, accuracy in description.counts:
        assert (itemsets, accuracy) == (len(oracle.closed(rows, probabilities, support, 0.3)), "exactly")
    assert description.commonest[0] == ("a", 6, pytest.approx(3.9))
    assert "from 0.4 to 0.9" in str(description)
    chosen = dpfci.describe(database(*TABLE_IV), min_support=[1, "50%"], kind="frequent").counts
    assert chosen == [(s, len(oracle.frequent(rows, probabilities, s, 0.8)), "exactly") for s in (3, 1)]


def test_describe_finds_a_cliff():
    # Each of the 50 rows lacks another item, so C(50, j) closed itemsets have support 50 - j.
    rows = list(itertools.combinations(range(50), 49))
    description = database(rows).describe(min_support=[49, 48, 40])
    assert description.counts[:2] == [(49, 50, "exactly"), (48, 50 + 1225, "exactly")]
    assert description.counts[2].accuracy != "exactly"
    assert "A cliff: from support 4" in str(description)
