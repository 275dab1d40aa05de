"""Results in S3, against moto's server on loopback."""

import logging
import os
import socket
import subprocess
import sys

import dask.dataframe as dd
import fsspec
import pytest

import dpfci
from dpfci.api.result import Result
from dpfci.errors import InputError, RunError
from dpfci.results.manifest import MANIFEST, MARK
from dpfci.scheduling import threads
from dpfci.scheduling.frontier import BudgetRange
from tests.clusters.farm import ROOT
from tests.clusters.test_same_bits import mine
from tests.results.samples import Sample

s3fs = pytest.importorskip("s3fs")
moto = pytest.importorskip("moto.server")


@pytest.fixture(scope="module")
def endpoint():
    server = moto.ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    yield "http://{}:{}".format(*server.get_host_and_port())
    server.stop()


@pytest.fixture
def s3(endpoint, monkeypatch, tmp_path):
    """With an empty bucket `lake`. Nothing looks anywhere else for credentials."""
    settings = dict.fromkeys(("ACCESS_KEY_ID", "SECRET_ACCESS_KEY"), "testing")
    settings |= dict.fromkeys(("CONFIG_FILE", "SHARED_CREDENTIALS_FILE"), str(tmp_path / "none"))
    settings |= {"ENDPOINT_URL": endpoint, "EC2_METADATA_DISABLED": "true", "DEFAULT_REGION": "us-east-1"}
    for name in [name for name in os.environ if name.startswith(("AWS_", "FSSPEC_S3"))]:
        monkeypatch.delenv(name)
    for name, value in (settings | {"MAX_ATTEMPTS": "1"}).items():
        monkeypatch.setenv(f"AWS_{name}", value)
    s3fs.S3FileSystem.clear_instance_cache()
    system = fsspec.filesystem("s3", use_listings_cache=False)
    system.mkdir("lake")
    yield system
    for path in system.find("lake"):
        system.rm_file(path)
    system.rmdir("lake")
    s3fs.S3FileSystem.clear_instance_cache()


def seen_by_dask(url):
    fsspec.filesystem("s3").invalidate_cache()
    return dd.read_parquet(url)["count"].compute(scheduler="sync").tolist()


def names(s3, folder):
    return {path.rpartition("/")[2] for path in s3.find(folder)}


def test_a_part_costs_one_request_and_other_readers_get_the_rows_in_order(s3, monkeypatch, caplog):
    monkeypatch.setattr(threads, "PART_BUDGETS", BudgetRange(120_000, 120_000))
    whole = mine("closed").to_arrow()
    with caplog.at_level(logging.INFO, "werkzeug"):
        mine("closed", workers=3, output="s3://lake/out/")
    requests = [record.getMessage() for record in caplog.records if record.name == "werkzeug"]
    parts = names(s3, "lake/out") - {MARK, MANIFEST}
    assert len(parts) == sum("/part-" in request for request in requests) > 10
    assert len(requests) < len(parts) + 50
    assert dpfci.read_result("s3://lake/out").to_arrow().equals(whole)
    assert seen_by_dask("s3://lake/out") == whole["count"].to_pylist()


def test_workers_read_their_input_from_the_store_and_write_their_parts_to_it(s3, tmp_path):
    dpfci.generate("T10I4D2KP100", seed=1, output=tmp_path / "rows.txt")
    s3.put_file(str(tmp_path / "rows.txt"), "lake/rows.txt")
    how = {"cluster": ROOT / "cluster" / "local.yaml", "sharded": True, "checkpoint": tmp_path / "saved"}
    result = dpfci.mine("s3://lake/rows.txt", 20, output="s3://lake/out/", **how)
    whole = dpfci.mine(tmp_path / "rows.txt", 20).to_arrow()
    assert result.to_arrow().equals(whole)
    assert seen_by_dask("s3://lake/out") == whole["count"].to_pylist()


def test_the_mark_is_there_only_while_the_folder_holds_one_result_and_no_strays(s3):
    older, sample, url = Sample(seed=1), Sample(), "s3://lake/out/"
    older.result(url)
    with sample.sink(url):
        assert MARK not in names(s3, "lake/out")
    assert MARK in names(s3, "lake/out")
    with sample.sink(url, resumable=True) as sink:
        saved = sink.part_writer(sample.found(0, 9), start=(0,))
        sink.part_writer(sample.found(9, 30), start=(9, 2))
    assert MARK not in names(s3, "lake/out")
    assert list(dpfci.read_result(url)) == older.rows
    with sample.sink(url, resumable=True) as sink:
        assert sink.holds(saved)
        for part in (saved, sink.part_writer(sample.found(9), start=(10,))):
            sink.add(part)
        Result(sink.finish())
    assert len(names(s3, "lake/out")) == 4
    assert seen_by_dask(url) == [row["count"] for row in sample.rows]


