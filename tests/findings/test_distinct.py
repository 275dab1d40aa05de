"""`distinct` keeps the findings that those before them do not explain."""

import numpy as np
import pandas as pd
import pytest

import dpfci
from dpfci.database import base
from dpfci.findings import contrast, differences, distinct
from dpfci.readers.sources import source
from tests.findings import confounders

ITEMS = list("abcdefgh")
SEARCH = {"min_support": 10, "kind": "frequent", "max_length": 3, "permutations": 199}
WAYS = ["groups", "many groups", "outcome", "strata", "blocks", "unknown", "uncertain"]


def two_pairs(way, rows=1500):
    """The pairs a, b and c, d each raise a risk, and nothing else does."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame((rng.random((rows, 8)) < 0.5) * 1.0, columns=ITEMS)
    if way == "uncertain":
        frame *= rng.uniform(0.5, 1, frame.shape)
    first, second = frame.a * frame.b, frame.c * frame.d
    risk = 0.05 + 0.5 * first + 0.35 * second
    frame["z"] = (rng.random(rows) < risk) * 1
    if way == "many groups":
        frame["z"] = rng.integers(0, 7, rows)
        frame["z"] = frame.z.mask(rng.random(rows) < 0.4 * second, 6).mask(rng.random(rows) < 0.5 * first, 2)
    if way == "outcome":
        return frame.assign(z=np.rint(8 * first - 5 * second + rng.normal(0, 5, rows))), {"outcome": "z"}
    if way == "strata":
        frame["age"] = frame.z + rng.integers(0, 4, rows)
        return frame, {"by": "z", "strata": "age"}
    if way == "blocks":
        frame = frame.loc[frame.index.repeat(2)].reset_index(names="subject")
        frame[ITEMS] *= rng.random((2 * rows, 8)) < 0.9
        return frame, {"by": "z", "blocks": "subject"}
    if way == "unknown":
        frame[ITEMS] = frame[ITEMS].mask(rng.random((rows, 8)) < 0.05)
    return frame, {"by": "z"}


@pytest.mark.parametrize("way", WAYS)
def test_two_planted_pairs_are_the_two_findings(way):
    frame, options = two_pairs(way)
    every = list(dpfci.contrast(frame, **SEARCH, **options))
    found = list(dpfci.contrast(frame, **SEARCH, **options, distinct=True))
    assert [row["itemset"] for row in found] == [["a", "b"], ["c", "d"]]
    assert len(every) > 15 and found[0] == every[0] and found[1] in every


def by_least_squares(frame, options, rows, critical):
    """Choose among the rows by regressing the chosen ones out of z, anew each time."""
    strata = frame[options["strata"]] if "strata" in options else np.zeros(len(frame))
    units = frame[options["blocks"]] if "blocks" in options else frame.index
    columns, targets, deviations = [], [], []
    for row in rows:
        a = frame[row["itemset"]].prod(axis=1, skipna=False)
        a = (a - a.groupby(strata).transform("mean")).fillna(0).groupby(units).sum()
        z = (
            frame.z == row["group"]
            if "by" in options
            else frame.z * np.sign(row["mean"] - row["mean_elsewhere"])
        )
        z, classes = z.groupby(units).mean(), pd.Series(strata).groupby(units).first()
        z -= z.groupby(classes).transform("mean")
        columns.append(a.to_numpy())
        targets.append(z.to_numpy())
        deviations.append((a.groupby(classes).var() * (z * z).groupby(classes).sum()).sum() ** 0.5)
    columns, targets, chosen, left = np.array(columns).T, np.array(targets).T, [], list(range(len(rows)))
    while True:
        residuals = targets - columns[:, chosen] @ np.linalg.lstsq(columns[:, chosen], targets)[0]
        statistics = (columns * residuals).sum(axis=0) / deviations
        left = [place for place in left if statistics[place] >= critical and place not in chosen]
        if not left:
            return [rows[place] for place in chosen]
        chosen.append(max(left, key=statistics.__getitem__))


@pytest.mark.parametrize("way", WAYS)
def test_against_least_squares(monkeypatch, way):
    """A low critical value makes for a long chain of choices."""
    frame, options = two_pairs(way, 500)
    monkeypatch.setattr(base, "BLOCK_ENTRIES", 701)
    monkeypatch.setattr(contrast, "_adjusted", lambda statistics, maxima: (statistics < 0.25) * 1.0)
    every = list(dpfci.contrast(frame, **SEARCH, **options))
    found = list(dpfci.contrast(frame, **SEARCH, **options, distinct=True))
    assert found == by_least_squares(frame, options, every, 0.25) and len(found) > 5
    monkeypatch.setattr(distinct, "_LEADERS", 2)
    monkeypatch.setattr(differences, "_SUMS_AT_ONCE", 40_000)
    assert list(dpfci.contrast(frame, **SEARCH, **options, distinct=True)) == found


def test_copies_constants_and_nothing_at_all():
    baskets, groups = [["x", "y", "all"]] * 8 + [["z", "all"]] * 8, [0] * 8 + [1] * 8
    for alpha in (0.05, 1):
        assert len(dpfci.contrast(baskets, groups, 2, kind="frequent", alpha=alpha, distinct=True)) == 1
    assert len(dpfci.contrast([["x", "y"]] * 16, groups, 2, kind="frequent", alpha=1, distinct=True)) == 1
    assert len(dpfci.contrast(baskets, [0, 1] * 8, 2, distinct=True)) == 0
    assert len(dpfci.contrast(baskets, groups, 17, distinct=True)) == 0


def test_the_same_bits_in_parts(monkeypatch, tmp_path):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setattr(base, "BLOCK_ENTRIES", 700)
    monkeypatch.setattr(source, "PART_BYTES", 4000)
    frame, options = confounders.everything(np.random.default_rng(0), 0.5)
    frame.to_csv(tmp_path / "table.csv", index=False)
    whole, parted = (
        list(dpfci.contrast(tmp_path / "table.csv", **SEARCH, **options, alpha=1, distinct=True, sharded=way))
        for way in (False, True)
    )
    assert whole == parted and len(whole) > 10
