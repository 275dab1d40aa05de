"""What is particular to each source: workbooks, JSON, ARFF, frames and matrices; and the options on all."""

import decimal
import gzip
import json
import subprocess
import sys
import uuid
import zipfile

import dask.dataframe as dd
import fsspec
import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
import scipy.sparse

from dpfci import Database, mine, read
from dpfci.errors import InputError
from dpfci.readers.loading import load_database
from dpfci.readers.sources import files
from tests.readers.helpers import SCORES, advice_in, certain, contents

LINES = pd.DataFrame(
    [(id, item, chance) for id, row in enumerate(SCORES) for item, chance in row.items()],
    columns=["id", "item", "prob"],
)


def workbook(path, merged=(), **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
        for cells in merged:
            sheet.merge_cells(cells)
    book.save(path)
    return path


def test_a_workbook_as_people_keep_it(tmp_path):
    rows = [
        ["Sales"],
        [],
        ["Order", "Item", "Score"],
        [1, " a, b", 0.123456789012],
        [None, 7, "50%"],
        [],
        [2, 7, 1],
    ]
    database = read(workbook(tmp_path / "a.xlsx", ["A1:C1", "A4:A5"], sales=rows))
    assert contents(database) == [{"a, b": 0.123456789012, "7": 0.5}, {"7": 1}]
    with pytest.raises(InputError, match="line 8, column 'Score': probability 3 is above 1"):
        read(workbook(tmp_path / "a.xlsx", ["A4:A5"], sales=[*rows, [2, 8, 3]]))
    assert contents(read(workbook(tmp_path / "a.xlsx", baskets=map(list, ["ab", "bac", "c"])))) == certain(
        "ab", "abc", "c"
    )


def test_one_of_several_sheets_must_be_chosen(tmp_path):
    path = workbook(tmp_path / "a.xlsx", May=[["items"], ["a b"]], notes=[["by me"]], June=[["items"], ["c"]])
    with pytest.raises(InputError, match="several sheets") as doubt:
        read(path)
    assert advice_in(str(doubt.value)) == [{"sheet": "May"}, {"sheet": "June"}]
    assert contents(read(path, sheet="June")) == certain("c")
    with pytest.raises(InputError, match=r"the sheets are .*'May'"):
        read(path, sheet="July")


def test_a_missing_extra_is_named(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "python_calamine", None)
    with pytest.raises(InputError, match=r"dpfci\[excel\]"):
        read(workbook(tmp_path / "a.xlsx"))


@pytest.mark.parametrize("orient", ["records", "columns", "index", "split", "table", "lines", "list"])
def test_json_as_pandas_writes_it(reads, orient):
    if orient == "list":
        text = json.dumps(LINES.to_dict(orient))
    else:
        text = (
            LINES.to_json(orient="records", lines=True) if orient == "lines" else LINES.to_json(orient=orient)
        )
    assert contents(reads(text, "a.json")) == SCORES
    if orient in ("records", "lines"):
        assert contents(reads(text, "a.jsonl")) == SCORES


def test_coco(reads):
    found = [
        {
            "image_id": image,
            "category_id": category,
            "bbox": [1, 2, 3, 4],
            "segmentation": {"size": [9]},
            "score": score,
        }
        for image, category, score in ((7, 1, 0.5), (7, 1, 0.25), (8, 3, 1))
    ]
    assert contents(reads(json.dumps(found[1:]), "a.json")) == [{1: 0.25}, {3: 1}]
    assert contents(Database.from_frame(pd.DataFrame(found), duplicates="max")) == [{1: 0.5}, {3: 1}]
    whole = json.dumps({"images": [{"id": 7}], "annotations": found, "categories": [{"id": 1}]})
    assert contents(reads(whole, "a.json", duplicates="any")) == [{1: 0.625}, {3: 1}]


def test_json_may_be_one_long_line(reads, monkeypatch):
    monkeypatch.setattr(files, "LONGEST_LINE", 1 << 20)
    label = "a" * (3 << 20)
    for name in ("a.json", "a.jsonl"):
        assert contents(reads(json.dumps({"id": 1, "items": [label]}), name)) == certain([label])


def test_json_strings_stay_as_they_are(reads):
    text = '{"id": "2021-03-01", "items": ["2021-03-02"]}\n'
    database = reads(text, "a.jsonl")
    assert (contents(database), database.row_ids.to_pylist()) == (certain(["2021-03-02"]), ["2021-03-01"])


ARFF = (
    "@RELATION\tr\n@attribute\tsky {sun,rain}\n@attribute size {1,2}\n@attribute day date 'yyyy-MM'\n@DATA\n"
)


def test_arff_follows_its_declarations(reads):
    expected = certain(["sky=sun", "size=2", "day=2021-03"], ["sky=rain", "size=1"])
    assert contents(reads(ARFF + "sun,2,2021-03\n% c\nrain,1,?\n", "a.arff")) == expected
    assert contents(reads(ARFF + "% c\n{1 2,2 2021-03}\n{0 rain}\n", "a.txt")) == expected
    flags = "@relation r\n@attribute a {no,yes}\n@attribute b integer [0,1]\n@data\n{0 yes}\n{0 ?,1 1}\n{}\n"
    assert contents(reads(flags, "a.arff")) == certain("a", "b", "")


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.json", '[{"id": 1},\n{"id" 2}]', "line 2: this is not JSON"),
        ("a.jsonl", '["a"]\n\n["b"\n', "line 3: this is not JSON"),
        ("a.jsonl", '{"item": "a"}\n{"item": [1]}\n', "mixes lists and strings"),
        ("a.json", '{"a": ["x", "y"], "b": ["y", "z"]}', "which parts of this JSON are the rows"),
        ("a.arff", ARFF + "sun,1,?\nfog,1,?\n", "line 7: 'fog' is not a value"),
        ("a.arff", "a,b\n", "no @data line"),
        ("a.xlsx", "a,b\n", "cannot be read"),
        ("a.txt", "@ITEM=1=a\n@ITEM=1=b\n1\n", "named both 'a' and 'b'"),
        ("a.txt", "1 a:0.5 b:1\na:0.5 b:1\n", "line 2"),
        ("a.txt", "a\tb:1:0.5\t0.5\nb:1:1\na:0.5\n", "line 3"),
        ("a.csv", "id,item,qty\n1,a,1\n1,b,some\n", "line 3, column 'qty': quantity 'some' is not a number"),
        ("a.csv", "Item1,Item2\na,b\nb\nc,a,b\n", "line 4: 3 cells"),
    ],
)
def test_faults_are_named(reads, name, text, message):
    with pytest.raises(InputError, match=message):
        reads(text, name)


