"""Under the explicit reading of a whole source, any slice gives its rows as the whole did."""

import pickle
import random

import numpy as np
import pandas as pd
import pytest

from dpfci.errors import InputError
from dpfci.readers.files import InputFile
from dpfci.readers.loading import load, read_parts
from dpfci.readers.reading import Reading
from tests.readers import test_kinds, test_rivals, test_round_trip
from tests.readers.helpers import groups_of, records_of


def mixed():
    draw = np.random.default_rng(3)
    return test_rivals.two_heads(40).assign(
        sky=draw.choice(["sun", "7", "0.5"], 40),
        rare=[0.0] * 39 + [0.5],
        speed=[0.25, 0.5, 1, 2, *draw.uniform(0, 90, 36)],
        mass=draw.uniform(0, 9, 40),
        sd=draw.random(40),
        prob=[1, 1, *draw.random(38)],
    )


def frames():
    yield mixed(), {"errors": {"mass": "sd"}}
    yield pd.DataFrame({"items": ["a b", "c", "a b;c", "d", None] * 8}), {}
    yield pd.DataFrame({"items": ["['a', 'b c']", "[]", "[nan]", "['d']"] * 10}), {}
    yield pd.DataFrame({"id": range(40), "item": [7, 1e15, 2.5, None] * 10}), {"layout": "long"}
    yield (
        pd.DataFrame({"n": [1, 2] * 20, "Item1": ["a", "b"] * 20, "Item2": [None, "a"] * 20}),
        {"layout": "slots", "ignore": "b"},
    )
    for layout in ("lists", "slots", "attributes", "matrix"):
        yield test_round_trip.frame_of(layout, *test_round_trip.drawn(layout, "rows"), "rows"), {}


def check(whole, cut, rows):
    """`cut(start, stop, reading)` reads a slice."""
    reading, records, draw = (
        pickle.loads(pickle.dumps(whole.reading)),
        records_of(whole.database),
        random.Random(0),
    )
    assert reading == whole.reading and hash(reading) == hash(whole.reading)
    assert cut(0, rows, reading).database.fingerprint == whole.database.fingerprint
    for start, stop in [
        (0, 1),
        (1, 2),
        (2, 2),
        (rows - 1, rows),
        *(sorted(draw.sample(range(rows), 2)) for _ in range(4)),
    ]:
        part = cut(start, stop, reading).database
        assert records_of(part) == records[start:stop]
        assert part.labels.type == whole.database.labels.type
        labels = set(part.labels.to_pylist())
        groups = [
            own for group in groups_of(whole.database) if len(own := sorted(labels.intersection(group))) > 1
        ]
        assert groups_of(part) == sorted(groups)


@pytest.mark.parametrize(("frame", "options"), list(frames()))
def test_frames(frame, options):
    check(load(frame, Reading.of(options)), lambda start, stop, reading: load(frame[start:stop], reading), 40)


@pytest.mark.parametrize(
    "name", ["a.csv", "indexed.csv.gz", "row-names.tsv", "a.parquet", "a.xlsx", "a.jsonl"]
)
def test_files_of_some_rows(tmp_path, name):
    def cut(start, stop, reading):
        test_round_trip.WRITERS[name](mixed()[start:stop], tmp_path / name)
        return load(tmp_path / name, reading)

    check(cut(0, 40, Reading.of({"errors": {"mass": "sd"}})), cut, 40)


def texts():
    for form, (uncertain, write) in test_round_trip.TEXTS.items():
        if "json" not in form or "lines" in form:
            yield "data", write(*test_round_trip.drawn(1, uncertain)), 0, {}
    for name in ("ragged-tabs.txt", "ragged-bars.dat", "padded.csv"):
        yield name, test_kinds.FILES[name], 0, {}
    yield "a.csv", test_kinds.FILES["slots-unpadded.csv"], 1, {}
    yield "a.csv", test_kinds.FILES["slots-with-title.csv"], 2, {}
    yield "a.csv", test_rivals.in_two_levels().to_csv(), 2, {}
    yield "a.csv", "x,0.5\ny,1\nx,0.25\n", 0, {"header": False, "probability": 2}
    yield "a.csv", 'a,v\nx,"1,250"\nx,"2,750.5"\ny,3.5\ny,"1,100"\n', 1, {}
    yield "a.txt", "@ITEM=1=jam\n@ITEM=2=jam\n1\n2\n1 3\n", 2, {}
    yield "a.txt", "@EXCLUSIVE=a b\na:0.5 b:0.25 : 0.5\na:1 : 1\nb:0.5 a:0.1 : 1\n", 1, {}


@pytest.mark.parametrize(
    ("name", "text", "above", "options"), list(texts()), ids=lambda value: str(value)[:12]
)
def test_lines_with_no_header(tmp_path, name, text, above, options):
    (tmp_path / name).write_text(text, "utf-8")
    lines = text.encode().splitlines(keepends=True)[above:]

    def cut(start, stop, reading):
        return read_parts(name, [InputFile(name, b"".join(lines[start:stop]), headless=True)], reading)

    check(load(tmp_path / name, Reading.of(options)), cut, len(lines))


def test_a_long_table_by_whole_transactions():
    table = test_rivals.long(test_rivals.two_heads(40))
    check(load(table, Reading()), lambda start, stop, reading: load(table[5 * start : 5 * stop], reading), 40)


@pytest.mark.parametrize(
    ("first", "later", "message"),
    [
        ({"a": [1, 0], "b": [0, 1]}, {"a": [0.5], "b": [1]}, "elsewhere in the data all are certain"),
        ({"a": [0.5, 0], "b": ["x", "y"]}, {"a": [2.5], "b": ["x"]}, r"2\.5 is above 1"),
        ({"a": [0.3, 0.4], "b": [0.7, 0.6]}, {"a": [0.9], "b": [0.9]}, "rival labels"),
        ({"a": [1], "b": [0]}, {"a": [1], "c": [1]}, "differ in column 'b'"),
        ({"items": ["a b"]}, {"items": ["a;b"]}, "another style"),
        ({"items": [[1]]}, {"items": [["a"]]}, "elsewhere are integers"),
    ],
)
def test_a_slice_that_contradicts_the_reading_is_refused(first, later, message):
    reading = load(pd.DataFrame(first), Reading()).reading
    with pytest.raises(InputError, match=message):
        load(pd.DataFrame(later), reading)
