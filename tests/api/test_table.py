"""All four tables are chosen from, stored and drawn in the same way. Lists of dicts are the oracle."""

from pathlib import Path

import numpy as np
import pytest

import dpfci
from dpfci.results import batches
from tests.findings.samples import drawn
from tests.results.samples import AWKWARD, NAMES, Sample

DATABASE, _ = drawn("items", 0, rows=600)
GROUPS = ["yes" if record in DATABASE.holding([0])[0][::2] else "no" for record in range(600)]
MAKERS = {
    "itemsets": lambda: dpfci.mine(DATABASE, 10),
    "rules": lambda: dpfci.mine_rules(DATABASE, 10, min_confidence=0.4, alpha=1, min_rule_probability=0),
    "contrast": lambda: dpfci.contrast(DATABASE, GROUPS, 10, alpha=1, permutations=50),
    "discoveries": lambda: dpfci.discover(DATABASE, alpha=1),
}


@pytest.fixture(scope="module", params=MAKERS)
def table(request):
    return MAKERS[request.param]()


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(batches, "BATCH_SIZE", 20)


def items(row):
    return {item for value in row.values() if isinstance(value, list) for item in value}


def measure(table):
    return "share" if "share" in table.columns else "expected_support"


def test_rows_are_chosen_by_position(table):
    rows = list(table)
    assert isinstance(table, dpfci.PatternTable) and len(rows) > 3
    for key in (slice(3), slice(1, None, 2), slice(None, None, -1), slice(5, 2), slice(-2, 10**9)):
        assert type(table[key]) is type(table) and list(table[key]) == rows[key]
    assert list(table[[2, 0, 2, -1]]) == [rows[2], rows[0], rows[2], rows[-1]]
    assert (table[1], table[np.int64(-1)], list(table[::-1][1:][[0]])) == (rows[1], rows[-1], [rows[-2]])
    assert [table[name].tolist() for name in table.columns] == [
        [own[n] for own in rows] for n in table.columns
    ]
    assert list(table) == rows and f"chosen from {len(rows)}" in table[:3][:2].summary()


def test_rows_are_sorted_and_filtered(table):
    rows, name = list(table), measure(table)
    middle = sorted(row[name] for row in rows)[len(rows) // 2]
    for descending in (False, True):
        wanted = sorted(rows, key=lambda row: row[name], reverse=descending)
        assert list(table.sort(name, descending=descending)) == wanted
        assert list(table.sort(name, descending=descending).top(2)) == wanted[:2]
    high = [row for row in rows if row[name] >= middle]
    assert list(table.filter(f"{name} >= {middle!r}")) == list(table[table[name] >= middle]) == high
    assert list(table.filter(lambda row: row[name] >= middle, f"{name}!={middle!r}")) == [
        row for row in high if row[name] != middle
    ]
    assert list(table.filter(include="a", exclude=["b", "zz"])) == [
        r for r in rows if items(r) & {*"ab"} == {"a"}
    ]
    assert list(table.filter(min_length=2, max_length=2)) == [row for row in rows if len(items(row)) == 2]
    nothing = table.filter(include="zz")
    assert len(nothing.sort(name)[:3].to_pandas()) == len(nothing[name]) == 0


def test_words_are_compared_and_sorted_too():
    sample = Sample(AWKWARD)
    result, order = sample.result(), lambda row: (row["method"], -row["count"])
    assert list(result.sort("method", "count", descending=[False, True])) == sorted(sample.rows, key=order)
    sampled = result.filter("method == 'sampled'")
    assert list(sampled) == [row for row in sample.rows if row["method"] == "sampled"]
    assert "12 sampled; borderline: 0 kept" in sampled.summary()


@pytest.mark.parametrize("name", NAMES)
def test_chosen_rows_are_written_read_back_and_evaluated(table, name, tmp_path):
    chosen = table.sort(measure(table))[:3]
    chosen.write(tmp_path / name)
    stored = dpfci.read_result(tmp_path / name)
    assert type(stored) is type(table) and stored.to_arrow() == chosen.to_arrow()
    if stored.provenance:
        assert repr(stored) == repr(chosen)
    by = [GROUPS] if isinstance(table, dpfci.Contrast) else []
    assert stored.evaluate(DATABASE, *by)[measure(table)] == pytest.approx(chosen[measure(table)])
    features = stored.transform(DATABASE).sum(axis=0)
    assert features == pytest.approx([DATABASE.holding(DATABASE.codes(items(r)))[1].sum() for r in chosen])


def test_a_picture_shows_ones_own_rows_in_their_order(table):
    chosen = table.sort(measure(table))[:4]
    figure = chosen.plot(title="My $x^$ four")
    names = [label.get_text() for label in figure.axes[0].get_xticklabels()]
    assert [{names[x] for x in line.get_xdata()} for line in figure.axes[0].lines] == list(map(items, chosen))
    assert figure.get_suptitle() == "My $x^$ four" and figure._repr_png_().startswith(b"\x89PNG")
    assert len(table.plot().get_suptitle()) < 40


@pytest.mark.parametrize(
    ("choose", "words"),
    [
        (lambda own: own.sort("lif"), "no column 'lif': its columns are itemset, count"),
        (lambda own: own.sort("itemset"), "no order"),
        (lambda own: own.sort(), "name the columns"),
        (lambda own: own.filter("count"), "write it like"),
        (lambda own: own.filter("count > many"), "with a number"),
        (lambda own: own.filter("itemset = a"), "`include`"),
        (lambda own: own.filter([True]), "mask"),
        (lambda own: own[[True, False]], "2 values for 50 rows"),
        (lambda own: own[1.5], "a slice"),
        (lambda own: own.top(-1), "`top`"),
    ],
)
def test_a_bad_choice_is_refused(choose, words):
    with pytest.raises(dpfci.InputError, match=words):
        choose(Sample().result())
    with pytest.raises(IndexError):
        Sample().result()[50]


@pytest.mark.parametrize("release", ["format1", "format2"])
def test_the_rules_of_earlier_releases_open(release):
    rules = dpfci.read_result(Path(__file__).parents[1] / "results" / release / "rules.parquet")
    found = {(*own["antecedent"], *own["consequent"]): own["confidence"] for own in rules}
    assert found == {("a", "b c"): 0.75, ("b c", "a"): 1} and "confidence >= 0.7" in rules.summary()
    assert rules.evaluate([["a", "b c"], ["a"]]).filter("confidence < 1")["lift"].tolist() == [1]
