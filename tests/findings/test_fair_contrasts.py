"""Contrasts with strata, blocks, an outcome and unknown cells."""

import numpy as np
import pandas as pd
import pytest

import dpfci
from dpfci.database import base
from dpfci.errors import InputError
from dpfci.findings import differences, shuffles, tallies
from tests.findings import confounders
from tests.findings.test_contrast import permuted

SEARCH = {"min_support": 10, "kind": "frequent", "max_length": 2, "workers": 1}


def rows_of(frame, options, **more):
    found = dpfci.contrast(frame, **SEARCH | options | {"permutations": 99} | more)
    return {"".join(row["itemset"]): row for row in found}


@pytest.mark.parametrize("design", confounders.DESIGNS)
def test_noise_seldom_gives_a_finding_and_a_planted_pair_does(design):
    alarms = sum(bool(rows_of(*design(np.random.default_rng(seed), 0), seed=seed)) for seed in range(200))
    assert alarms <= 18  # 10 are expected at most, with a standard deviation of 3.1.
    assert all("ab" in rows_of(*design(np.random.default_rng(seed), 0.7)) for seed in range(5))


@pytest.mark.parametrize(
    ("design", "naive"),
    [
        (confounders.by_age, {"strata": None, "ignore": "age"}),
        (confounders.by_subject, {"blocks": False, "ignore": "subject"}),
        (confounders.outcome_by_age, {"strata": None, "ignore": "age"}),
        (confounders.unasked, {"missing": False}),
    ],
)
def test_the_same_noise_misleads_a_naive_contrast(design, naive):
    assert sum(bool(rows_of(*design(np.random.default_rng(seed), 0), **naive)) for seed in range(10)) >= 6


@pytest.mark.parametrize("entries", [1 << 22, 900])
@pytest.mark.parametrize("design", confounders.DESIGNS)
def test_no_way_to_cut_the_work_changes_a_bit(monkeypatch, design, entries):
    monkeypatch.setattr(base, "BLOCK_ENTRIES", entries)
    frame, options = design(np.random.default_rng(0), 0.2)
    expected = rows_of(frame, options, alpha=1)
    monkeypatch.setattr(differences, "_TALLIES_AT_ONCE", 30)
    monkeypatch.setattr(shuffles, "_TILE_UNITS", 37)
    monkeypatch.setattr(shuffles, "_SUMS_IN_A_RUN", 70)
    monkeypatch.setattr(shuffles, "_SUMS_IN_A_STRIP", 8)
    monkeypatch.setattr(shuffles, "_NARROWEST_STRIP", 30)
    monkeypatch.setattr(tallies, "_VALUES_AT_ONCE", 1)
    for dense in (0, 10**6):
        monkeypatch.setattr(tallies, "_DENSE", dense)
        assert rows_of(frame, options, alpha=1) == expected


def test_strata_against_the_test_of_mantel_and_haenszel():
    frame, options = confounders.by_age(np.random.default_rng(1), 0.1)
    found, tables = rows_of(frame, options, alpha=1), []
    for ill in [frame.ill.to_numpy(), *permuted(frame.ill, 99, 0, pd.factorize(frame.age)[0])]:
        z, statistics = pd.Series(ill, dtype=float), []
        for itemset in found:
            a = frame[list(itemset)].prod(axis=1)
            variance = (
                a.groupby(frame.age).var() * z.groupby(frame.age).var(ddof=0) * frame.age.value_counts()
            ).sum()
            statistics.append(abs((a * (z - z.groupby(frame.age).transform("mean"))).sum()) / variance**0.5)
        tables.append(statistics)
    tables = np.array(tables)
    for place, (itemset, row) in enumerate(found.items()):
        reached = tables[0, place] - 1e-7
        assert row["p_value"] == pytest.approx((tables[:, place] >= reached).mean())
        assert row["adjusted_p_value"] == pytest.approx((tables.max(axis=1) >= reached).mean())
        cells = frame[list(itemset)].prod(axis=1).groupby([frame.ill == row["group"], frame.age])
        sizes, means = cells.size().unstack(), cells.mean().unstack()
        weights = sizes.prod(skipna=False) / sizes.sum()
        assert [row["share_elsewhere"], row["share"]] == pytest.approx(
            list((means * weights).sum(axis=1) / weights.sum())
        )


def test_identical_records_of_a_block_count_once():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.random((50, 4)) < 0.5, columns=list("abcd")).assign(ill=rng.random(50) < 0.5)
    once = rows_of(frame, {"by": "ill"}, alpha=1, min_support=5)
    repeated = frame.loc[frame.index.repeat(4)].reset_index(names="subject")
    assert rows_of(repeated, {"by": "ill", "blocks": "subject"}, alpha=1, min_support=20) == once


def test_shares_and_means_go_by_the_records_that_know():
    frame, options = confounders.unasked(np.random.default_rng(0), 0.5)
    level = frame.ill + np.random.default_rng(1).normal(size=len(frame))
    level[::9] = np.nan
    by_group = rows_of(frame, options, alpha=1)
    by_level = rows_of(frame.drop(columns="ill").assign(level=level), {"outcome": "level"}, alpha=1)
    for itemset, row in by_group.items():
        a = frame[list(itemset)].prod(axis=1, skipna=False)
        shares = a.groupby(frame.ill == row["group"]).mean()
        assert (row["share"], row["share_elsewhere"]) == pytest.approx((shares[True], shares[False]))
        means = by_level[itemset]["mean"], by_level[itemset]["mean_elsewhere"]
        assert means == pytest.approx((level[a == 1].mean(), level[a == 0].mean()))


