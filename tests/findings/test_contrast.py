import collections
import itertools
import random

import numpy as np
import pandas as pd
import pytest

import dpfci
from dpfci.database import base
from dpfci.errors import InputError
from dpfci.findings import differences, shuffles, tallies
from dpfci.findings.design import Design
from tests import oracle
from tests.engines.model_cases import draw_model, model_database


def permuted(groups, permutations, seed=0, strata=None, blocks=None, block_records=1 << 20):
    """Return each record's level in each permutation, put together from the pieces that draw them."""
    strata = np.zeros(len(groups), np.int32) if strata is None else np.array(strata, np.int32)
    design = Design.of(np.array(groups, np.int32), strata, blocks)
    plan, runs = shuffles.ShufflePlan(shuffles.Shuffles(design, permutations, seed), block_records), []

    def levels(piece):
        strips = [
            np.vstack([np.empty((0, strip.stop - strip.start), np.uint8), *(tile for _, tile in tiles)])
            for strip, tiles in piece.strips()
        ]
        return np.hstack(strips)

    for run in plan.runs:
        spanning, *pieces = plan.pieces(run)
        runs.append(
            np.vstack([np.vstack([levels(own), levels(spanning)])[own.design.unit_of] for own in pieces])
        )
    return np.hstack(runs).T


def test_every_arrangement_of_the_groups_is_equally_likely():
    from scipy.stats import chisquare

    counts = collections.Counter(map(tuple, permuted([0, 0, 1, 2, 2], 30_000).tolist()))
    assert counts.keys() == set(itertools.permutations([0, 0, 1, 2, 2]))
    assert chisquare(list(counts.values())).pvalue > 0.001
    counts = collections.Counter(map(tuple, permuted([0, 0, 1, 2, 4], 12_000, 0, [1, 0, 1, 0, 0]).tolist()))
    assert counts.keys() == {
        (a, b, c, d, e) for a, c in [(0, 1), (1, 0)] for b, d, e in itertools.permutations([0, 2, 4])
    }
    assert chisquare(list(counts.values())).pvalue > 0.001
    assert (permuted([0, 1] * 20, 5, seed=1) != permuted([0, 1] * 20, 5)).any()


