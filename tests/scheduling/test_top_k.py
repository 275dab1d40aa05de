"""`top_k` gives the best of the whole result, whatever rounds it takes."""

import itertools

import pytest

import dpfci
from dpfci.scheduling import threads, top_k
from dpfci.scheduling.frontier import BudgetRange
from tests.examples import TABLE_IV, database, random_case, ranks


@pytest.fixture(params=["patient", "hasty"])
def rounds(request, monkeypatch):
    """Hasty rounds are given up after a few nodes, as those of a large search are."""
    if request.param == "hasty":
        monkeypatch.setattr(threads, "BUDGETS", BudgetRange(least=1, most=1))
        monkeypatch.setattr(top_k, "_SPARE_ITEMSETS", 0)
        monkeypatch.setattr(top_k, "_FIRST_ROUND_SECONDS", 1e-5)


@pytest.mark.parametrize("seed", range(48))
def test_against_the_oracle(seed, rounds):
    rows, probabilities, options = random_case(seed)
    data, wanted = database(rows, probabilities), ranks(rows, probabilities, options)
    everything = list(dpfci.mine(data, **options))
    everything.sort(key=lambda row: -round(wanted[frozenset(row["itemset"])], 9))
    assert len(everything) == len(wanted)
    rank = "probabilistic_support" if options["kind"] == "support-closed" else "expected_support"
    for k in (1, 3, 10, 100):
        top = list(dpfci.mine(data, top_k=k, **options))
        assert top == sorted(everything[:k], key=lambda row: -row[rank])


def test_min_support_defaults_to_one_and_the_expected_support_model_works():
    data = database(*TABLE_IV)
    assert list(dpfci.mine(data, top_k=2)) == list(dpfci.mine(data, top_k=2, min_support=1))
    top = dpfci.mine(data, top_k=3, min_expected_support=0.1)
    assert top.summary().endswith(") with top_k=3")
    assert [row["expected_support"] for row in top] == pytest.approx([3.9, 3.5, 3.5])


@pytest.mark.parametrize("probability", [1.0, 0.9])
def test_a_tie_among_2_to_the_40_itemsets(probability):
    data = database([range(41)] * 5 + [[40]], [probability] * 6)
    top = list(dpfci.mine(data, top_k=50, kind="frequent"))
    assert top[0]["itemset"] == [40]
    assert [row["expected_support"] for row in top[1:]] == pytest.approx([5 * probability] * 49)
    assert len({tuple(row["itemset"]) for row in top}) == 50
    assert top == list(dpfci.mine(data, top_k=50, kind="frequent", workers=1))


@pytest.mark.parametrize("kind", ["closed", "support-closed"])
def test_the_best_of_2_to_the_50_closed_itemsets(kind):
    top = dpfci.mine(database(list(itertools.combinations(range(50), 49))), top_k=100, kind=kind)
    assert [row["count"] for row in top] == [49] * 50 + [48] * 50


@pytest.mark.parametrize("output", ["top.csv", "top.parquet", "top/"])
def test_on_a_client_and_to_an_output(output, client, tmp_path):
    data = dpfci.generate("T10I4D1KP30", seed=1)
    dpfci.mine(data, top_k=20, client=client, output=f"{tmp_path}/{output}")
    assert list(dpfci.read_result(tmp_path / output)) == list(dpfci.mine(data, top_k=20, workers=1))
