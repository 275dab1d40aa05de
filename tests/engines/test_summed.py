"""Many rows of scores are summed in passes. `test_model` and `test_support` put small data through them."""

import itertools
import math
import random

import numpy as np
import pytest

import dpfci
from dpfci.engines.dispatch import plan_of
from dpfci.engines.kinds import KINDS
from dpfci.engines.options import Options
from dpfci.engines.support import plan, summed
from dpfci.engines.support.row_sums import BOUNDED, LISTED, NO_ITEM, UNIT, Batch
from dpfci.scheduling.journal import Journal
from dpfci.shards.summing import DatabaseRows
from tests import oracle
from tests.engines.layouts import sum_in_passes
from tests.engines.model_cases import draw_model, model_database

GO = np.zeros(1, np.int32)


def scores(rows, labels, seed=0, shift=0.0):
    rng = np.random.default_rng(seed)
    return 1 / (1 + np.exp(shift + rng.normal(size=(rows, 3)) @ rng.normal(size=(3, labels))))


def rows_of(*given, **options):
    return dpfci.mine(*given, **options).to_arrow().to_pylist()


@pytest.mark.parametrize("seed", range(6))
def test_a_pass_gives_the_sums_of_the_definitions_however_the_rows_are_cut(seed):
    rng = random.Random(seed)
    records, _ = draw_model(rng, 1500, versions=(1, 1, 2, 3) * 50 + (1100,))
    database, worlds = model_database(records, []), oracle.Worlds(records, [])
    itemsets = [sorted(own) for own in worlds.itemsets if set(own) <= set(database.labels.to_pylist())]
    codes = np.array([[*database.codes(own), *[NO_ITEM] * (5 - len(own))] for own in itemsets], np.int32)
    orders = np.array([rng.choice([BOUNDED, BOUNDED, 0, 1, 3, 5, LISTED]) for _ in itemsets])
    batch, places = Batch.of(codes, orders, len(database.labels))
    found, cut = (DatabaseRows(database, Options(), threads).sums(batch, GO) for threads in (1, 7))
    lists = iter(zip(found.lists, cut.lists, strict=True))
    for line, place in enumerate(places):
        p, order = np.array(worlds.chances(frozenset(itemsets[place]))), orders[place]
        if order == BOUNDED:
            assert found.bounds[line] == pytest.approx(p.sum(), rel=5e-6, abs=1e-6)
            continue
        whole, again = (
            [(high << 32) + low for high, low in own.words[line - len(own.bounds)].tolist()]
            for own in (found, cut)
        )
        w, halves = 4 * p * (1 - p), p - 0.5
        wanted = [p, *itertools.chain(*((w**k, halves * w**k) for k in range(1, order + 1)))][:10]
        assert whole[0] == len(p)
        assert [own * UNIT for own in whole[1 : len(wanted) + 1]] == pytest.approx(
            list(map(math.fsum, wanted)), rel=0, abs=1e-10
        )
        assert whole[:2] == again[:2] and (order == 1 or whole == again)
        if order == LISTED:
            one, other = next(lists)
            assert one.tolist() == other.tolist() == pytest.approx(p.tolist(), rel=1e-12, abs=0)


@pytest.mark.parametrize("kind", KINDS)
def test_real_sizes_take_the_passes_and_find_what_the_vectors_do(kind, monkeypatch):
    matrix = scores(9000, 120, shift=0.3).astype(np.float32)
    matrix[:, 1] = np.where(matrix[:, 0] > 1e-3, 0.999, 0.5)  # It may absorb.
    matrix[:, 2] = matrix[:, 0] > 0
    database = dpfci.Database.from_frame(matrix)
    assert plan_of(database, Options(3150, 0.5, kind)).summed
    by_passes = rows_of(database, 3150, 0.02, kind=kind, max_length=4, exclude=range(30, 120))
    monkeypatch.setattr(plan, "MANY_ROWS", 10_000)
    by_vectors = rows_of(database, 3150, 0.02, kind=kind, max_length=4, exclude=range(30, 120))
    assert len(by_passes) > 5
    for one, other in zip(by_passes, by_vectors, strict=True):
        assert (one.pop("itemset"), one.pop("method", 0)) == (other.pop("itemset"), other.pop("method", 0))
        assert one == pytest.approx(other, rel=0, abs=2e-6)


@pytest.mark.parametrize("kind", KINDS)
def test_no_cut_of_the_rows_or_of_the_tree_changes_a_bit(kind, monkeypatch, tmp_path):
    sum_in_passes(monkeypatch)
    database = dpfci.Database.from_frame(scores(2500, 12))
    wanted = rows_of(database, 300, kind=kind, workers=1)
    assert len(wanted) > 30
    monkeypatch.setattr(summed, "_LEAST_WINDOW", 3000)
    monkeypatch.setattr(summed, "_FIRST_ENTRIES", 16)
    monkeypatch.setattr(summed, "_KEPT_ENTRIES", 60)
    assert rows_of(database, 300, kind=kind, workers=3) == wanted
    leading = sorted(wanted, key=lambda row: -row[KINDS[kind].rank])[:7]
    assert rows_of(database, 300, kind=kind, top_k=7) == leading

    def interrupted(journal, entries, append=Journal.append):
        append(journal, entries)
        if entries:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Journal, "append", interrupted)
        dpfci.mine(database, 300, kind=kind, checkpoint=tmp_path)
    assert rows_of(database, 300, kind=kind, checkpoint=tmp_path) == wanted


@pytest.mark.parametrize("offset", [-1e-11, 1e-11])
def test_a_near_tie_is_judged_by_the_recurrence(offset, monkeypatch):
    sum_in_passes(monkeypatch)
    matrix = scores(1200, 2)
    support = round((matrix[:, 0] * matrix[:, 1]).sum())
    tail = oracle.tail((matrix[:, 0] * matrix[:, 1]).tolist(), support)
    found = rows_of(matrix, support, tail + offset, kind="frequent", min_length=2, exclusive=False)
    assert len(found) == (offset < 0)


def test_one_softmax_has_only_its_single_labels():
    matrix = np.random.default_rng(0).dirichlet(np.full(1500, 0.05), 400).astype(np.float32)
    database = dpfci.Database.from_frame(matrix)
    assert database.rival_groups.tolist() == [0] * 1500
    chances = matrix.astype(float) / np.maximum(matrix.sum(axis=1, dtype=float, keepdims=True), 1)
    wanted = np.flatnonzero(1 - np.prod(1 - chances, axis=0) > 0.3).tolist()
    for kind in KINDS:
        assert sorted(row["itemset"] for row in rows_of(database, 1, 0.3, kind=kind)) == [
            [own] for own in wanted
        ]
