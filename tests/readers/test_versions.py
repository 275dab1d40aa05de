"""Versions of records, and both sorts of probability: one model, written in every source."""

import random

import numpy as np
import pandas as pd
import pytest

import dpfci
from dpfci import Database
from dpfci.errors import InputError
from dpfci.readers.loading import load_database
from tests.engines.model_cases import EXAMPLE, draw_model
from tests.readers.helpers import advice_in, groups_of, records_of


def drawn(seed, whole):
    """The records, their groups, and their rows in an order that keeps no record together."""
    draw = random.Random(seed)
    records, groups = draw_model(draw, 12) if seed else EXAMPLE
    records = [
        [
            (weight, {item: 1 if whole else p for item, p in row.items() if p} or {"a": 1})
            for weight, row in record
        ]
        for record in records
    ]
    held = {item for record in records for _, row in record for item in row}
    groups = [own for group in groups if not whole and len(own := sorted(held.intersection(group))) > 1]
    rows = [
        (version, f"r{id}", *own) for id, record in enumerate(records) for version, own in enumerate(record)
    ]
    rows.sort(key=lambda row: row[0])
    return records, groups, pd.DataFrame(rows, columns=["version", "who", "weight", "row"])


def as_long(rows):
    cells = [(*row[:3], *pair) for row in rows.itertuples(index=False) for pair in row.row.items()]
    return pd.DataFrame(cells, columns=["tid", "who", "row probability", "item", "score"])


def as_text(rows, spell):
    return "".join(
        f"{who} {' '.join(spell.format(*pair) for pair in row.items())} : {weight}\n"
        for _, who, weight, row in rows.itertuples(index=False)
    )


def wide(rows):
    return pd.DataFrame(list(rows["row"])).fillna(0)


NAMED = {"alternatives": "who", "row_probability": "weight"}
SOURCES = {
    "dicts": lambda rows: (list(rows["row"]), {"alternatives": rows["who"], "probability": rows["weight"]}),
    "matrix": lambda rows: (wide(rows).join(rows[["who", "weight"]]), NAMED),
    "indexed": lambda rows: (
        wide(rows).assign(prob=rows["weight"]).set_index(rows["who"]),
        {"alternatives": True},
    ),
    "beside a frame": lambda rows: (
        wide(rows),
        {"alternatives": list(rows["who"]), "row_probability": rows["weight"].to_numpy()},
    ),
    "long": lambda rows: (as_long(rows), {"alternatives": "who", "probability": "score"}),
    "lists": lambda rows: (
        rows[["who", "weight"]].assign(
            labels=rows["row"].map(list), scores=rows["row"].map(lambda row: list(map(float, row.values())))
        ),
        NAMED,
    ),
    "peterson": lambda rows: (as_text(rows, "{}:{:.17e}"), {"alternatives": True, "format": "peterson"}),
    "spmf": lambda rows: ("@ALTERNATIVES\n" + as_text(rows, "{}({})"), {"format": "spmf"}),
}
WHOLE_SOURCES = {
    "text": lambda rows: (as_text(rows, "{}"), {"alternatives": True}),
    "rows": lambda rows: (
        list(map(list, rows["row"])),
        {"alternatives": rows["who"], "probability": rows["weight"]},
    ),
    "text lists": lambda rows: (rows[["who", "weight"]].assign(items=rows["row"].map(" ".join)), NAMED),
    "slots": lambda rows: (
        pd.DataFrame([dict(enumerate(row)) for row in rows["row"]])
        .add_prefix("Item")
        .join(rows[["who", "weight"]]),
        NAMED | {"layout": "slots"},
    ),
}


@pytest.mark.parametrize(
    ("source", "whole"),
    [*((name, False) for name in SOURCES), *((name, True) for name in SOURCES | WHOLE_SOURCES)],
)
def test_the_model_from_each_source(reads, source, whole):
    for seed in range(8):
        records, groups, rows = drawn(seed, whole)
        data, options = (SOURCES | WHOLE_SOURCES)[source](rows)
        database = (reads if isinstance(data, str) else load_database)(data, exclusive=groups, **options)
        assert records_of(database) == records
        assert database.row_ids.to_pylist() == [f"r{id}" for id in range(len(records))]
        certain = all(p == 1 for row in rows["row"] for p in row.values())
        assert (database.item_probabilities is None) == certain
        assert certain or groups_of(database) == sorted(groups)


def test_a_matrix_takes_arrays():
    database = Database.from_frame(
        np.array([[0.5, 0.25], [1, 0], [0, 0.5]]),
        row_probability=[0.5, 1, 0.25],
        alternatives=[(1, "x"), (2, "x"), (1, "x")],
    )
    assert records_of(database) == [[(0.5, {0: 0.5, 1: 0.25}), (0.25, {1: 0.5})], [(1, {0: 1})]]


