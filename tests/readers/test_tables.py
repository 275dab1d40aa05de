import gzip

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse

from dpfci import Database, read
from dpfci.errors import InputError
from dpfci.readers.loading import load_database
from tests.readers.helpers import SCORES, TRAFFIC, certain, contents

LAYOUTS = {
    "long": (
        {
            "TID": ["x", "y", "x", "z", "z"],
            "Label": ["cat", "dog", "dog", "cat", "owl"],
            "Score": [0.9, 0.5, 0.25, 1, 0.125],
        },
        SCORES,
    ),
    "lists": (
        {
            "TID": list("wxyz"),
            "Transaction": ["a b c d", "a b c", "a b c", "a b c d"],
            "Prob.": [0.9, 0.6, 0.7, 0.9],
        },
        TRAFFIC,
    ),
    "attributes": (
        {"id": ["x", "y"], "Weather": ["Rain", "Fog"], "Speed": ["20-30", None], "Prob.": [0.9, 0.6]},
        [({"Weather=Rain", "Speed=20-30"}, 0.9), ({"Weather=Fog"}, 0.6)],
    ),
    "matrix": (
        {"ID": list("xyz"), "cat": [0.9, 0, 1], "dog": [0.25, 0.5, None], "owl": [0, 0, 0.125]},
        SCORES,
    ),
}


def saved(name, write):
    def source(frame, folder):
        write(frame, folder / name)
        return folder / name

    return source


SOURCES = {
    "pandas": lambda frame, _: frame,
    "objects": lambda frame, _: frame.astype(object),
    "categories": lambda frame, _: frame.astype("category"),
    "indexed": lambda frame, _: frame.set_index(frame.columns[0]),
    "polars": lambda frame, _: pl.from_pandas(frame),
    "polars categories": lambda frame, _: pl.from_pandas(frame).lazy().cast({pl.String: pl.Categorical}),
    "arrow": lambda frame, _: pa.concat_tables([pa.table(frame)[:1], pa.table(frame)[1:]]),
    "dask": lambda frame, _: dd.from_pandas(frame, npartitions=2),
    "csv": saved("a.csv", pd.DataFrame.to_csv),
    "tsv": saved("a.tsv.gz", lambda frame, path: frame.to_csv(path, sep="\t", index=False)),
    "german": saved(
        "a.csv", lambda frame, path: frame.to_csv(path, sep=";", decimal=",", index=False, quoting=1)
    ),
    "parquet": saved("a.parquet", pd.DataFrame.to_parquet),
    "parquet parts": saved(
        "parts", lambda frame, path: dd.from_pandas(frame, npartitions=2).to_parquet(path)
    ),
    "csv parts": saved(
        "*.csv", lambda frame, path: dd.from_pandas(frame, npartitions=2).to_csv(path, index=False)
    ),
}
MESSES = {
    "windows": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "title": lambda text: "Scores, as exported\n\nby the tagger,,\n" + text,
    "semicolons": lambda text: "sep=;\nScores\n" + text.replace(",", ";").replace("0.", "0,"),
    "percent": lambda text: text.replace("0.9", "90%").replace("0.125", "12.5 %"),
    "comments": lambda text: "# a, b, c\n" + text.replace("\n", '\n# one,"two\n#three\n'),
    "blank lines": lambda text: "\n" + text.replace("\n", "\n\n  \n,,\n"),
    "padded": lambda text: text.replace(",", " , "),
    "final commas": lambda text: text.replace("\n", ",,\n"),
    "unended": str.rstrip,
}


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout_from_each_source(tmp_path, layout, source):
    columns, expected = LAYOUTS[layout]
    database = load_database(SOURCES[source](pd.DataFrame(columns), tmp_path))
    assert contents(database) == expected
    assert database.row_ids.to_pylist() == list(dict.fromkeys(next(iter(columns.values()))))
    assert database.reading.startswith(f"{layout} layout, transaction {next(iter(columns))!r}")


