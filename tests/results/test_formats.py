import csv
import errno
import gzip
import io
import json
import os
import re
from pathlib import Path

import pandas as pd
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dpfci
from dpfci import read_result
from dpfci.api.result import Result
from dpfci.engines.options import Options
from dpfci.errors import InputError, RunError
from dpfci.results import batches, provenance, stored, stored_lines
from dpfci.results.columns import ITEMSETS
from dpfci.results.sinks import check_output
from dpfci.version import __version__
from tests.results.samples import AWKWARD, NAMES, Sample

FILES = [name for name in NAMES if "." in name]
KINDS = [Options(kind="support-closed"), Options(kind="frequent", min_expected_support=1.5)]


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("labels", [AWKWARD, ["1", "2"], [-5, -3, 0, 2**63 - 1], list(map(str, range(999)))])
def test_every_format_reads_back(tmp_path, monkeypatch, name, labels):
    monkeypatch.setattr(batches, "BATCH_SIZE", 40)
    monkeypatch.setattr(stored_lines, "_BLOCK_BYTES", 1000)
    sample = Sample(labels)
    streamed = sample.result(tmp_path / name)
    back = read_result(tmp_path / name)
    assert list(back) == list(streamed) == sample.rows
    assert back.to_arrow().equals(sample.result().to_arrow())
    assert len(back) == len(streamed) == 50
    assert "24 sampled; borderline: 12 kept" in back.summary()
    back.write(tmp_path / name)
    assert list(read_result(tmp_path / name)) == list(back) == sample.rows
    assert os.listdir(tmp_path) == [name]


@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(st.lists(st.text() | st.text("'\"\\, ;\n1a-"), min_size=1, max_size=6, unique=True))
def test_any_labels_read_back(tmp_path_factory, labels):
    sample, folder = Sample(labels, 8), tmp_path_factory.mktemp("any")
    for name in ("r.csv", "r.txt", "r.jsonl"):
        assert list(sample.result(folder / name)) == list(read_result(folder / name)) == sample.rows


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("options", [Options(), *KINDS])
@pytest.mark.parametrize("size", [0, 3])
def test_columns_read_back(tmp_path, name, options, size):
    sample = Sample(size=size, options=options)
    sample.result().write(tmp_path / name)
    back = read_result(tmp_path / name)
    assert list(back) == sample.rows
    columns = sample.columns if size or "jsonl" not in name else list(ITEMSETS.meanings)[1:-4]
    assert list(back.to_pandas().columns) == ["itemset", *columns]


@pytest.mark.parametrize("name", FILES)
def test_bytes_do_not_depend_on_the_cuts(tmp_path, monkeypatch, name):
    monkeypatch.setattr(batches, "BATCH_SIZE", 100)
    sample, path = Sample([*AWKWARD, *map(str, range(10, 400))], 200), tmp_path / name
    sample.result().write(path)
    whole = path.read_bytes()
    for cuts in ([], [0, 1, 1, 77, 200], range(200)):
        sample.result(path, cuts)
        assert path.read_bytes() == whole


def test_other_programs_read_the_files(tmp_path):
    sample = Sample(AWKWARD)
    for name in FILES:
        sample.result(tmp_path / name)
    assert pq.read_table(tmp_path / "r.parquet").equals(sample.result().to_arrow())
    with gzip.open(tmp_path / "r.jsonl.gz") as lines:
        assert list(map(json.loads, lines)) == sample.rows
    for name, separator in (("r.csv", ","), ("r.txt.gz", "\t")):
        frame = pd.read_csv(tmp_path / name, sep=separator)
        pd.testing.assert_frame_equal(frame.iloc[:, 1:], sample.result().to_pandas().iloc[:, 1:])
        assert frame["itemset"].notna().all()


@pytest.mark.parametrize(("name", "separator"), [("r.csv", ","), ("r.csv", ";"), ("r.txt", "\t")])
@pytest.mark.parametrize("labels", [AWKWARD, [-5, -3]])
def test_labels_stay_text_in_a_spreadsheet(tmp_path, name, separator, labels):
    Sample(labels, 200).result(tmp_path / name)
    with open(tmp_path / name, newline="", encoding="utf-8") as file:
        rows = list(csv.reader(file, delimiter=separator))
    assert len(rows) == 201
    assert not any(cell.startswith(("=", "+", "-", "@")) for row in rows for cell in row)
    assert not {row[0] for row in rows} & {"007", "1.0", "1e5", "NA", "TRUE", "SEPT2"}


