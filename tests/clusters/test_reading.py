"""Workers in other processes read as this one does, although Dask rebuilds what travels between them."""

import pytest
from distributed import Client, LocalCluster

from dpfci.clusters.part_store import ClusterPartStore
from tests.clusters.farm import LOOPBACK
from tests.readers import both_ways, test_late_evidence
from tests.readers import test_partitions as partitions
from tests.readers.both_ways import small_parts  # noqa: F401


@pytest.fixture(scope="module")
def two_workers():
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **LOOPBACK) as cluster,
        Client(cluster, set_as_default=False) as connected,
    ):
        yield connected


@pytest.fixture(autouse=True)
def on_the_cluster(two_workers, monkeypatch, small_parts):  # noqa: F811
    monkeypatch.setattr(both_ways, "LocalPartStore", lambda *_: ClusterPartStore(two_workers))
    monkeypatch.setattr(both_ways.sources, "PART_BYTES", 400)
    monkeypatch.setattr(both_ways.regrouping, "IDS_IN_A_BUCKET", 100)


def test_windows_context_and_total(tmp_path):
    partitions.test_windows_context_and_total(tmp_path, "scattered")


def test_files_as_transactions(tmp_path):
    partitions.test_files_as_transactions_and_other_encodings(tmp_path)


def test_bins_and_rivals(tmp_path, monkeypatch):
    partitions.test_mixed_tables(tmp_path, monkeypatch, {"bins": 4})


def test_stops(tmp_path):
    partitions.test_suggested_rivals_stop_the_reading(tmp_path)


@pytest.mark.parametrize("layout", ["long", "lists", "slots", "attributes", "matrix", "amounts"])
def test_each_layout(tmp_path, layout):
    partitions.test_each_layout_from_each_source(tmp_path, layout, "dask" if len(layout) % 2 else "a.csv")


@pytest.mark.parametrize("seed", range(3))
def test_drifting_tables(tmp_path, monkeypatch, seed):
    test_late_evidence.test_sorted_drifting_and_late_changing_tables(tmp_path, monkeypatch, seed)