@pytest.mark.parametrize("mess", MESSES)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_messy_file_gives_the_clean_result(reads, layout, mess):
    columns, expected = LAYOUTS[layout]
    assert contents(reads(MESSES[mess](pd.DataFrame(columns).to_csv(index=False)), "a.csv")) == expected


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        (
            'id,item\n01,007\n1,NA\n1,"a, b"\n1,7\n1,7\n2,\n3,NaN',
            {},
            certain(["007"], ["NA", "a, b", "7"], [], []),
        ),
        ('id,item\n1,"a\n\n# b"\n# c\n1,5" nail', {}, certain(["a\n\n# b", '5" nail'])),
        ('id, item\n#1, "a"\n#1, b\nid, item\n', {}, certain("ab")),
        ("image,label,score,x\n1,a,0.5,9\n1,b,0.4,8", {}, [{"a": 0.5, "b": 0.4}]),
        ("# tid,item\n1,a\n1,b", {}, certain("ab")),
        ("Label scores\nid,item\n1,a\n1,b", {}, certain("ab")),
        ("tid,fruit\n1,fig\n1,date", {}, certain(["fig", "date"])),
        ("id,item,prob\n1,a,0.5\n1,b,0.5", {"row_probability": "PROB"}, [({"a", "b"}, 0.5)]),
        ("id,item,prob\n1,a,0.5\n1,b,0.5", {"probability": "prob"}, [{"a": 0.5, "b": 0.5}]),
        ("id,item,prob\n1,a,0.5\n1,a,0.75", {"duplicates": "max"}, [{"a": 0.75}]),
        ("id,item,prob\n1,a,0.5\n1,a,0.75", {"duplicates": "any"}, [{"a": 0.875}]),
        (
            "u,v,w\n1,a,0.5\n1,b,1",
            {"transaction": "u", "item": "v", "probability": "w"},
            [{"a": 0.5, "b": 1}],
        ),
        ('items,prob\n"whole milk, tea",0.5\n,1', {}, [({"whole milk", "tea"}, 0.5), (set(), 1)]),
        ("items\na|b\nc|a\nb|c\nd", {}, certain("ab", "ac", "bc", "d")),
        ("id,items\n1,a;b\n2,c", {}, certain("ab", "c")),
        ('items\n"{a,b}"\n{}', {}, certain("ab", "")),
        ("""items\n"['a, b', ""it's"", nan]"\n[]\n['c' 'd']""", {}, certain(["a, b", "it's"], "", "cd")),
        ("0,1,2\n1,0,1\n0,1,0", {}, certain("02", "1")),
        ("a,b,\n1,TRUE,FALSE,\n2,TRUE,TRUE,", {}, certain("a", "ab")),
        ("shop,items\nx,a\nx,b", {}, certain("a", "b")),
        ("cat,2024\nTrue,NA\nFalse,1", {}, certain(["cat"], ["2024"])),
        ("cat,tags,basket\n1,0,1\n0,1,1", {}, certain(["cat", "basket"], ["tags", "basket"])),
        ("cat,basket\n0.5,0.25\n0,1", {}, [{"cat": 0.5, "basket": 0.25}, {"basket": 1}]),
        ("basket,fruit\n0,a\n0,b\n1,a", {}, certain("ab", "a")),
        ("id,item\n1,a\nsum,b", {"layout": "long"}, certain("a", "b")),
        ("# Survey,May\nsky,wind\n" + "wet,low\n" * 5, {}, certain(*[["sky=wet", "wind=low"]] * 5)),
        (",a,b\na,0,1\nb,1,0", {}, certain("b", "a")),
        ("image,label,score\n1,sofa bed,0.5\n2,cat,1", {"item": "label"}, [{"sofa bed": 0.5}, {"cat": 1}]),
        ("colour,size\nred,3\n,4", {}, certain(["colour=red", "size=3"], ["size=4"])),
        ("a,b\n1,2\n3,", {"layout": "attributes"}, certain(["a=1", "b=2"], ["a=3"])),
        ("milk,label,prob\nTrue,False,0.5\nFALSE,true,1", {}, [({"milk"}, 0.5), ({"label"}, 1)]),
        (
            "gene,a,b,class\n85,0.5,0,1\n86,NA,1,0",
            {"transaction": "gene", "ignore": "class"},
            [{"a": 0.5}, {"b": 1}],
        ),
    ],
)
def test_readings(reads, text, options, expected):
    assert contents(reads(text, "a.csv", **options)) == expected


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (
            'Title\nid,item,score\n1,"a\nb",0.5\n\n# c\n1,b,3',
            {},
            "line 7, column 'score': probability 3 is above 1",
        ),
        ("id,item,score\n1,a,0.5\n1,b,", {}, "line 3, column 'score': the probability is missing"),
        ("id,item,score\n1,a,0.5\n1,b,NaN", {}, "'NaN' is not a number"),
        ("id,item\n1,a\n1,b\n,c", {}, "line 4, column 'id': the transaction is missing"),
        ("id,item,prob\n1,a,0.5\n1,b,0.5", {}, 'row_probability="prob".*probability="prob"'),
        ("id,item,p\n1,a,0.5\n1,b,0.4", {"row_probability": "p"}, "line 3.*both probability 0.4 and 0.5"),
        ("id,item,prob\n1,a,0.5\n1,a,0.4", {}, "transaction '1': item 'a' comes twice"),
        ("id,item,weight\n1,a,0.5\n1,b,0.4", {}, 'probability="weight"'),
        ("id,item,score,confidence\n1,a,1,1", {}, "each of 'score', 'confidence'"),
        ("id,item\n1,a b\n2,c", {}, 'layout="long".*layout="lists"'),
        ("photo,label,score\n1,a,0.5\n1,b,0.4", {}, 'transaction="photo"'),
        ("id,a,b\n1,x,y\n1,z,y", {}, "ids in 'id' repeat"),
        ("gene,a,b\n85,0.5,0\n86,0,0.5", {}, "line 2, column 'gene'.*transaction=\"gene\""),
        ("a,b\n1,0\n0,3", {}, "line 3, column 'b': '3' is not a probability"),
        ("a,b\n1,0\n0,3", {"layout": "matrix"}, "line 3, column 'b': probability 3 is above 1"),
        ("a,b\n-,-\n0.5,1\n0,0", {}, "line 2: .* a row of units"),
        ("a,b,score\n0.5,0,0.5", {}, 'probability="score".*ignore="score"'),
        ("weather,p\nrain,0.5", {}, 'probability="p"'),
        ("id,items\n1,a:0.5 b:0.4", {}, "seems to hold a probability"),
        ("id,item\n1,a\n2,b,c\n", {}, "line 3: 3 cells"),
        ('id,item\n1,a\n1,"b\n2,c\n', {}, "line 3: a quote is not closed"),
        ("1,a,0.9\n2,b,0.8", {}, "looks like data"),
        ("milk,bread\ntea,eggs\nbread,milk", {}, 'format="basket"'),
        ("1,a\n2,b\n2,c", {}, "looks like data"),
        ("Survey,2024-05-01\nsky,wind\nwet,low", {}, "line 1: .* or a title"),
        ("Survey,May\nsky,wind\n" + "wet,low\n" * 5, {}, "'sky,wind', which looks like a header too"),
        ("id,item\n-,\n1,a\n1,b", {}, "line 2, column 'id': '-' seems to head a row of units"),
        ("id,item\n(no.),(name)\n1,a\n1,b", {}, "line 2.* row of units"),
        ("id,item,score\n1,a,0.2\n1,b,0.3\nTotal,,0.5", {}, "line 4.* or totals"),
        ("a,b,c\na,c,d", {}, 'format="basket"'),
        ("a b : 0.9\nb : 0.8", {}, "one column"),
        ("id,a,a\n1,0,1", {}, "two columns are named 'a'"),
        ("id,item\n", {}, "no transactions"),
        ("", {}, "no table"),
        ("id,item\n1,a", {"item": "itme"}, "Did you mean 'item'"),
        ("id,item\n1,a", {"item": "id", "ignore": ["id"]}, "two purposes"),
        ("id,item\n1,a", {"layout": "wide"}, "`layout` must be one of"),
        ("id,item\n1,a", {"format": "fimi", "item": "item"}, "for tables"),
        ("id,item\n1,a", {"format": "parquet"}, "cannot be read"),
    ],
)
def test_doubt_and_faults_are_named(reads, text, options, message):
    with pytest.raises(InputError, match=f"(?s){message}"):
        reads(text, "a.csv", **options)


