"""Results of format 2 open whole, and hold the oracle's answer.

The release that brought in the format wrote the files in format2/. Never write them again.
"""

import itertools
from pathlib import Path

import numpy as np
import pytest

import dpfci
from tests import oracle

FORMAT_2 = Path(__file__).parent / "format2"
A, B, C, D = "007", "a, b", "café", "it's\n"
ROWS = [[A, B, C], [A, B], [A, B, C, D], [A, B, D], [A, C], [C, D], [B, C, D], [C, D]]
PROBABILITIES = [0.9, 0.8, 0.7, 0.95, 0.6, 0.85, 0.5, 1.0]
GROUPS = ["early"] * 4 + ["late"] * 4
OPTIONS = {"min_support": 2, "min_probability": 0.3, "seed": 5}
PERMUTATIONS = 9999


def assert_provenance(stored):
    source = stored.provenance
    assert source.options.items() >= (OPTIONS | {"kind": "closed"}).items()
    assert source.transactions == len(ROWS)
    assert source.data_hash == dpfci.Database.from_rows(ROWS, PROBABILITIES).fingerprint


@pytest.mark.parametrize("name", ["result.parquet", "parts"])
def test_a_result_opens(name):
    result, expected = dpfci.read_result(FORMAT_2 / name), oracle.closed(ROWS, PROBABILITIES, 2, 0.3)
    assert_provenance(result)
    assert len(result) == len(expected)
    assert sorted(row["itemset"] for row in result) == sorted(map(sorted, expected))
    for row in result:
        itemset = frozenset(row.pop("itemset"))
        chances = oracle.chances(ROWS, PROBABILITIES, itemset)
        values = {
            "count": len(chances),
            "expected_support": sum(chances),
            "frequent_probability": oracle.tail(chances, 2),
            "probability": expected[itemset],
            "error": 0,
            "method": "exact",
        }
        assert row == pytest.approx(values, abs=1e-6)


def test_the_parts_come_in_the_order_of_the_file():
    assert len(list(FORMAT_2.glob("parts/part-*"))) > 1
    assert list(dpfci.read_result(FORMAT_2 / "parts")) == list(dpfci.read_result(FORMAT_2 / "result.parquet"))


def test_a_contrast_opens():
    contrast = dpfci.read_result(FORMAT_2 / "contrast.parquet")
    assert isinstance(contrast, dpfci.Contrast)
    assert_provenance(contrast)
    assert contrast.provenance.options["permutations"] == PERMUTATIONS
    itemsets = [row["itemset"] for row in contrast]
    assert sorted(itemsets) == sorted(map(sorted, oracle.closed(ROWS, PROBABILITIES, 2, 0.3)))

    columns = [np.where([set(each) <= set(row) for row in ROWS], PROBABILITIES, 0) for each in itemsets]
    arrangements = set(itertools.permutations(GROUPS)) - {tuple(GROUPS)}
    exact = oracle.contrast_p_values(columns, GROUPS, list(arrangements))
    for row, column, p_values in zip(contrast, columns, exact, strict=True):
        inside = np.array(GROUPS) == row["group"]
        assert row["share"] == pytest.approx(column[inside].mean())
        assert row["share_elsewhere"] == pytest.approx(column[~inside].mean())
        assert row["share"] >= row["share_elsewhere"]
        # The stored values come from random permutations: this is four standard errors.
        assert (row["p_value"], row["adjusted_p_value"]) == pytest.approx(p_values, abs=0.02)
