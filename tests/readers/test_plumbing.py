"""Folders, containers and odd sizes lose no row, invent no item, and cost no more than their entries."""

import gc
import json
import os
import subprocess
import sys

import fsspec
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from dpfci import InputError, read
from dpfci.collector import collector_paused
from tests.readers.helpers import certain, contents


def save(path, *rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table({"items": pa.array(map(list, rows), pa.list_(pa.string()))}), path)


def test_a_long_quoted_cell_and_a_blank_last_line(reads):
    text = f'id,item,note\n1,a,"{"so, " * 50_000}"\n1,b,short\n\n'
    assert contents(reads(text, "a.csv", ignore="note")) == certain("ab")


@pytest.mark.skipif(sys.platform == "win32", reason="links need a privilege there")
def test_linked_folders_are_read_and_dangling_ones_refused(tmp_path):
    save(tmp_path / "data" / "a.parquet", "ab")
    save(tmp_path / "elsewhere" / "b.parquet", "c")
    (tmp_path / "data" / "more").symlink_to(tmp_path / "elsewhere")
    assert contents(read(tmp_path / "data")) == certain("ab", "c")
    (tmp_path / "data" / "lost").symlink_to(tmp_path / "nowhere")
    with pytest.raises(InputError, match="lost"):
        read(tmp_path / "data")


@pytest.mark.skipif(sys.platform == "win32" or os.geteuid() == 0, reason="this user may read any folder")
def test_an_unreadable_subfolder_is_refused(tmp_path):
    save(tmp_path / "a.parquet", "ab")
    save(tmp_path / "closed" / "b.parquet", "c")
    (tmp_path / "closed").chmod(0)
    try:
        with pytest.raises((InputError, OSError), match="closed"):
            read(tmp_path)
    finally:
        (tmp_path / "closed").chmod(0o700)


@pytest.mark.parametrize("pattern", ["", "/**/*.parquet", "/*/*.parquet"])
def test_what_spark_leaves_in_a_folder(tmp_path, pattern):
    for folder, skies in [
        ("town=New%20York", ["sun", "fog"]),
        ("town=Leeds", ["rain"]),
        ("_temporary", ["x"]),
    ]:
        (tmp_path / folder).mkdir()
        pd.DataFrame({"sky": skies}).to_parquet(tmp_path / folder / "part-1.parquet")
        pd.DataFrame({"sky": skies})[:0].to_parquet(tmp_path / folder / "part-0.parquet")
        (tmp_path / f"{folder}_$folder$").touch()
    (tmp_path / "_SUCCESS").touch()
    assert contents(read(f"{tmp_path}{pattern}", layout="attributes")) == certain(
        ["town=Leeds", "sky=rain"], ["town=New York", "sky=sun"], ["town=New York", "sky=fog"]
    )


@pytest.mark.parametrize(
    ("suffix", "parts"),
    [
        ("csv", ["", "sky,wind\nsun,\n", "sky,wind\n", "sky,wind\nfog,low\nNA,NA\n"]),
        ("json", ["", '{"sky": "sun"}\n', '{"sky": "fog", "wind": "low"}\n{}\n']),
    ],
)
def test_empty_parts_and_fields_that_a_part_leaves_out(tmp_path, suffix, parts):
    for number, text in enumerate(parts):
        (tmp_path / f"part-{number}.{suffix}").write_text(text)
    assert contents(read(tmp_path, layout="attributes")) == certain(["sky=sun"], ["sky=fog", "wind=low"], [])