def test_spmfs_names_and_ids(reads):
    text = "@ITEM=1=green tea\n@ITEM=2=jam\n@ITEM=3=jam\n@other\n1(0.5) 2(1) 3(1) 4(1)\n"
    assert contents(reads(text)) == [{"green tea": 0.5, "jam (2)": 1, "jam (3)": 1, "4": 1}]
    assert contents(reads("#a(0.5) #b(1)\nc(1)\n")) == [{"#a": 0.5, "#b": 1}, {"c": 1}]
    assert reads("T1: a:0.5 b:1\nT2\n").row_ids.to_pylist() == ["T1", "T2"]


def test_quantities_are_totalled_within_a_transaction(reads):
    text = "id,item,Qty\n1,a,0.1\n1,a,0.2\n1,a,-0.3\n1,b,3\n1,b,-1\n2,a,1\n2,b,-1\n3,,\n"
    assert contents(reads(text, "a.csv")) == certain("b", "a", "")
    assert contents(reads(text, "a.csv", quantity=False)) == certain("ab", "ab", "")
    assert contents(reads(text.replace("Qty", "n"), "a.csv", quantity="n")) == certain("b", "a", "")
    counts = np.array([[2, 0], [-1, 0.5]])
    for matrix in (counts, scipy.sparse.csr_array(counts), pd.DataFrame(counts)):
        assert contents(Database.from_frame(matrix, quantity=True)) == certain([0], [1])