def test_whole_floats_look_like_floats(tmp_path):
    sample = Sample(size=4, options=KINDS[1])
    sample.columns["expected_support"][:] = values = [0.0, 1.0, 1e10 - 1, 1e10]
    sample.result(tmp_path / "r.jsonl")
    read = [json.loads(line)["expected_support"] for line in (tmp_path / "r.jsonl").read_text().splitlines()]
    assert (read, set(map(type, read))) == (values, {float})


def test_a_stream_gets_the_text_format(tmp_path):
    sample, stream = Sample(["1", "20", "a"], 4, KINDS[1]), io.BytesIO()
    result = sample.result(stream)
    assert stream.getvalue().decode().splitlines() == [
        "itemset\tcount\texpected_support",
        *(f"{' '.join(r['itemset'])}\t{r['count']}\t{r['expected_support']}" for r in sample.rows),
    ]
    assert repr(result).startswith("4 itemsets")
    with pytest.raises(RunError, match="stream"):
        result.to_arrow()


@pytest.mark.parametrize("name", ["r.parquet", "parts"])
def test_parquet_carries_the_provenance(tmp_path, name):
    sample = Sample()
    with sample.sink(tmp_path / name) as sink:
        sink.add(sample.found(borderline_out=3))
        result = Result(sink.finish())
    back = read_result(tmp_path / name)
    assert (back.provenance, back.summary()) == (result.provenance, result.summary())
    record = json.loads(pq.read_table(tmp_path / name).schema.metadata[b"dpfci"])
    assert (record["options"]["seed"], record["version"]) == (7, __version__)
    assert record["data_hash"] == sample.database.fingerprint
    assert record["definition"].startswith("closed")


@pytest.mark.parametrize("name", ["r.parquet", "parts"])
def test_a_newer_format_is_refused(tmp_path, monkeypatch, name):
    with monkeypatch.context() as later:
        later.setattr(provenance, "FORMAT", provenance.FORMAT + 1)
        Sample().result(tmp_path / name)
    with pytest.raises(InputError, match="upgrade dpfci"):
        read_result(tmp_path / name)


@pytest.mark.parametrize("name", ["result.parquet", "result.csv", "result.jsonl", "result.txt", "parts"])
def test_files_of_format_1_still_open(name):
    assert [tuple(row.values()) for row in read_result(Path(__file__).parent / "format1" / name)] == [
        (["007", "=1+1"], 4, 3.1, 0.9726, 0.8754, 0.0, "exact"),
        (["a, b", "café", "it's\n"], 2, 1.8, 0.81, 0.1 + 0.7, 1e-4, "borderline"),
    ]


def test_only_a_path_is_read():
    with pytest.raises(InputError, match="give a path"):
        read_result(None)


@pytest.mark.parametrize("name", ["r.parquet", "r.csv", "r.txt", "parts/"])
@pytest.mark.parametrize("options", [Options(), *KINDS])
def test_a_result_is_not_taken_for_transactions(tmp_path, name, options):
    Sample(["a", "b", "c"], 3, options).result(f"{tmp_path}/{name}")
    with pytest.raises(InputError, match="is a result of dpfci"):
        dpfci.read(tmp_path / name)


HEADER = "itemset,count,expected_support"


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("r.csv", f"{HEADER},dpfci_format\na,1,1,2\n", "upgrade dpfci"),
        ("r.jsonl", '{"itemset":["a"],"count":1,"expected_support":1,"dpfci_format":2}', "upgrade dpfci"),
        ("r.csv", f"{HEADER}\na,1,NaN\n", "NaN"),
        ("r.csv", f"{HEADER}\na,1,1\n[1 2],1,1\n", "brackets"),
        ("r.csv", f"{HEADER},count\n", "twice"),
        ("r.csv", f"{HEADER}\na,,1\n", "column count"),
        ("r.csv", f"{HEADER}\n,1,1\n", "empty"),
        ("r.csv", f"{HEADER}\n'a b,1,1\n", "quotes"),
        ("r.csv", f"{HEADER}\nfrozenset({{'a'}}),1,1\n", "quotes"),
        ("r.csv", f"{HEADER},method\na,1,1,guessed\n", "guessed"),
        ("r.csv", "", "not a dpfci result"),
        ("r.txt", "a b : 0.9\n", "not a dpfci result"),
        ("r.jsonl", "[1]", "not a dpfci result"),
        ("r.jsonl", '{"itemset":["a"],"count":1,"expected_support":1}\n{"count":1}', "missing"),
        (
            "r.jsonl",
            '{"itemset":["a"],"count":1,"expected_support":1}\n'
            '{"itemset":["b"],"count":1,"expected_support":1,"error":0}',
            "column error is missing",
        ),
        ("r.parquet", "PAR1", "cannot read"),
        ("r.csv.gz", HEADER, "cannot read"),
    ],
)
def test_other_files_are_refused(tmp_path, name, content, message):
    (tmp_path / name).write_text(content)
    with pytest.raises(InputError, match=message) as raised:
        read_result(tmp_path / name)
    assert name in str(raised.value)