def test_parts_whose_names_are_out_of_order_are_renamed(s3):
    sample, url = Sample(), "s3://lake/out/"
    with sample.sink(url) as sink:
        sink.add(sink.part_writer(sample.found(0, 9), start=(7,)))
        sink.add(sample.found(9))
        Result(sink.finish())
    assert list(dpfci.read_result(url)) == sample.rows
    assert seen_by_dask(url) == [row["count"] for row in sample.rows]


@pytest.mark.parametrize("name", ["out/", "out.csv"])
def test_a_failed_run_leaves_nothing(s3, name):
    sample = Sample()
    with pytest.raises(KeyError), sample.sink(f"s3://lake/{name}") as sink:
        sink.add(sink.part_writer(sample.found()) if sink.part_writer else sample.found())
        raise KeyError
    assert s3.find("lake") == []


@pytest.mark.parametrize("head", ["", "simplecache::", "filecache::"])
@pytest.mark.parametrize("name", ["r[1]/", "r[1]*.parquet", "why?/r.csv.gz"])
def test_glob_characters_are_plain_and_a_cache_gives_no_older_result(s3, head, name):
    s3.pipe_file("lake/r1.parquet", b"another's")
    for sample in (Sample(seed=1), Sample()):
        sample.result(f"{head}s3://lake/{name}")
        assert list(dpfci.read_result(f"{head}s3://lake/{name}")) == sample.rows
    assert [path for path in s3.find("lake") if not path.startswith(f"lake/{name}")] == ["lake/r1.parquet"]
    assert s3.cat_file("lake/r1.parquet") == b"another's"


def test_a_cache_does_not_hide_that_the_output_is_the_input(tmp_path):
    (rows := tmp_path / "rows.txt").write_text("a b")
    with pytest.raises(InputError, match="would replace the input"):
        dpfci.mine(rows, 1, output=f"simplecache::file://{rows}")


@pytest.mark.parametrize("name", ["", "/out/", "/out.parquet", "/a/out.csv"])
def test_a_missing_bucket_is_refused_before_the_data_is_read(s3, name):
    with pytest.raises(InputError, match="there is no bucket lkae"):
        dpfci.mine(object(), 1, output=f"s3://lkae{name}")
    assert s3.ls("") == ["lake"]


@pytest.mark.parametrize("name", ["out/", "out.csv"])
def test_a_store_that_does_not_answer_is_one_error(s3, name, monkeypatch):
    with socket.socket() as closed, monkeypatch.context() as patch:
        closed.bind(("127.0.0.1", 0))
        patch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{closed.getsockname()[1]}")
        patch.setattr(s3fs.S3FileSystem, "retries", 1)
        s3fs.S3FileSystem.clear_instance_cache()
        with pytest.raises(InputError, match=f"cannot write s3://lake/{name}: Could not connect"):
            Sample().result(f"s3://lake/{name}")
        with pytest.raises(InputError, match="Could not connect"):
            dpfci.read_result(f"s3://lake/{name}")
        with pytest.raises(InputError, match="Could not connect"):
            dpfci.mine(f"s3://lake/{name}", 1)


def test_a_store_that_fails_in_mid_run_is_one_error(s3, monkeypatch):
    from botocore.exceptions import TokenRetrievalError

    def expire(*arguments):
        raise TokenRetrievalError(provider="sso", error_msg="it has expired")

    sample = Sample()
    with pytest.raises(RunError, match=r"s3://lake/out/.*expired"), sample.sink("s3://lake/out/") as sink:
        monkeypatch.setattr(sink.part_writer.pending.place.system, "pipe_file", expire)
        sink.part_writer(sample.found())


def test_missing_credentials_get_one_line(s3, monkeypatch, tmp_path):
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    (tmp_path / "rows.txt").write_text("a b")
    command = [
        sys.executable,
        "-m",
        "dpfci",
        "mine",
        "rows.txt",
        "--min-support",
        "1",
        "-o",
        "s3://lake/out/",
    ]
    ended = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert ended.returncode == 2
    assert ended.stderr == "dpfci: error: cannot write s3://lake/out/: Unable to locate credentials\n"