def test_the_summary_owns_up_to_what_was_left(reads):
    database = reads("Title\nid;item;x\n1;a;5\n# note\n1;;6\n", "a.csv")
    for part in (
        "left out 'x'",
        "1 row with no item",
        "semicolons",
        "1 line above the header",
        "1 line of comments",
    ):
        assert part in database.reading


def test_a_header_tells_a_table_under_any_suffix(reads):
    assert contents(reads(gzip.compress(b"TID\titem\n1\ta\n1\tb\n"), "a.dat")) == certain("ab")
    assert contents(reads("TID item\n1 a\n1 b\n")) == certain("ab")


def test_hive_folders_give_their_column(tmp_path):
    pd.DataFrame(LAYOUTS["long"][0]).to_parquet(tmp_path, partition_cols=["TID"])
    assert contents(read(tmp_path)) == SCORES


def test_parts_must_match_and_know_their_lines(tmp_path):
    (tmp_path / "1.csv").write_text("id,item,prob\n1,a,0.5\n")
    for text, message in (
        ("item,id,prob\nb,1,2\n", r"2\.csv line 2"),
        ("id,item\n1,b\n", "differ in column 'prob'"),
    ):
        (tmp_path / "2.csv").write_text(text)
        with pytest.raises(InputError, match=message):
            read(tmp_path)


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        (
            {"id": [1, 1, 2], "item": [7, 10, np.nan], "junk": [object()] * 3, "prob": [0.5, 1, None]},
            [{7: 0.5, 10: 1}, {}],
        ),
        ({"id": [1, 1, 1], "item": ["a", 5, np.nan]}, certain(["a", "5"])),
        ({"cart": [frozenset("ab"), {"b"}, ("c", None), None, []]}, certain("ab", "b", "c", "", "")),
        ({"labels": [list(row) for row in SCORES], "scores": [list(row.values()) for row in SCORES]}, SCORES),
        (
            {"item": [True, False], "id": [False, True], "score": [True, True]},
            certain(["item", "score"], ["id", "score"]),
        ),
        ({"age": pd.cut([1, 9], [0, 5]), "b": ["x", "y"]}, certain(["age=(0, 5]", "b=x"], ["b=y"])),
        ({10: [1, 0], 9: [1, 1]}, certain([9, 10], [9])),
        (
            {"a": ["x", None], "b": [3, np.nan], "c": [True, False]},
            certain(["a=x", "b=3", "c=True"], ["c=False"]),
        ),
    ],
)
def test_frames(columns, expected):
    assert contents(Database.from_frame(pd.DataFrame(columns))) == expected