@pytest.mark.parametrize("seed", range(16))
def test_against_the_definition(monkeypatch, seed):
    if seed >= 8:
        monkeypatch.setattr(base, "BLOCK_ENTRIES", 30)
    rng = random.Random(seed)
    model, groups = draw_model(rng, 24, items=4), [at % rng.choice([2, 2, 2 + seed % 3]) for at in range(24)]
    database, worlds = model_database(*model), oracle.Worlds(*model)
    options = {"min_support": 1, "min_probability": 0.2, "kind": "frequent", "seed": seed}
    found = dpfci.contrast(database, groups, permutations=39, alpha=1, **options)
    searched = [row["itemset"] for row in dpfci.mine(database, **options)]
    columns = [np.array(worlds.by_record(itemset)) for itemset in searched]
    drawn = permuted(groups, 39, seed, block_records=database.block_records)
    p_values = oracle.contrast_p_values(columns, groups, drawn)
    assert len(found) == len(searched) and found.to_pandas().adjusted_p_value.is_monotonic_increasing
    for row in found:
        column = columns[place := searched.index(row["itemset"])]
        inside, statistics = np.array(groups) == row["group"], oracle.contrast_statistics(column, groups)
        assert (row["share"], row["share_elsewhere"]) == pytest.approx(
            (column[inside].mean(), column[~inside].mean()), abs=1e-12
        )
        assert statistics[row["group"]] == pytest.approx(max(statistics.values()), abs=1e-4)
        assert (row["p_value"], row["adjusted_p_value"]) == pytest.approx(p_values[place])
    some = dpfci.contrast(database, groups, permutations=39, alpha=0.6, **options)
    assert list(some) == [row for row in found if row["adjusted_p_value"] <= 0.6]

    # No way to cut the work, or to add it up, changes a bit.
    monkeypatch.setattr(tallies, "_DENSE", [0, 1000][seed % 2])
    monkeypatch.setattr(differences, "_SUMS_AT_ONCE", 200)
    monkeypatch.setattr(tallies, "_CELLS_AT_ONCE", 12)
    monkeypatch.setattr(tallies, "_FEW_LINES", [4, 0.5][seed // 2 % 2])
    monkeypatch.setattr(shuffles, "_TILE_UNITS", 5)
    monkeypatch.setattr(shuffles, "_SUMS_IN_A_RUN", 50)
    monkeypatch.setattr(shuffles, "_SUMS_IN_A_STRIP", 8)
    monkeypatch.setattr(shuffles, "_NARROWEST_STRIP", 7)
    monkeypatch.setattr(shuffles, "_KEPT_BYTES", 700)
    assert list(dpfci.contrast(database, groups, permutations=39, alpha=1, **options)) == list(found)


def test_pure_noise_gives_a_finding_one_time_in_twenty():
    rng, alarms, naive = np.random.default_rng(0), 0, 0
    for seed in range(300):
        matrix = (rng.random((60, 8)) < 0.5) * (rng.random((60, 8)) if seed % 2 else 1)
        groups = rng.permutation(60) % (2 + seed % 3)
        found = list(dpfci.contrast(matrix, groups, 2, permutations=99, alpha=1, seed=seed, workers=1))
        alarms += found[0]["adjusted_p_value"] <= 0.05
        naive += any(row["p_value"] <= 0.05 for row in found)
    assert 5 <= alarms <= 24 and naive > 150  # 15 are expected at most, with a standard deviation of 3.8.


def planted(seed, rows=400):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.random((rows, 8)) * (rng.random((rows, 8)) < 0.5), columns=list("abcdefgh"))
    return frame.assign(label=np.where(rng.random(rows) < 0.1 + 1.2 * frame.a * frame.b, "ill", "well"))


def test_a_planted_pair_is_found_and_holds_on_other_rows():
    found = dpfci.contrast(planted(0), "label", 5)
    first = next(iter(found))
    assert (first["itemset"], first["group"], first["adjusted_p_value"]) == (["a", "b"], "ill", 1 / 1001)
    assert all({"a", "b"} & set(row["itemset"]) for row in found)
    other = planted(1)
    again, ill = found.evaluate(other), other.label == "ill"
    assert [(row["itemset"], row["group"]) for row in again] == [
        (row["itemset"], row["group"]) for row in found
    ]
    first = next(iter(again))
    assert (
        first["share"] == pytest.approx((other.a * other.b)[ill].mean()) and first["adjusted_p_value"] < 0.01
    )
    assert found.transform(other, ignore="label").shape == (400, len(found))
    reversed_ = next(iter(found.evaluate(other.drop(columns="label"), np.where(ill, "well", "ill"))))
    assert reversed_["share"] < reversed_["share_elsewhere"] and reversed_["p_value"] == 1
    with pytest.raises(InputError, match="in the group 'ill'"):
        found.evaluate(other.assign(label=ill))


def test_the_same_bits_on_any_workers(client):
    frame = planted(0)
    tables = [
        dpfci.contrast(frame, "label", 3, alpha=1, **where).to_arrow()
        for where in ({"workers": 1}, {"workers": 3}, {"client": client})
    ]
    assert (
        tables[0] == tables[1] == tables[2] != dpfci.contrast(frame, "label", 3, alpha=1, seed=1).to_arrow()
    )


BASKETS = [["x", "y"]] * 7 + [["z", "y"]] * 7 + [["x", "z"]] * 2
GROUPS = [1] * 7 + [0] * 8 + [1]


def layouts():
    wide = pd.DataFrame([{item: item in row for item in "xyz"} for row in BASKETS]).assign(g=GROUPS)
    long = pd.DataFrame(
        [
            (tid, item, GROUPS[tid])
            for place in (0, 1)
            for tid, row in enumerate(BASKETS)
            for item in [row[place]]
        ],
        columns=["tid", "item", "g"],
    )
    lists = pd.DataFrame({"items": BASKETS, "g": GROUPS})
    yield wide, {}
    yield wide.set_index("g"), {}
    yield long, {}
    yield lists, {"ignore": "g"}
    yield pd.DataFrame(BASKETS).assign(g=GROUPS), {"layout": "slots"}
    yield pd.concat([lists, lists]).assign(who=[*range(16)] * 2, probability=0.5), {"alternatives": "who"}


@pytest.mark.parametrize(("frame", "reading"), list(layouts()))
def test_the_column_of_groups_in_every_layout(frame, reading):
    expected = dpfci.contrast(BASKETS, GROUPS, 2, kind="frequent")
    assert len(expected) == 4
    assert list(dpfci.contrast(frame, "g", 2, kind="frequent", **reading)) == list(expected)


@pytest.mark.parametrize("names", [(0, 1), (False, True), ("=no, never", 'a "yes"')])
@pytest.mark.parametrize("name", ["f.parquet", "parts/", "f.jsonl", "f.csv", "f.txt"])
def test_it_converts_prints_writes_and_reads_back(tmp_path, names, name):
    frame = pd.DataFrame({"items": BASKETS, "g": [names[group] for group in GROUPS]})
    found = dpfci.contrast(frame, "g", 2, output=f"{tmp_path}/{name}")
    assert found.columns == ["itemset", "group", "share", "share_elsewhere", "p_value", "adjusted_p_value"]
    groups = dict(zip(found.to_pandas().itemset, (row["group"] for row in found), strict=True))
    assert (groups[frozenset("z")], groups[frozenset("xy")]) == names and type(
        groups[frozenset("z")]
    ) is type(names[0])
    assert (
        "over 6 itemsets and 1,000 permutations" in repr(found) and "share_elsewhere" in found._repr_html_()
    )
    stored = dpfci.read_result(f"{tmp_path}/{name}")
    assert list(stored.evaluate(frame, "g")) == list(found.evaluate(frame))
    if isinstance(names[0], str) or not name.endswith((".csv", ".txt")):
        assert list(stored) == list(found)
    if name == "f.csv":
        assert not pd.read_csv(tmp_path / name).group.astype(str).str.startswith("=").any()


def test_pictures_and_progress(tmp_path, capsys):
    found = dpfci.contrast(BASKETS, GROUPS, 2, progress=True)
    assert "permutations: 0 of 6 itemsets" in capsys.readouterr().err
    texts = [text.get_text() for axes in found.plot(tmp_path / "f.png").axes for text in axes.texts]
    assert "87.5% / 0.0%" in texts and (tmp_path / "f.png").exists()
    empty = dpfci.contrast(BASKETS, GROUPS, 17)
    assert "0 findings" in empty.summary() and "`min_support` 17" in empty.summary()
    assert len(empty.to_pandas()) == len(empty.evaluate(BASKETS, GROUPS)) == 0 and empty.plot()


@pytest.mark.parametrize(
    ("data", "by", "options", "message"),
    [
        (BASKETS, GROUPS[1:], {}, "15 values for 16 transactions"),
        (BASKETS, [1] * 16, {}, "two groups or more"),
        (BASKETS, range(16), {}, "ids or measurements"),
        (BASKETS, [*GROUPS[1:], None], {}, "position 15: the group is missing"),
        (BASKETS, "g", {}, "this data has none"),
        (BASKETS, None, {}, "give `by`"),
        (BASKETS, 1.5, {}, "`by` must be"),
        (planted(0), "lable", {}, "Did you mean 'label'"),
        (
            pd.DataFrame({"tid": [1, 1, 2], "item": list("aba"), "g": [0, 1, 1]}),
            "g",
            {},
            "transaction 1 is in both",
        ),
        (BASKETS, GROUPS, {"permutations": 0}, "`permutations` must"),
        (BASKETS, GROUPS, {"permutations": 10}, "least p-value is 1/11"),
        (BASKETS, GROUPS, {"alpha": 5}, "`alpha` must"),
        (BASKETS, GROUPS, {"alpah": 5}, "did you mean `alpha`"),
        (BASKETS, GROUPS, {"kind": "open"}, "`kind` must"),
        (BASKETS, GROUPS, {"output": "f.doc"}, "does not tell the format"),
    ],
)
def test_bad_options_are_refused_before_any_mining(monkeypatch, data, by, options, message):
    monkeypatch.setattr("dpfci.api.contrasting.mine", None)
    with pytest.raises(InputError, match=message):
        dpfci.contrast(data, by, 2, **options)