@pytest.mark.parametrize("start", [2**53, 2**63 - 1, 2**64, -(2**63) - 5])
def test_large_ids_stay_apart(reads, start):
    records = [{"id": start + number // 2, "item": item} for number, item in enumerate("abacbc")]
    for name, text in {"a.jsonl": "\n".join(map(json.dumps, records)), "a.json": json.dumps(records)}.items():
        assert contents(reads(text, name)) == certain("ab", "ac", "bc")


def test_a_flipped_bit_fails_its_checksum(tmp_path):
    path, rows = tmp_path / "a.parquet", pa.table({"id": [1, 1], "item": ["oats", "figs"]})
    pq.write_table(rows, path, compression="none", write_statistics=False, write_page_checksum=True)
    path.write_bytes(path.read_bytes().replace(b"oats", b"oatr"))
    with pytest.raises(InputError, match=r"a\.parquet"):
        read(path)


def workbook(path, *rows, **cells):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for place, value in cells.items():
        book.active[place] = value
    book.save(path)
    return path


@pytest.mark.parametrize("cell", ["#DIV/0!", "=1/2"])
def test_a_workbooks_error_or_unsaved_formula_is_no_probability_of_zero(tmp_path, cell):
    with pytest.raises(InputError, match="line 3"):
        read(workbook(tmp_path / "a.xlsx", ["id", "item", "prob"], [1, "a", 0.5], [1, "b", cell]))
    matrix = read(workbook(tmp_path / "b.xlsx", ["id", "a", "b"], [1, 0.5, 0.25], [2, 0.75, cell]))
    assert "1 unknown cell" in matrix.reading


def test_merged_cells_in_an_ods_are_filled_down(tmp_path):
    pytest.importorskip("odf")
    frame = pd.DataFrame({"id": [1, 1, 2], "item": list("aba"), "prob": [0.75, 0.5, 0.25]})
    frame.set_index(["id", "item"]).to_excel(tmp_path / "a.ods", engine="odf")
    assert contents(read(tmp_path / "a.ods")) == [{"a": 0.75, "b": 0.5}, {"a": 0.25}]


def peak_of_reading(path, **options):
    """What a fresh process says on reading, and how many megabytes that adds to its greatest size."""
    code = (
        "import dpfci, re\n"
        "peak = lambda: int(re.search(r'VmHWM:\\s+(\\d+)', open('/proc/self/status').read())[1]) >> 10\n"
        "dpfci.Database.from_items([{'a': 0.5}]); import pandas; before = peak()\n"
        f"try: print(len(dpfci.read({str(path)!r}, **{options})))\n"
        "except dpfci.InputError as error: print(error)\n"
        "print(peak() - before)"
    )
    *said, peak = subprocess.check_output([sys.executable, "-c", code], text=True, timeout=300).splitlines()
    return "\n".join(said), int(peak)


@pytest.mark.skipif(sys.platform != "linux", reason="it asks Linux for the peak")
def test_memory_follows_the_entries(tmp_path):
    said, peak = peak_of_reading(workbook(tmp_path / "a.xlsx", ["id", "item"], [1, "a"], CQ1048576="x"))
    assert "stray cell" in said and peak < 100
    records = ({f"k{(row * 7 + key * 1999) % 10_000}": 0.5 for key in range(5)} for row in range(20_000))
    (tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, records)))
    said, peak = peak_of_reading(tmp_path / "a.jsonl")
    assert said == "20000" and peak < 200
    declared = "".join(f"@attribute a{number} {{red,blue}}\n" for number in range(10_000))
    (tmp_path / "a.arff").write_text(f"@relation r\n{declared}@data\n" + "{7 blue}\n" * 20_000)
    said, peak = peak_of_reading(tmp_path / "a.arff")
    assert "which is the limit" in said and peak < 100


def test_an_arff_comment_after_many_values(reads):
    values = ",".join(f"v{number}" for number in range(60))
    text = f"@relation r\n@attribute a {{{values}}} % why\n@attribute b {{x,y}}\n@data\nv7,x % so\nv9,y\n"
    assert contents(reads(text, "a.arff")) == certain(["a=v7", "b=x"], ["a=v9", "b=y"])


@pytest.mark.parametrize(("cell", "items"), [("NaN", []), ("0.7", ["n=0.7"])])
def test_an_odd_arff_integer_changes_no_other_column(reads, cell, items):
    text = f"@relation r\n@attribute n integer\n@attribute sky {{sun,fog}}\n@data\n3,sun\n{cell},fog\n4,sun\n"
    assert contents(reads(text, "a.arff", layout="attributes", bins=False))[1] == ({"sky=fog", *items}, 1)


@pytest.mark.parametrize("url", ["memory://ann:hunter2@none/a.csv", "nosuch://ann:hunter2@none/a.csv"])
def test_an_error_hides_a_urls_password(url):
    with pytest.raises((InputError, OSError)) as error:
        read(url)
    assert "hunter2" not in str(error.value) and "none" in str(error.value)


@pytest.mark.parametrize("pattern", ["", "/**/*.parquet"])
@pytest.mark.parametrize("remote", [False, True])
@pytest.mark.parametrize(
    ("kind", "log"),
    [("Delta", "_delta_log/0.json"), ("Hudi", ".hoodie/a.commit"), ("Iceberg", "metadata/v1.metadata.json")],
)
def test_a_table_with_a_log_is_refused(tmp_path, kind, log, remote, pattern):
    save(tmp_path / "data" / "a.parquet", "ab")
    (tmp_path / log).parent.mkdir()
    (tmp_path / log).write_text("{}")
    source = f"memory://{tmp_path.name}" if remote else str(tmp_path)
    if remote:
        fsspec.filesystem("memory").put(str(tmp_path), source, recursive=True)
    with pytest.raises(InputError, match=f"{kind} table"):
        read(source + pattern)


@pytest.mark.parametrize("header", ["id,item,prob", "sky,wind,wet", "Item1,Item2,Item3"])
def test_a_table_is_let_go_once_it_is_read(reads, header):
    last = (lambda row: f"c{row % 9}") if header[0] == "I" else (lambda row: row * row % 97 / 100)
    first = (lambda row: row // 3) if header[0] == "i" else (lambda row: f"a{row % 5}")
    text = header + "".join(f"\n{first(row)},b{row % 3},{last(row)}" for row in range(60_000))
    gc.collect()
    with collector_paused():
        before = pa.total_allocated_bytes()
        reads(text, "a.csv", layout="slots" if header[0] == "I" else None)
        assert pa.total_allocated_bytes() - before < len(text) / 10