@pytest.mark.parametrize("name", ["f.parquet", "parts/", "f.jsonl", "f.csv", "f.txt"])
def test_an_outcome_is_stored_drawn_and_evaluated_in_its_direction(tmp_path, name):
    frame, options = confounders.outcome_by_age(np.random.default_rng(0), 0.7)
    found = dpfci.contrast(frame, **SEARCH, **options, output=f"{tmp_path}/{name}")
    assert found.columns == ["itemset", "mean", "mean_elsewhere", "p_value", "adjusted_p_value"]
    assert "the outcome of level, within strata of age" in found.summary()
    stored, other = (
        dpfci.read_result(f"{tmp_path}/{name}"),
        confounders.outcome_by_age(np.random.default_rng(1), 0.7)[0],
    )
    assert list(stored) == list(found)
    again = stored.evaluate(other, **{} if stored.provenance else options)
    assert list(again) == list(found.evaluate(other)) and next(iter(again))["adjusted_p_value"] < 0.01
    assert next(iter(found.evaluate(other.assign(level=-other.level))))["p_value"] == 1
    first = next(iter(found))
    texts = [text.get_text() for axes in stored.plot().axes for text in axes.texts]
    assert f"{first['mean']:.4g} / {first['mean_elsewhere']:.4g}" in texts


def test_lists_beside_the_data_serve_as_columns_do():
    frame, options = confounders.subjects_by_age(np.random.default_rng(0), 0.7)
    beside = {option: frame[name].tolist() for option, name in options.items()}
    found = dpfci.contrast(frame[confounders.ITEMS], **SEARCH, **beside)
    assert list(found) == list(dpfci.contrast(frame, **SEARCH, **options)) != []
    with pytest.raises(InputError, match="give `strata` again"):
        found.evaluate(frame[confounders.ITEMS], beside["by"])
    two = frame.assign(old=frame.age // 2, odd=frame.age % 2).drop(columns="age")
    assert rows_of(two, options, strata=["old", "odd"]).keys() == rows_of(frame, options).keys()


def detections(seed):
    frame, _ = confounders.by_subject(np.random.default_rng(seed), 0)
    long = frame.assign(start=60 * frame.groupby("subject").cumcount()).melt(
        ["subject", "start", "ill"], var_name="item"
    )
    return long[long.value == 1].drop(columns="value").rename(columns={"subject": "recording"})


def test_the_windows_of_a_recording_are_a_block():
    options = {"by": "ill", "transaction": "recording", "window": {"start": 60}}
    assert "shuffled in 40 blocks of windows" in dpfci.contrast(detections(0), **SEARCH, **options).summary()
    alarms = [
        sum(bool(rows_of(detections(seed), options, blocks=own)) for seed in range(20))
        for own in (None, False)
    ]
    assert alarms[0] <= 3 and alarms[1] >= 7
    with pytest.raises(InputError, match='Pass `blocks="recording"`'):
        rows_of(detections(0), {"by": "ill", "transaction": ["recording", "start"]})


@pytest.mark.parametrize("name", ["subject", "mouse"])
@pytest.mark.parametrize(
    "design", [confounders.by_subject, confounders.longer_blocks, confounders.outcome_by_subject]
)
def test_a_column_that_repeats_like_a_subject_stops_the_contrast(design, name):
    frame, options = design(np.random.default_rng(0), 0)
    frame = frame.rename(columns={"subject": name})
    for data, more in (
        (frame, {"ignore": name}),
        (frame.set_index(name), {}),
        (frame, {"layout": "attributes"}),
    ):
        with pytest.raises(InputError, match=f'Pass `blocks="{name}"` if .* `blocks=False`'):
            rows_of(data, options, blocks=None, **more)


def test_a_number_that_the_groups_were_cut_from_is_no_subject():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"age": rng.integers(20, 80, 500), "sex": rng.choice(["f", "m"], 500)})
    assert rows_of(frame.assign(old=frame.age > 60), {"by": "old"}, alpha=1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"by": "level"}, 'Pass `outcome="level"` in its place'),
        ({"by": "pressure"}, 'Pass `outcome="pressure"` in its place'),
        ({"by": "ill", "outcome": "level"}, "do not go together"),
        ({"by": "ill", "strata": "ill"}, "named for two purposes"),
        ({"by": "ill", "strata": "level"}, "nothing is left to compare"),
        ({"by": "ill", "strata": "agee"}, "Did you mean 'age'"),
        ({"by": "ill", "blocks": [1, 1]}, "`blocks` has 2 values for 400"),
        ({"by": "ill", "blocks": True}, "`blocks` must be a column's name"),
        ({"outcome": "word"}, "row 0 of the frame, column 'word': 'x' is not a number"),
        ({"outcome": [1.5] * 400}, "two different numbers"),
    ],
)
def test_bad_comparisons_are_refused_before_any_mining(monkeypatch, options, message):
    monkeypatch.setattr("dpfci.api.contrasting.mine", None)
    rng = np.random.default_rng(0)
    frame = confounders.by_age(rng, 0)[0].assign(
        level=rng.normal(size=400), pressure=rng.integers(90, 160, 400), word="x"
    )
    with pytest.raises(InputError, match=message):
        rows_of(frame, options, layout="attributes")


def test_many_numbered_groups_and_unknown_ones():
    frame = confounders.outcome(np.random.default_rng(0), 0)[0].assign(level=np.arange(400) % 40)
    assert rows_of(frame, {"by": "level"}, alpha=1)
    assert rows_of(frame.assign(level=frame.level + 100), {"by": "level", "outcome": False}, alpha=1)
    partly = frame.assign(level=frame.level.where(frame.level < 3))
    assert "370 transactions with an unknown value left out" in dpfci.contrast(partly, "level", 10).summary()
