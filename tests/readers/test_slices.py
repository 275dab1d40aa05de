"""Under the schema of a whole source, any slice gives its rows as the whole did."""

import json
import random

import numpy as np
import pandas as pd
import pytest

from dpfci.errors import InputError
from dpfci.readers.loading import load, load_database
from dpfci.readers.options import ReadOptions
from dpfci.readers.schema import VERSION, Schema
from tests.readers import test_kinds, test_rivals, test_round_trip
from tests.readers.helpers import groups_of, records_of


def by_schema(source, schema):
    return load(source, ReadOptions(stored=schema)).database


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
    """`cut(start, stop)` gives a slice of the source."""
    schema = Schema.from_record(json.loads(json.dumps(whole.schema.to_record())))
    records, draw = records_of(whole), random.Random(0)
    assert schema == whole.schema and hash(schema) == hash(whole.schema)
    assert by_schema(cut(0, rows), schema).fingerprint == whole.fingerprint
    for start, stop in [
        (0, 1),
        (1, 2),
        (rows - 1, rows),
        *(sorted(draw.sample(range(rows), 2)) for _ in range(4)),
    ]:
        part = by_schema(cut(start, stop), schema)
        assert spelled(records_of(part)) == spelled(records[start:stop])
        labels = set(part.labels.to_pylist())
        groups = [own for group in groups_of(whole) if len(own := sorted(labels.intersection(group))) > 1]
        assert groups_of(part) == sorted(groups) or part.item_probabilities is None


def spelled(records):
    """An integer and its digits are one item."""
    return [
        [(weight, {str(item): p for item, p in row.items()}) for weight, row in record] for record in records
    ]


@pytest.mark.parametrize(("frame", "options"), list(frames()))
def test_frames(frame, options):
    check(load_database(frame, **options), lambda start, stop: frame[start:stop], 40)


@pytest.mark.parametrize(
    "name", ["a.csv", "indexed.csv.gz", "row-names.tsv", "a.parquet", "a.xlsx", "a.jsonl"]
)
def test_files_of_some_rows(tmp_path, name):
    def cut(start, stop):
        test_round_trip.WRITERS[name](mixed()[start:stop], tmp_path / name)
        return tmp_path / name

    check(load_database(cut(0, 40), errors={"mass": "sd"}), cut, 40)
    if name in ("a.csv", "a.parquet"):  # These keep every digit, so a frame's schema serves too.
        check(load_database(mixed(), errors={"mass": "sd"}), cut, 40)


def texts():
    for form, (uncertain, write) in test_round_trip.TEXTS.items():
        if "json" not in form or "lines" in form:
            yield (
                "data.jsonl" if "json" in form else "data",
                write(*test_round_trip.drawn(1, uncertain)),
                0,
                {},
            )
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
def test_some_lines(tmp_path, name, text, above, options):
    lines = text.splitlines(keepends=True)

    def cut(start, stop):
        (tmp_path / name).write_text("".join(lines[:above] + lines[above:][start:stop]), "utf-8")
        return tmp_path / name

    check(load_database(cut(0, None), **options), cut, len(lines) - above)


def test_a_long_table_by_whole_transactions():
    table = test_rivals.long(test_rivals.two_heads(40))
    check(load_database(table), lambda start, stop: table[5 * start : 5 * stop], 40)


@pytest.mark.parametrize(
    ("first", "later", "message"),
    [
        ({"a": [0.5, 0], "b": ["x", "y"]}, {"a": [2.5], "b": ["x"]}, r"2\.5 is above 1"),
        ({"a": [0.3, 0.4], "b": [0.7, 0.6]}, {"a": [0.9], "b": [0.9]}, "rival labels"),
        ({"a": [1, 0], "b": ["x", "y"], "c": ["u", "v"]}, {"a": [0.5], "b": ["x"]}, "had whole numbers"),
    ],
)
def test_a_slice_that_contradicts_the_schema_is_refused(first, later, message):
    schema = load_database(pd.DataFrame(first)).schema
    with pytest.raises(InputError, match=message):
        by_schema(pd.DataFrame(later), schema)


def test_a_schema_of_a_later_release_is_refused():
    record = load_database([["a"]]).schema.to_record()
    with pytest.raises(InputError, match="upgrade dpfci"):
        Schema.from_record(record | {"version": VERSION + 1})
