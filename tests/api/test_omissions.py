"""The summary says what was left out."""

import pytest

import dpfci
from dpfci.scheduling import top_k
from tests.examples import database, random_case, ranks


@pytest.mark.parametrize("seed", range(40))
def test_a_tie_that_top_k_cuts_is_named(monkeypatch, seed):
    if seed % 3 == 0:  # Rounds are given up, and the tie has to be looked for.
        monkeypatch.setattr(top_k, "_SPARE_ITEMSETS", -3)
    rows, probabilities, options = random_case(seed)
    ordered = sorted((round(rank, 9) for rank in ranks(rows, probabilities, options).values()), reverse=True)
    for k in (1, 2, 3):
        summary = dpfci.mine(database(rows, probabilities), top_k=k, **options).summary()
        assert ("cut through a tie" in summary) == (len(ordered) > k and ordered[k] == ordered[k - 1])


def test_a_tie_among_a_trillion():
    result = dpfci.mine([list(range(40))] * 3, top_k=5, kind="frequent")
    assert "`top_k` cut through a tie at expected support 3:" in result.summary()
    assert "cut through a tie" in result.rules().summary()


ROWS = [["all", "a", "b"]] * 2 + [["all", "a"], ["all", "c"]]


@pytest.mark.parametrize("kind", ["closed", "support-closed", "maximal"])
@pytest.mark.parametrize(
    "narrowing", [{"exclude": "all"}, {"max_length": 2}, {"exclude": "all", "max_length": 2}]
)
def test_itemsets_hidden_behind_an_ever_present_item(kind, narrowing):
    result, remedied = (
        dpfci.mine(ROWS, 2, kind=kind, **options) for options in (narrowing, {"ignore": "all"})
    )
    assert ["a", "b"] in [row["itemset"] for row in remedied] and all(
        "b" not in row["itemset"] for row in result
    )
    assert (
        f"`{next(iter(narrowing))}` hid itemsets" in result.summary() and '`ignore="all"`' in result.summary()
    )


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"max_length": 3},
        {"exclude": "a"},
        {"exclude": "all", "kind": "frequent"},
        {"include": "all", "max_length": 2},
        {"exclude": "all", "min_support": 4},
    ],
)
def test_nothing_is_said_where_nothing_was_hidden(options):
    assert "`ignore" not in dpfci.mine(ROWS, **{"min_support": 2} | options).summary()
