import sys

import numpy as np
import pandas as pd
import pytest

import dpfci
from dpfci.engines.options import Options
from dpfci.errors import InputError
from dpfci.results.plots import plot_support
from tests import oracle
from tests.results.samples import Sample


def test_the_picture_shows_the_leading_itemsets_of_two_or_more_items(tmp_path):
    sample = Sample(["$x^$", "_a", "\x1b", "plain"])
    ranked = sorted(sample.rows, key=lambda row: -row["expected_support"])
    for least, options in ((2, {}), (1, {"min_length": 1})):
        best = [row for row in ranked if len(row["itemset"]) >= least][:5]
        matrix, supports, probabilities = sample.result().plot(tmp_path / "p.png", top=5, **options).axes
        assert (tmp_path / "p.png").read_bytes().startswith(b"\x89PNG")
        names = [label.get_text().replace("\\x1b", "\x1b") for label in matrix.get_xticklabels()]
        drawn = [sorted(names[x] for x in line.get_xdata()) for line in matrix.lines]
        assert drawn == [row["itemset"] for row in best]
        for axes, name in ((supports, "expected_support"), (probabilities, "probability")):
            assert list(axes.containers[0].datavalues) == [row[name] for row in best]


def test_each_support_has_its_interval_and_no_bars_are_all_full(tmp_path):
    chances = np.random.default_rng(0).choice([0.1, 0.9], 200)
    result = dpfci.mine(dpfci.Database.from_rows([["a"]] * 200, chances), 5, output=tmp_path / "r.parquet")
    masses, intervals = oracle.support_masses(chances), []
    for table in (result, dpfci.read_result(tmp_path / "r.parquet")):
        _, supports = table.plot().axes
        intervals.append([int(x) for x, _ in supports.collections[0].get_segments()[0]])
    (low, high), (stored_low, stored_high) = intervals
    assert masses[:low].sum() < 0.025 < masses[: low + 1].sum()
    assert masses[high + 1 :].sum() < 0.025 < masses[high:].sum()
    assert stored_low < low < high < stored_high


def test_a_contrasts_title_names_its_column():
    frame = pd.DataFrame({"a": [True, False] * 20, "ill": ["yes", "no"] * 20, "age": np.arange(40.0)})
    assert (
        dpfci.contrast(frame[["a", "ill"]], "ill", 5).plot().get_suptitle() == "Itemsets that differ by ill"
    )
    assert dpfci.contrast(frame, None, 5, outcome="age", alpha=1).plot().get_suptitle().endswith("low age")


@pytest.mark.parametrize("size", [0, 3])
def test_results_without_probabilities_or_rows_are_drawn(size):
    figure = Sample(size=size, options=Options(kind="frequent", min_expected_support=1)).result().plot()
    assert len(figure.axes) == (2 if size else 0)
    assert figure._repr_png_().startswith(b"\x89PNG")


@pytest.mark.parametrize(("min_support", "tail"), [(1, "1"), (4, "0.75"), (9, "0")])
def test_the_distribution_marks_min_support(tmp_path, min_support, tail):
    figure = plot_support(3, np.array([0.25, 0.5, 0.25]), min_support, ["$x^$"], tmp_path / "p.svg")
    axes = figure.axes[0]
    assert [(bar.get_center()[0], bar.get_height()) for bar in axes.patches] == [
        (3, 0.25),
        (4, 0.5),
        (5, 0.25),
    ]
    assert axes.get_xlim()[0] < axes.lines[0].get_xdata()[0] == min_support - 0.5 < axes.get_xlim()[1]
    assert figure.legends[0].get_texts()[0].get_text().endswith(f"probability {tail}")


def test_bad_requests_are_refused(tmp_path, monkeypatch):
    result = Sample().result()
    with pytest.raises(InputError, match="`top`"):
        result.plot(top=0)
    with pytest.raises(InputError, match="format"):
        result.plot(tmp_path / "p.doc")
    monkeypatch.delitem(sys.modules, "dpfci.results.plots")
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(InputError, match=r"dpfci\[plot\]"):
        result.plot()
