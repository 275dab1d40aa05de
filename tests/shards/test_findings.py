"""Rules, contrasts, features and verified columns on data in parts have the bits that they have in memory."""

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import dpfci
from dpfci import cli
from dpfci.api import sources
from dpfci.database import base
from dpfci.readers.sources import source
from tests.engines.test_summed import scores
from tests.findings import confounders


@pytest.fixture
def table(tiny, tmp_path, monkeypatch):
    """A file of many parts, whose blocks are cut elsewhere."""
    monkeypatch.setattr(base, "BLOCK_ENTRIES", 1100)
    monkeypatch.setattr(source, "PART_BYTES", 4000)
    frame = pd.DataFrame(scores(900, 6)).add_prefix("label ")
    frame["id"] = [f"r{row}" for row in range(900)]
    frame["sick"] = np.random.default_rng(1).random(900) < frame["label 0"]
    frame["site"] = np.resize(["north", "south", "east"], 900)
    (tmp_path / "table").mkdir()
    for at in range(9):
        frame[100 * at : 100 * at + 100].to_parquet(tmp_path / "table" / f"{at}.parquet", index=False)
    return tmp_path / "table"


def both(call, monkeypatch):
    """Return the outcome in memory, and in parts with no reading of the whole."""
    whole = call(sharded=False)
    with monkeypatch.context() as patch:
        patch.setattr(sources, "load", None)
        return whole, call(sharded=True)


def test_rules(table, monkeypatch):
    options = {"min_confidence": 0.55, "min_rule_probability": 0, "ignore": ["sick", "site"]}
    whole, parted = both(lambda **way: list(dpfci.mine_rules(table, 150, **options, **way)), monkeypatch)
    assert parted == whole and len(whole) > 10


@pytest.mark.parametrize("options", [{"ignore": "site"}, {"strata": "site"}])
def test_contrasts(table, options, monkeypatch):
    whole, parted = both(
        lambda **way: dpfci.contrast(table, "sick", min_support=150, **options, **way), monkeypatch
    )
    assert list(parted) == list(whole) and ["label 0"] in [row["itemset"] for row in whole]
    again, in_parts = both(lambda **way: list(whole.evaluate(table, **way)), monkeypatch)
    assert again == in_parts


@pytest.mark.parametrize("design", [confounders.everything, confounders.outcome_within_subject])
def test_contrasts_of_subjects_on_disk_and_on_a_cluster(design, tiny, client, tmp_path, monkeypatch):
    monkeypatch.setattr(base, "BLOCK_ENTRIES", 500)
    monkeypatch.setattr(source, "PART_BYTES", 4000)
    frame, options = design(np.random.default_rng(0), 0.5)
    frame[confounders.ITEMS] *= np.random.default_rng(1).uniform(0.7, 1, (len(frame), 6))
    frame.to_csv(tmp_path / "table.csv", index=False)

    def rows(**way):
        search = {"min_support": 10, "kind": "frequent", "max_length": 2, "permutations": 99, "alpha": 1}
        return list(dpfci.contrast(tmp_path / "table.csv", **search, **options, **way))

    whole, parted = both(rows, monkeypatch)
    assert whole == parted == rows(sharded=True, client=client) and len(whole) > 10
    assert rows(distinct=True) == rows(distinct=True, sharded=True, client=client) != whole


def test_features(table, tmp_path, monkeypatch):
    result = dpfci.mine(table, 150, ignore=["sick", "site"], output=tmp_path / "result.parquet")
    whole, parted = both(lambda **way: result.transform(table, **way), monkeypatch)
    assert whole.nnz > 5000 and (whole != parted).nnz == 0

    def written(sharded):
        paths = [tmp_path / "result.parquet", table, "-o", tmp_path / "features.csv"]
        line = ["transform", *map(str, paths), "--sharded" if sharded else "--no-sharded"]
        assert CliRunner().invoke(cli.main, line, catch_exceptions=False).exit_code == 0
        return paths[-1].read_text()

    whole, parted = both(written, monkeypatch)
    assert whole == parted and "r899" in whole


def test_verified_columns(table, monkeypatch):
    checked = pd.read_parquet(table).sample(200, random_state=0).set_index("id").filter(like="label")
    truth = (np.random.default_rng(2).random(checked.shape) < checked).astype(int).reset_index()
    options = {"truth": truth, "ignore": ["sick", "site"]}
    whole, parted = both(lambda **way: list(dpfci.mine(table, 150, **options, **way)), monkeypatch)
    assert parted == whole and "verified_support" in whole[0]