@pytest.mark.parametrize("returned", ["-300", "(300)", "300-", "\N{MINUS SIGN}300"])
def test_quantities_as_ledgers_spell_them(reads, returned):
    text = f'id,item,qty\n1,a,"1,200"\n1,a,{returned}\n1,b,300\n1,b,{returned}\n'
    assert contents(reads(text, "a.csv")) == certain("a")
    assert contents(reads(text + '2,c,"0,5"\n', "a.csv")) == certain("", "c")


def test_a_key_of_several_columns():
    frame = pd.DataFrame({"who": [1, 11, 1, 1], "day": [11, 1, 11, 2], "item": list("abcd")})
    for source in (frame, frame.set_index(["who", "day"])):
        database = Database.from_frame(source, transaction=["who", "day"])
        assert contents(database) == certain("ac", "b", "d")
        assert database.row_ids.to_pylist() == ["1, 11", "11, 1", "1, 2"]


def test_frames_padded_with_missing_values():
    words = pd.DataFrame([["a", "b"], ["b", None], ["c", np.nan]])
    assert contents(Database.from_frame(words)) == certain("ab", "b", "c")
    numbers = pd.DataFrame([[5, 7], [7, np.nan], [9, 5]])
    assert contents(Database.from_frame(numbers)) == certain([5, 7], [7], [9, 5])


def test_columns_of_two_levels():
    expected = [{f"prob={item}": chance for item, chance in row.items()} for row in SCORES]
    pivot = LINES.pivot_table(index="id", columns="item", values=["prob"])
    for frame in (LINES.set_index(["id", "item"]).unstack(), pivot, pivot.reset_index()):
        assert contents(Database.from_frame(frame)) == expected
    assert "prob=cat" not in Database.from_frame(pivot, ignore=[("prob", "cat")]).labels.to_pylist()


def test_repeated_entries_of_a_sparse_matrix_are_summed():
    values, columns = [0.25, 0.5, 0.25, 0.75], [1, 0, 1, 0]
    coo = scipy.sparse.coo_array((values, ([0, 0, 0, 1], columns)))
    for matrix in (coo, scipy.sparse.csr_array((values, columns, [0, 3, 4]))):
        assert contents(Database.from_frame(matrix)) == [{0: 0.5, 1: 0.5}, {0: 0.75}]
        assert matrix.nnz == 4
    with pytest.raises(InputError, match=r"probability 1\.5 is above 1"):
        Database.from_frame(scipy.sparse.coo_array(([0.75, 0.75], ([0, 0], [0, 0]))))


def test_lists_come_whole_through_dask(reads):
    frame = pd.DataFrame({"items": [np.arange(2000), np.array([3])]})
    lazy = dd.from_pandas(frame, npartitions=2)
    assert contents(Database.from_frame(lazy.assign(prob=0.5))) == [(set(range(2000)), 0.5), ({3}, 0.5)]
    for printed in (lambda: Database.from_frame(lazy.persist()), lambda: reads(frame.to_csv(), "a.csv")):
        with pytest.raises(InputError, match="cut short"):
            printed()
    assert contents(reads("items\n\"[np.str_('a'), '...']\"\n", "a.csv")) == certain(["a", "..."])


def test_uuids_and_small_decimals():
    ids = [uuid.UUID(int=2**127 + id) for id in LINES["id"]]
    chances = [decimal.Decimal(str(chance)) for chance in LINES["prob"]]
    for frame in (
        LINES.assign(id=ids),
        *(
            pa.table(
                {
                    "id": pa.array([id.bytes for id in ids], kind),
                    "item": LINES["item"],
                    "prob": pa.array(chances, small),
                }
            )
            for kind, small in ((pa.uuid(), pa.decimal32(4, 3)), (pa.binary(16), pa.decimal64(4, 3)))
        ),
    ):
        database = Database.from_frame(frame)
        assert contents(database) == SCORES
        assert database.row_ids.to_pylist() == list(dict.fromkeys(map(str, ids)))