def test_a_frames_index_names_the_rows():
    frame = pd.DataFrame({"a": [0.5, 2]}, index=["x", "y"])
    assert Database.from_frame(frame[:1]).row_ids.to_pylist() == ["x"]
    with pytest.raises(InputError, match=r"row 1 of the frame \(index 'y'\)"):
        Database.from_frame(frame)


def test_long_columns_take_threads_to_the_same_result():
    dense = np.random.default_rng(1).choice([0, 0.5, 1], (25_000, 3))
    assert Database.from_frame(pd.DataFrame(dense)).fingerprint == Database.from_frame(dense).fingerprint


@pytest.mark.parametrize(
    "form",
    [np.array, np.asfortranarray, scipy.sparse.csr_matrix, scipy.sparse.csc_array, scipy.sparse.dok_array],
)
def test_matrices(form):
    dense = np.array([[0.9, 0.25, 0], [np.nan, 0.5, 0], [1, 0, 0.125]])
    assert contents(Database.from_frame(form(dense), labels=["cat", "dog", "owl"])) == SCORES
    flags = Database.from_frame(form(dense > 0.3), row_probability=[0.5, 1, 0])
    assert contents(flags) == [({0}, 0.5), ({1}, 1), ({0}, 0)]
    with pytest.raises(InputError, match="row 1, column 0 of the matrix: probability 3 is above 1"):
        load_database(form(np.array([[0, 1], [3, 0]])))
    with pytest.raises(InputError, match="3 different names"):
        Database.from_frame(form(dense), labels=["a", "a", "b"])


def test_sparse_stays_sparse():
    matrix = scipy.sparse.coo_array(
        ([0.5, 0, 1], ([0, 0, 999_999], [2 * 10**9, 5, 7])), shape=(10**6, 2**31 - 1)
    )
    database = load_database(matrix)
    assert len(database) == 10**6
    assert database.labels.take(database.items).to_pylist() == [2 * 10**9, 7]
    frame = pd.DataFrame.sparse.from_spmatrix(scipy.sparse.eye(10**6, 300, format="csc") / 2)
    assert load_database(frame).item_expected_supports.tolist() == [0.5] * 300


def test_a_matrix_past_the_limit_is_refused_at_once():
    with pytest.raises(InputError, match="above the limit of 2,147,483,647"):
        load_database(scipy.sparse.coo_array((2**31, 3)))
