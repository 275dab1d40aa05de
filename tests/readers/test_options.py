"""These options say which cells are unknown, where items lie, and what makes a transaction."""

import datetime
import json
import random
from collections import defaultdict

import numpy as np
import pandas as pd
import pytest

from dpfci import InputError
from dpfci.readers.loading import load_database as read
from tests.readers.helpers import certain, contents
from tests.readers.test_kinds import table

MARKS = ["", "NA", "N/A", "NaN", "nan", "NULL", "null", "?", "\\N"]


def with_mark(mark):
    return f"sky,wind\nsun,low\n{mark},high\nrain,low\n"


@pytest.mark.parametrize("mark", MARKS)
def test_an_unknown_cell_gives_no_item_and_is_counted(reads, mark):
    database = reads(with_mark(mark), "a.csv", layout="attributes")
    assert contents(database)[1] == ({"wind=high"}, 1) and "1 unknown cell" in database.reading


@pytest.mark.parametrize("mark", MARKS[1:])
def test_with_missing_false_marks_are_words(reads, mark):
    database = reads(with_mark(mark), "a.csv", layout="attributes", missing=False)
    assert contents(database)[1] == ({f"sky={mark}", "wind=high"}, 1) and "unknown" not in database.reading


def test_a_quoted_mark_and_a_dash_among_words_are_words(reads):
    for mark, item in [('"NA"', "sky=NA"), ("-", "sky=-")]:
        assert item in contents(reads(with_mark(mark), "a.csv", layout="attributes"))[1][0]
    numbers = reads("sky,age\nsun,31\nsun,-\nrain,31\n", "a.csv", layout="attributes")
    assert numbers.labels.to_pylist() == ["age=31", "sky=rain", "sky=sun"]


def test_an_item_may_be_called_na(reads):
    assert contents(reads("id,item\n1,NA\n1,EU\n", "a.csv")) == certain(["NA", "EU"])


def test_further_marks_hold_in_files_and_frames(reads):
    frame = pd.DataFrame({"sky": ["sun", "refused", "rain"], "age": [31, 31, -1]})
    options = {"layout": "attributes", "missing": ["refused", "-1"]}
    expected = certain(["sky=sun", "age=31"], ["age=31"], ["sky=rain"])
    assert contents(read(frame, **options)) == expected
    assert contents(reads(frame.to_csv(index=False), "a.csv", **options)) == expected


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "latin-1"])
@pytest.mark.parametrize(("name", "text"), [("a.csv", "id,item\n1,a\n1,thé\n"), ("a.txt", "a thé\n")])
def test_an_encoding(reads, encoding, name, text):
    assert contents(reads(text.encode(encoding), name, encoding=encoding)) == certain(["a", "thé"])
    with pytest.raises(InputError, match=r"(?s)line \d.*`encoding"):
        reads(text.encode(encoding), name)


def test_an_unknown_encoding_is_named(reads):
    with pytest.raises(InputError, match="klingon"):
        reads("a b\n", encoding="klingon")


PHOTOS = [
    {"file": "a", "found": [{"what": "cat", "p": 0.5}, {"what": "dog", "p": 0.25}]},
    {"file": "b", "found": []},
    {"file": "c"},
    {"file": "d", "found": [{"what": "dog", "p": 1}]},
]


def test_paths_into_lists_of_records(reads, tmp_path):
    options = {"transaction": "file", "item": "found.what", "probability": "found.p"}
    pd.DataFrame(PHOTOS).to_parquet(tmp_path / "a.parquet")
    for database in (
        reads(json.dumps(PHOTOS), "a.json", **options),
        reads("\n".join(map(json.dumps, PHOTOS)), "a.jsonl", **options),
        read(tmp_path / "a.parquet", **options),
        read(pd.DataFrame(PHOTOS), **options),
    ):
        assert contents(database) == [{"cat": 0.5, "dog": 0.25}, {}, {}, {"dog": 1}]
    with pytest.raises(InputError, match=r"found\.wat"):
        reads(json.dumps(PHOTOS), "a.json", item="found.wat")


def test_paired_columns(reads):
    text = "a,pa,b,pb\ncat,0.75,dog,0.5\ndog,0.5,,\n"
    database = reads(text, "a.csv", item=["a", "b"], probability=["pa", "pb"])
    assert contents(database) == [{"cat": 0.75, "dog": 0.5}, {"dog": 0.5}]
    with pytest.raises(InputError, match="`probability`"):
        reads(text, "a.csv", item=["a", "b", "pb"], probability=["pa", "pb"])
    with pytest.raises(InputError, match=r"line 3.*'pb'"):
        reads(text.replace(",,", ",owl,"), "a.csv", item=["a", "b"], probability=["pa", "pb"])


