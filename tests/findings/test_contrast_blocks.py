"""Contrasts on data of several blocks, each of which draws its own part of every permutation."""

import collections
import itertools

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import dpfci
from dpfci.database import base
from dpfci.findings import contrast, differences, shuffles
from tests.findings import confounders
from tests.findings.test_contrast import permuted
from tests.findings.test_fair_contrasts import SEARCH, rows_of


@pytest.mark.parametrize("block_records", [1, 2, 4])
@pytest.mark.parametrize(
    ("groups", "strata", "blocks"),
    [
        ([0, 0, 1, 1, 2, 2], [0] * 6, range(6)),
        ([0, 0, 1, 2, 4, 1, 0], [1, 0, 1, 0, 0, 2, 2], range(7)),
        ([0, 0, 1, 1, 0, 2, 1, 1], [0] * 8, [0, 0, 1, 2, 0, 3, 4, 2]),
    ],
)
def test_every_arrangement_is_equally_likely(groups, strata, blocks, block_records):
    blocks = np.array(blocks, np.int32)
    firsts = np.unique(blocks, return_index=True)[1]
    levels, classes = np.array(groups)[firsts], np.array(strata)[firsts]
    orders = map(list, itertools.permutations(range(len(firsts))))
    possible = {tuple(levels[order][blocks]) for order in orders if (classes[order] == classes).all()}
    counts = collections.Counter(
        map(tuple, permuted(groups, 9000, 0, strata, blocks, block_records).tolist())
    )
    assert counts.keys() == possible and stats.chisquare(list(counts.values())).pvalue > 0.001


@pytest.mark.parametrize(
    ("good", "total", "taken"),
    [
        (1, 5, 2),
        (3, 1000, 400),
        (990, 1000, 995),
        (40, 100, 1),
        (3000, 10**4, 2500),
        (10**9, 2**31 - 1, 10**5),
    ],
)
def test_quotas_are_hypergeometric(good, total, taken):
    left = np.tile(np.array([good, total - good], np.int32), (1, 40_000, 1))
    quotas = np.zeros_like(left)
    shuffles._deal(0, total, 0, np.array([0]), np.array([taken]), left, quotas)
    assert (quotas.sum(axis=2) == taken).all() and (quotas + left == [good, total - good]).all()
    law = stats.hypergeom(total, good, taken)
    edges = np.unique(np.rint(law.mean() + law.std() * np.arange(-3, 3.1, 0.5)))
    edges = edges[(edges >= law.support()[0]) & (edges < law.support()[1])]
    chances = np.diff([0, *law.cdf(edges), 1])
    counts = np.bincount(np.searchsorted(edges, quotas[0, :, 0]), minlength=len(chances))
    assert stats.chisquare(counts, chances * counts.sum()).pvalue > 0.001


def observations(monkeypatch, frame, options, entries):
    """Return what was observed, and the first side's statistic in each shuffle."""
    seen, real = [], differences.Differences.shuffled

    def spy(*arguments):
        seen.extend(real(*arguments))
        return seen

    with monkeypatch.context() as patch:
        patch.setattr(base, "BLOCK_ENTRIES", entries)
        patch.setattr(differences.Differences, "shuffled", spy)
        rows_of(frame, options, alpha=1, permutations=1000)
    ((_, observed, sums),) = seen
    return observed, (sums[:, 0] - observed.mean[:, :1]) * observed.weight[:, :1]


@pytest.mark.parametrize("order", ["as given", "mixed"])
@pytest.mark.parametrize("design", confounders.DESIGNS)
def test_blocks_change_only_which_permutations_are_drawn(monkeypatch, design, order):
    frame, options = design(np.random.default_rng(0), 0.2)
    frame[confounders.ITEMS] *= np.random.default_rng(1).uniform(0.5, 1, (len(frame), 6))
    compared = options.get("by") or options["outcome"]
    frame[compared] = frame[compared].astype("Int64" if "by" in options else float).where(frame.index >= 70)
    frame = frame.sample(frac=1, random_state=0) if order == "mixed" else frame
    whole, _ = observations(monkeypatch, frame, options, 1 << 22)
    parted, shuffled = observations(monkeypatch, frame, options, 200)
    for one, other in zip(whole, parted, strict=True):
        assert other == pytest.approx(one, rel=1e-9, abs=1e-12)
    assert abs(shuffled.mean(axis=1)).max() < 0.15 and abs(shuffled.std(axis=1) - 1).max() < 0.12


def test_a_file_that_is_sorted_by_group_keeps_its_power(monkeypatch):
    monkeypatch.setattr(base, "BLOCK_ENTRIES", 200)
    rng, ill = np.random.default_rng(0), np.arange(400) < 200
    frame = pd.DataFrame(rng.random((400, 4)) < 0.3, columns=list("abcd")).assign(ill=ill)
    frame["a"] |= ill & (rng.random(400) < 0.4)
    found = rows_of(frame, {"by": "ill"}, max_length=1)
    assert list(found) == ["a"] and found["a"]["adjusted_p_value"] == 0.01


@pytest.mark.parametrize("design", [confounders.by_age, confounders.outcome, confounders.everything])
def test_sorted_noise_seldom_gives_a_finding(monkeypatch, design):
    monkeypatch.setattr(base, "BLOCK_ENTRIES", 500)
    alarms = 0
    for seed in range(100):
        frame, options = design(np.random.default_rng(seed), 0)
        alarms += bool(rows_of(frame.sort_values(options.get("by", "level")), options, seed=seed))
    assert alarms <= 11  # 5 are expected at most, with a standard deviation of 2.2.


def test_progress_moves_with_each_block(monkeypatch):
    monkeypatch.setattr(base, "BLOCK_ENTRIES", 500)
    steps, real = [], contrast.contrasts
    monkeypatch.setattr(contrast, "contrasts", lambda *given: real(*given[:5], steps.append))
    frame, options = confounders.unasked(np.random.default_rng(0), 0)
    assert len(dpfci.contrast(frame, **SEARCH, **options, alpha=1)) == sum(steps) and len(steps) > 2