@pytest.mark.parametrize("name", ["r.csv", "r.txt", "r.jsonl"])
@pytest.mark.parametrize("ending", [b"\r\n", b"\r"])
def test_other_line_endings_read_the_same(tmp_path, name, ending):
    sample, path = Sample(AWKWARD), tmp_path / name
    sample.result(path)
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", ending) + ending)
    assert list(read_result(path)) == sample.rows


@pytest.mark.parametrize(
    "content",
    [
        "Itemset;Count;Expected_support\n[1 2];3;0,5\n;;\n",
        '"itemset", count, expected_support,remarks,\n \n"[1 2]", 3, 0.5,good,\n',
        ",expected_support,itemset,count\n0,0.5,[1 2],3",
    ],
)
def test_files_saved_by_a_spreadsheet_read_the_same(tmp_path, content):
    (tmp_path / "r.csv").write_text(content)
    assert list(read_result(tmp_path / "r.csv")) == [{"itemset": [1, 2], "count": 3, "expected_support": 0.5}]


@pytest.mark.parametrize("name", NAMES)
def test_a_failed_run_leaves_the_older_result(tmp_path, monkeypatch, name):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(batches, "BATCH_SIZE", 40)
    older, newer = Sample(), Sample(seed=1)
    older.result(tmp_path / name)
    files = sorted(tmp_path.rglob("*"))
    with pytest.raises(KeyboardInterrupt), newer.sink(tmp_path / name) as sink:
        sink.add(newer.found())
        raise KeyboardInterrupt
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(RunError, match=f"{re.escape(name)}.*No space left"):
        newer.result(tmp_path / name)
    assert sorted(tmp_path.rglob("*")) == files
    assert list(read_result(tmp_path / name)) == older.rows


@pytest.mark.parametrize("name", ["r.xlsx", "r.parquet.gz", "nowhere/r.csv", "file", "file/", "file/r.csv"])
def test_a_bad_destination_is_refused_on_opening(tmp_path, name):
    (tmp_path / "file").write_text("mine")
    with pytest.raises(InputError, match=re.escape(name)):
        Sample().sink(f"{tmp_path}/{name}")
    assert os.listdir(tmp_path) == ["file"]


@pytest.mark.parametrize("name", NAMES)
def test_checking_a_destination_leaves_no_trace(tmp_path, name):
    check_output(tmp_path / name)
    assert os.listdir(tmp_path) == []


def test_replacing_keeps_the_link_and_mode_and_clears_dead_drafts(tmp_path):
    real, link, draft = (
        tmp_path / "r[1].csv",
        tmp_path / "link.csv",
        tmp_path / f".r[1].csv.{'0' * 16}.dpfci-draft",
    )
    real.touch(0o600)
    link.symlink_to(real)
    draft.touch()
    os.utime(draft, (0, 0))
    Sample().result(link)
    assert sorted(tmp_path.iterdir()) == [link, real]
    assert (len(read_result(real)), real.stat().st_mode & 0o777) == (50, 0o600)


@pytest.mark.parametrize("name", ["r.parquet", "r.csv", "parts"])
def test_a_lazy_result_never_gives_another_run_s_rows(tmp_path, monkeypatch, name):
    monkeypatch.setattr(stored, "_KEPT_BYTES", 0)
    sample = Sample()
    results = [sample.result(tmp_path / name), read_result(tmp_path / name)]
    assert [(len(result), list(result)) for result in results] == [(50, sample.rows)] * 2
    Sample(seed=1).result(tmp_path / name)
    for result in results:
        with pytest.raises(RunError, match="changed"):
            result.to_arrow()


@pytest.mark.parametrize("name", NAMES)
def test_urls(tmp_path, name):
    sample, url = Sample(), f"memory://{tmp_path.name}/{name}"
    Sample(seed=1).result(url)
    assert list(sample.result(url)) == list(read_result(url)) == sample.rows