def test_each_file_is_a_transaction_even_if_empty(tmp_path):
    for name, text in {"a": "cat,0.5\ndog,0.25\n", "b": "", "c": "dog,1\n"}.items():
        (tmp_path / f"{name}.csv").write_text(text and "label,score\n" + text)
    (tmp_path / "d.csv").write_text("label,score\n")
    database = read(tmp_path, per_file=True)
    assert contents(database) == [{"cat": 0.5, "dog": 0.25}, {}, {"dog": 1}, {}]
    assert [name[-5:] for name in database.row_ids.to_pylist()] == ["a.csv", "b.csv", "c.csv", "d.csv"]


def as_set(database):
    return sorted(sorted(row.items()) for row in contents(database))


@pytest.mark.parametrize("seed", range(12))
def test_windows_context_and_total_agree_with_a_plain_loop(reads, seed):
    draw, start = random.Random(seed), datetime.datetime(2024, 3, 1)
    rows = [
        (
            f"r{(recorder := draw.randrange(4))}",
            f"s{recorder % 2}",
            draw.randrange(900),
            label,
            draw.randint(1, 8) / 8,
        )
        for label in draw.choices(["wren", "owl", "jay"], k=40)
    ]
    found = defaultdict(dict)
    for recorder, _, second, label, score in rows:
        window = found[recorder].setdefault(second // 60, {})
        window[label] = max(score, window.get(label, 0))
    expected = [
        sorted((windows.get(minute, {}) | {f"site=s{int(recorder[1]) % 2}": 1}).items())
        for recorder, windows in found.items()
        for minute in range(min(windows), max(windows) + 1)
    ]
    options = {"transaction": "recorder", "context": ["site"], "duplicates": "max", "exclusive": False}
    frame = pd.DataFrame(rows, columns=["recorder", "site", "at", "label", "score"])
    assert as_set(read(frame, window={"at": 60}, **options)) == sorted(expected)
    frame["at"] = [start + datetime.timedelta(seconds=second) for second in frame["at"]]
    assert as_set(read(frame, window={"at": "1min"}, **options)) == sorted(expected)
    from_file = reads(frame.to_csv(index=False), "a.csv", window={"at": "60s"}, total=100, **options)
    assert as_set(from_file) == sorted(expected + [[]] * (100 - len(expected)))


def test_a_part_of_the_key_may_be_context_too():
    frame = pd.DataFrame({"site": ["fen", "fen", "wood"], "at": [0, 25, 0], "item": list("abc")})
    database = read(frame, transaction="site", window={"at": 10}, context="site")
    assert contents(database) == certain(
        ["a", "site=fen"], ["b", "site=fen"], ["c", "site=wood"], ["site=fen"]
    )


def test_a_window_of_tenths_holds_its_lower_edge():
    frame = pd.DataFrame({"at": np.arange(30) / 10, "item": list("abc") * 10})
    assert contents(read(frame, window={"at": 0.1})) == certain(*"abc" * 10)


def test_a_day_is_the_local_one():
    times = pd.to_datetime(["2024-03-01 00:30", "2024-03-01 23:30", "2024-03-02 00:30"])
    frame = pd.DataFrame({"at": times.tz_localize("Asia/Tokyo"), "item": list("abc")})
    assert contents(read(frame, window={"at": "1D"})) == certain("ab", "c")


@pytest.mark.parametrize(
    ("rows", "options", "words"),
    [
        ([(1, 0, "a", "x"), (1, 1, "b", "y")], {"context": ["site"]}, r"line 3.*'site'"),
        ([(1, 0, "a", "x"), (2, 1, "b", "y")], {"total": 1}, "`total` is 1, which is fewer than the 2"),
        ([(1, 0, "a", "x"), (2, 1, "b", "y")], {"total": 10**12}, "limit"),
        ([(1, 0, "a", "x"), (1, "soon", "b", "x")], {"window": {"at": 5}}, r"line 3.*'soon'"),
        ([(1, 0, "a", "x"), (1, "", "b", "x")], {"window": {"at": 5}}, "line 3"),
        ([(1, 0, "a", "x"), (1, 10**12, "b", "x")], {"window": {"at": 5}}, "widest gap"),
        ([(1, 0, "a", "x")], {"window": {"at": 0}}, "`window`"),
        ([(1, 0, "a", "x")], {"window": {"at": "soon"}}, "`window`"),
        ([(1, 0, "a", "x")], {"window": {"when": 5}}, "'when'"),
    ],
)
def test_faults_are_named(reads, rows, options, words):
    with pytest.raises(InputError, match=words):
        reads(table(["id", "at", "item", "site"], *rows), "a.csv", transaction="id", **options)