def test_a_database_keeps_its_rivals_unless_told():
    records, groups, rows = drawn(0, False)
    database = Database.from_items(
        rows["row"], probabilities=rows["weight"], alternatives=rows["who"], exclusive=groups
    )
    assert repr(database) == (
        "<Database: 3 transactions in 4 versions, 3 items, 1 group of rivals, row and item probabilities>"
    )
    assert (
        "<td>r0</td>" in database._repr_html_() and "<td>or</td><td>a (0.8), b (1)" in database._repr_html_()
    )
    without = load_database(database, ignore="a")
    assert groups_of(without) == groups and without.row_ids == database.row_ids
    assert records_of(without) == [
        [(weight, {item: p for item, p in row.items() if item != "a"}) for weight, row in record]
        for record in records
    ]
    apart = load_database(database, alternatives=False, exclusive=False)
    assert len(apart) == 4 and groups_of(apart) == []


LINKS = "{},town,job,prob\n1,Oslo,vet,0.6\n1,Oslo,cook,0.4\n2,Oslo,vet,0.7\n2,Bern,vet,0.25\n3,Bern,cook,1\n"


@pytest.mark.parametrize(
    ("name", "text"),
    [
        *((f"{id}.csv", LINKS.format(id)) for id in ("id", "person_id", "RecordID", "unique_id_l")),
        ("lists.csv", "tid,items,prob\n1,a b,0.6\n1,a,0.4\n2,b,0.7\n2,a b,0.25\n3,a,1\n"),
        ("matrix.csv", "id,a,b,prob\n1,1,0,0.6\n1,1,1,0.4\n2,0,1,0.7\n2,1,0,0.25\n3,1,0,1\n"),
        (
            "long.csv",
            "c_id,tid,item,row prob\n1,1,a,0.6\n1,1,,0.6\n1,2,a,0.4\n2,3,b,0.7\n2,4,a,0.25\n3,5,,1",
        ),
        ("a.txt", "1 a:0.5 b:0.9 : 0.6\n1 a:1 : 0.4\n2 b:1 : 0.7\n2 a:0.5 : 0.25\n3 a:1 : 1\n"),
    ],
)
def test_an_id_that_repeats_beside_row_probabilities_stops(reads, name, text):
    with pytest.raises(InputError, match="`alternatives`") as doubt:
        reads(text, name)
    as_versions, as_rows, *_ = advice_in(str(doubt.value))
    weights = [[weight for weight, _ in record] for record in records_of(reads(text, name, **as_versions))]
    assert weights == [[0.6, 0.4], [0.7, 0.25], [1]]
    assert as_rows == {"alternatives": False} and len(reads(text, name, **as_rows)) == 5


def test_ids_under_any_name_show_by_their_sums():
    draw = np.random.default_rng(1)
    frame = pd.DataFrame(
        {
            "city": draw.choice(["Oslo", "Bern"], 300),
            "surname": np.repeat([f"name {'x' * number}" for number in range(100)], 3),
            "prob": draw.dirichlet([1] * 4, 100)[:, :3].ravel(),
        }
    )
    with pytest.raises(InputError, match='`alternatives="surname"`'):
        Database.from_frame(frame)


def test_attributes_that_repeat_are_no_ids():
    draw = np.random.default_rng(1)
    for rows in (4, 30, 2000):
        columns = {name: draw.choice(["x", "y", "z"], rows) for name in ("sky", "paid", "store_id")}
        frame = pd.DataFrame(columns | {"prob": 0.6 + 0.4 * draw.random(rows)})
        assert len(Database.from_frame(frame)) == rows


def test_a_support_that_is_certain_has_probability_one(reads):
    database = reads(
        "p,city,prob\n1,Oslo,0.6\n1,Oslo,0.4\n2,Oslo,0.5\n2,Oslo,0.5\n", "a.csv", alternatives="p"
    )
    assert "4 rows as versions of 2 records" in database.reading
    assert [(row["count"], row["probability"]) for row in dpfci.mine(database, "100%")] == [(2, 1)]


def test_each_row_of_a_long_table_may_be_a_version(reads):
    database = reads("who,label,prob\n1,a,0.5\n1,b,0.25\n2,a,1\n", "a.csv", alternatives="who")
    assert records_of(database) == [[(0.5, {"a": 1}), (0.25, {"b": 1})], [(1, {"a": 1})]]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"alternatives": [1, 1]}, "record 1 have probabilities that sum to 2"),
        ({"alternatives": [1, 1], "probabilities": [0.7, 0.4]}, r"sum to 1\.1"),
        ({"alternatives": [1]}, "2 rows but 1 alternatives"),
        ({"alternatives": [1, None]}, r"alternatives\[1\]: the id is missing"),
        ({"alternatives": "id"}, "must be a list"),
        ({"alternatives": True}, "have no ids"),
        ({"exclusive": True}, r"rows\[0\]: the rival labels 'a', 'b'"),
    ],
)
def test_faulty_versions_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        Database.from_rows([["a", "b"], ["a"]], **options)
