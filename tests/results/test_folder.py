import json
import os
import pickle
import shutil
from pathlib import Path

import dask.dataframe as dd
import duckdb
import pandas as pd
import polars as pl
import pytest

from dpfci import read_result
from dpfci.api.result import Result
from dpfci.errors import InputError, RunError
from dpfci.results import batches, stored
from dpfci.results.folder import Part
from dpfci.results.manifest import MANIFEST, MARK, read_manifest
from dpfci.storage.places import Place
from tests.results.samples import Sample


def seen_by_dask(folder):
    return dd.read_parquet(str(folder))["count"].compute(scheduler="sync").tolist()


def assert_holds(folder, sample):
    assert list(read_result(folder)) == sample.rows
    assert seen_by_dask(folder) == [row["count"] for row in sample.rows]
    assert set(os.listdir(folder)) == {MARK, MANIFEST, *read_manifest(Place.of(folder)).parts}


def test_only_accepted_parts_survive(tmp_path):
    sample = Sample()
    with sample.sink(tmp_path) as sink:
        write = pickle.loads(pickle.dumps(sink.part_writer))
        late, _retried, early = (write(sample.found(*cut)) for cut in ((20, 40), (0, 20), (0, 20)))
        (tmp_path / f"_pending-{'0' * 24}.dpfci").write_bytes(b"PAR1 and the worker died")
        for piece in (early, write(sample.found(0, 0, borderline_out=2)), late, sample.found(40)):
            sink.add(piece)
        assert Result(sink.finish()).summary().endswith("24 sampled; borderline: 12 kept, 2 left out")
    assert_holds(tmp_path, sample)
    with pytest.raises(RunError):  # A worker that was given up for dead.
        write(sample.found(0, 20))
    assert len(seen_by_dask(tmp_path)) == len(read_result(tmp_path)) == 50


def test_an_empty_result_is_a_readable_folder(tmp_path):
    sample = Sample(size=0)
    sample.result(tmp_path)
    assert_holds(tmp_path, sample)


def test_resume_with_other_cuts_over_an_older_result(tmp_path):
    older, sample = Sample(seed=1), Sample()
    older.result(tmp_path)
    with sample.sink(tmp_path, resumable=True) as sink:
        saved, lost, _unsaved = (sink.part_writer(sample.found(*cut)) for cut in ((0, 9), (9, 20), (20, 30)))
        sink.add(saved)
    assert list(read_result(tmp_path)) == older.rows
    assert len(seen_by_dask(tmp_path)) == 50
    next(tmp_path.glob(f"*{lost.name}*")).unlink()
    parts = [Part(*json.loads(json.dumps(saved)))]
    for _ in range(2):  # The second time, as when the checkpoint outlives the commit.
        with sample.sink(tmp_path, resumable=True) as sink:
            assert all(map(sink.holds, parts))
            assert not sink.holds(lost)
            parts[1:] = parts[1:] or [sink.part_writer(sample.found(9))]
            for part in parts:
                sink.add(part)
            Result(sink.finish())
        assert_holds(tmp_path, sample)


@pytest.mark.parametrize("failing_move", [1, 2, 3])
def test_a_failed_commit_leaves_the_older_result(tmp_path, monkeypatch, failing_move):
    older, sample, moves, move = Sample(seed=1), Sample(), [], os.replace

    def flaky(*arguments):
        moves.append(arguments)
        if len(moves) == failing_move:
            raise OSError("the disk went away")
        move(*arguments)

    older.result(tmp_path)
    monkeypatch.setattr(os, "replace", flaky)
    with pytest.raises(RunError, match="went away"), sample.sink(tmp_path) as sink:
        sink.add(sink.part_writer(sample.found(0, 9)))
        sink.add(sink.part_writer(sample.found(9)))
        Result(sink.finish())
    assert_holds(tmp_path, older)


def test_unfinished_and_damaged_folders_are_refused(tmp_path):
    sample = Sample()
    with sample.sink(tmp_path) as sink:
        sink.add(sink.part_writer(sample.found()))
        with pytest.raises(InputError, match="not finished"):
            read_result(tmp_path)
        Result(sink.finish())
    part = next(tmp_path.glob("part*.parquet"))
    with pytest.raises(InputError, match="only one part"):
        read_result(part)
    part.unlink()
    with pytest.raises(InputError, match="missing"):
        read_result(tmp_path)


@pytest.mark.parametrize("name", ["notes.txt", "part-00000.parquet", "part.0.parquet", MARK])
def test_a_folder_with_other_files_is_left_alone(tmp_path, name):
    (tmp_path / name).write_text("mine")
    with pytest.raises(InputError, match=name):
        Sample().sink(tmp_path)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [(name, "mine")]


def test_files_that_appear_meanwhile_are_not_deleted(tmp_path):
    with Sample().sink(tmp_path) as sink:
        (tmp_path / "notes.txt").write_text("mine")
        Result(sink.finish())
    assert (tmp_path / "notes.txt").read_text() == "mine"


def test_a_folder_that_workers_do_not_share_is_an_error(tmp_path):
    sample, folder = Sample(), tmp_path / "parts"
    with sample.sink(folder) as sink:
        sink.add(sink.part_writer(sample.found()))
        shutil.rmtree(folder)
        with pytest.raises(RunError, match="share"):
            sink.part_writer(sample.found())
        folder.mkdir()
        with pytest.raises(RunError, match="share"):
            Result(sink.finish())


READERS = {
    "polars": lambda folder: pl.read_parquet(folder)["count"].to_list(),
    "polars, by glob": lambda folder: pl.scan_parquet(folder / "*.parquet").collect()["count"].to_list(),
    "duckdb": lambda folder: [
        count for (count,) in duckdb.sql(f"select count from read_parquet('{folder}')").fetchall()
    ],
    "duckdb, by glob": lambda folder: [
        count for (count,) in duckdb.sql(f"select count from '{folder}/*.parquet'").fetchall()
    ],
    "pandas": lambda folder: pd.read_parquet(folder)["count"].tolist(),
    "dask": seen_by_dask,
}


@pytest.mark.parametrize("reader", READERS)
@pytest.mark.parametrize("size", [0, 50])
def test_other_programs_open_a_folder_as_it_is(tmp_path, monkeypatch, reader, size):
    monkeypatch.setattr(batches, "BATCH_SIZE", 40)
    sample = Sample(size=size)
    sample.result(tmp_path)
    assert READERS[reader](tmp_path) == [row["count"] for row in sample.rows]


def test_a_folder_of_format_1_is_upgraded_by_writing_it_over_itself(tmp_path, monkeypatch):
    monkeypatch.setattr(stored, "_KEPT_BYTES", 0)
    folder = Path(shutil.copytree(Path(__file__).parent / "format1" / "parts", tmp_path / "parts"))
    old = read_result(folder)
    rows = list(old)
    old.write(folder)
    new = read_result(folder)
    assert (list(new), new.provenance, new.summary()) == (rows, old.provenance, old.summary())
    assert READERS["polars"](folder) == [4, 2]
