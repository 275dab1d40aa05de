"""Large tables of scores are read in slices, and summed where their parts lie."""

import os
import random
import shutil
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import dpfci
from dpfci.api import sources
from dpfci.database import limits
from dpfci.database.plain import PlainDatabase
from dpfci.engines.kinds import KINDS
from dpfci.readers.sources import source
from dpfci.shards.database import ShardedDatabase
from dpfci.storage import part_store
from tests.engines.layouts import sum_in_passes
from tests.engines.model_cases import draw_model, model_database
from tests.engines.test_summed import rows_of, scores
from tests.readers import both_ways
from tests.shards.test_same_bits import assert_same, narrowing

FORMS = {
    "array": lambda matrix: matrix,
    "columns first": np.asfortranarray,
    "frame": lambda matrix: pd.DataFrame(matrix).add_prefix("label "),
    "frame with an index": lambda matrix: pd.DataFrame(
        matrix, np.r_[:300, 400 : len(matrix) + 100]
    ).add_prefix("l"),
    "Arrow": lambda matrix: pa.table({f"label {at}": column for at, column in enumerate(matrix.T)}),
}


@pytest.fixture(autouse=True)
def slices(monkeypatch, tiny):
    monkeypatch.setattr(source, "SLICE_CELLS", 900)
    monkeypatch.setattr(sources, "SMALL", 100)
    monkeypatch.setattr(sources, "MANY_SCORES", 1000)
    sum_in_passes(monkeypatch)


@pytest.mark.parametrize("kind", KINDS)
def test_versions_and_rivals_give_the_same_bits_in_parts(kind):
    itemsets = 0
    for seed in range(12):
        rng = random.Random(seed)
        database = model_database(*draw_model(rng, rng.choice([10, 200]), items=6))
        least = max(int(database.census.mass * rng.choice([0.05, 0.2])), 1)
        itemsets += assert_same(database, least, 0.3, kind=kind, **narrowing(rng, database))
    assert itemsets > 10


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_slices_read_as_the_whole_does(form, dtype):
    matrix = scores(700, 6).astype(dtype)
    both_ways.check(FORMS[form](matrix), 4)
    matrix[5:9, 1], matrix[650, 3] = np.nan, 0  # Only the last slice shows that the gaps are unknown.
    assert both_ways.check(FORMS[form](matrix), 4).origin.unknown_columns
    matrix[600, 2] = 1.5
    assert "row 600" in both_ways.stop(FORMS[form](matrix), layout="matrix")


def test_advice_is_tried_on_the_first_rows_of_a_matrix():
    matrix = np.random.default_rng(0).dirichlet(np.ones(6), 700)
    assert both_ways.check(matrix, 4).rival_groups.tolist() == [0] * 6
    assert both_ways.either(matrix[:, :5] * 0.999)


@pytest.mark.parametrize("form", [*FORMS, "Parquet"])
def test_scores_are_held_in_parts_unasked_and_touch_no_disk(form, tmp_path, monkeypatch):
    matrix, data = scores(700, 6).astype(np.float32), tmp_path / "scores.parquet"
    FORMS["frame"](matrix).to_parquet(data)
    data = FORMS[form](matrix) if form in FORMS else data
    monkeypatch.setenv("TMPDIR", str(tmp_path / "scores.parquet" / "no folder"))
    parted, whole = dpfci.mine(data, 100), dpfci.mine(data, 100, sharded=False)
    assert isinstance(parted._database, ShardedDatabase) and len(whole) > 10
    assert list(parted) == list(whole)
    assert parted.provenance.data_hash == whole.provenance.data_hash
    assert len(parted.rules(0.5)) == len(whole.rules(0.5)) > 0
    assert (parted.transform(data) != whole.transform(dpfci.Database.sharing(whole._database))).nnz == 0


def test_floats_that_turn_out_to_be_sparse_are_searched_whole():
    matrix = scores(700, 8) * (np.random.default_rng(1).random((700, 8)) < 0.15)
    result = dpfci.mine(matrix, 3, exclusive=False)
    assert isinstance(result._database, PlainDatabase)
    assert result.to_arrow().to_pylist() == rows_of(matrix, 3, exclusive=False, sharded=False)


def test_too_many_rows_and_too_little_disk_are_refused_before_reading(tmp_path, monkeypatch):
    (folder := tmp_path / "scores").mkdir()
    for name in "abc":
        FORMS["frame"](scores(700, 6)).to_parquet(folder / f"{name}.parquet")
    monkeypatch.setattr(sources, "read_in_parts", None)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=5000))
    with pytest.raises(dpfci.RunError, match=r"takes at least .* are free.* TMPDIR"):
        dpfci.mine(folder, 100, sharded=True)
    for module in (source, limits):
        monkeypatch.setattr(module, "MOST", 2000)
    with pytest.raises(dpfci.InputError, match="2,100 rows of scores are above the limit"):
        dpfci.mine(folder, 100)


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="this system has no full device")
def test_a_disk_that_fills_ends_the_run_and_leaves_no_output(tmp_path, monkeypatch):
    monkeypatch.setattr(part_store, "_SMALL", 0)
    monkeypatch.setattr(part_store.tempfile, "TemporaryFile", lambda dir: open("/dev/full", "r+b", 0))  # noqa: SIM115
    with pytest.raises(dpfci.RunError, match=r"No space left.* TMPDIR"):
        dpfci.mine(scores(700, 6), 100, sharded=True, output=tmp_path / "out.parquet")
    assert not list(tmp_path.iterdir())