def test_labels_that_look_the_same_are_one_item(reads):
    rows = [["caf\u00e9 noir"], ["cafe\u0301\u00a0noir", "caf\u00e9\u202fnoir"]]
    for source in (rows, pd.DataFrame({"items": rows})):
        assert contents(load_database(source)) == certain(["caf\u00e9 noir"], ["caf\u00e9 noir"])
    assert contents(reads("\u00e9 x\ne\u0301\n")) == certain("\u00e9x", "\u00e9")
    assert contents(reads("id,item,qty\n\u00e9,\u00e9,1\ne\u0301,e\u0301,-1\n", "a.csv")) == certain("")


def test_ignore_takes_items_in_any_source(reads):
    expected = [{"cat": 0.9}, {}, {"cat": 1, "owl": 0.125}]
    whole = Database.from_items(SCORES)
    for source in (SCORES, whole, LINES, LINES.pivot_table(index="id", columns="item", values="prob")):
        assert contents(load_database(source, ignore="dog")) == expected
    assert contents(whole) == SCORES
    assert contents(reads("1 2 : 0.5\n2 : 1\n", ignore=2)) == [({"1"}, 0.5), (set(), 1)]
    assert contents(reads("a,b\nb,a,c\nc\n", "a.csv", ignore=["a", "b"])) == certain("", "c", "c")
    assert contents(reads("x\ty\tz\na\tb\tc\nd\tb\te\n", ignore=["z", "x=a"])) == certain(
        ["y=b"], ["x=d", "y=b"]
    )
    assert contents(load_database(np.eye(2), ignore=[0])) == certain([], [1])
    with pytest.raises(InputError, match=r"no column and no item\. Did you mean 'dog'"):
        load_database(LINES, ignore="dogs")


def test_an_ignored_item_absorbs_nothing():
    rows = [["a", "bag"], ["a", "bag"]]
    assert [row["itemset"] for row in mine(rows, 2, ignore="bag")] == [["a"]]
    assert len(mine(rows, 2, exclude="bag")) == 0


def test_messages_escape_control_characters(reads):
    text = "id,item,\x1b[2J`\n1,a,0.5\n1,b,0.25\n"
    with pytest.raises(InputError) as doubt:
        reads(text, "a.csv")
    assert all(map(str.isprintable, str(doubt.value).split("\n")))
    assert contents(reads(text, "a.csv", **advice_in(str(doubt.value))[0])) == [{"a": 0.5, "b": 0.25}]


def test_advice_is_tried_on_a_pipe_too():
    program = "import dpfci; dpfci.read('-')"
    done = subprocess.run([sys.executable, "-c", program], input=b"a b 0.5\nb 1\n", capture_output=True)
    assert b"2 transactions, starting with {'a', 'b'} with probability 0.5" in done.stderr


def test_urls_read_as_paths_do(tmp_path):
    store = fsspec.filesystem("memory")
    root = f"memory://{tmp_path.name}"
    frame = pd.DataFrame({"id": [1, 1], "item": ["a", "b"]})
    store.pipe(
        {
            f"{root}/one[1].txt.gz": gzip.compress(b"a b\n"),
            f"{root}/hive/id=1/part.10": frame[["item"]][1:].to_parquet(),
            f"{root}/hive/id=1/part.2": frame[["item"]][:1].to_parquet(),
            f"{root}/hive/_SUCCESS": b"",
            f"{root}/csv/a.csv": frame.to_csv(index=False).encode(),
        }
    )
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("in/a.txt", "a b\n")
    try:
        urls = [f"{root}/{name}" for name in ("one[1].txt.gz", "hive", "hive/", "csv/*.csv")]
        for url in [*urls, f"zip://in/*.txt::{tmp_path}/a.zip"]:
            assert contents(read(url)) == [({"a", "b"}, 1)], url
        for url, message in ((f"{root}/none.txt", "no such file"), ("nowhere://a.txt", "cannot open")):
            with pytest.raises(InputError, match=message):
                read(url)
    finally:
        store.rm(root, recursive=True)
