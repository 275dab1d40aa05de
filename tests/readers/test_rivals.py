"""Rival labels: named, shown by the data, only suggested, or plainly absent."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import dpfci
from dpfci import Database
from dpfci.errors import InputError
from dpfci.readers.loading import load_database
from tests.readers.helpers import advice_in, contents, groups_of

PETS, HOURS = ["cat", "dog", "owl"], ["day", "night"]


def softmax(rows, names, seed=0, sharpness=0.5):
    return pd.DataFrame(np.random.default_rng(seed).dirichlet([sharpness] * len(names), rows), columns=names)


def two_heads(rows=60):
    return softmax(rows, PETS).join(softmax(rows, HOURS, 1))


def long(frame, best=None):
    cells = frame.stack().rename_axis(["image", "label"]).rename("score").reset_index()
    return cells.sort_values(["image", "score"], ascending=[True, False]).groupby("image").head(best or 999)


SPOILERS = {
    "exact": lambda frame: frame,
    "float32": lambda frame: frame.astype("float32"),
    "float16": lambda frame: frame.astype("float16"),
    "three digits": lambda frame: frame.map(lambda value: float(f"{value:.3g}")),
    "two decimals": lambda frame: frame.round(2),
    "four decimals": lambda frame: frame.round(4),
    "missing rows": lambda frame: frame.mask(frame.index.to_series() % 7 == 3, axis=0),
    "beside a sigmoid": lambda frame: frame.assign(blur=np.random.default_rng(2).random(len(frame))),
    "beside words": lambda frame: frame.assign(place=(["in", "out"] * len(frame))[: len(frame)]),
    "sparse": lambda frame: frame.astype(pd.SparseDtype(float, 0)),
}


@pytest.mark.parametrize("rows", [4, 60, 3000])
@pytest.mark.parametrize("spoiler", SPOILERS)
def test_softmaxes_side_by_side_are_rivals(spoiler, rows):
    database = Database.from_frame(SPOILERS[spoiler](two_heads(rows)))
    assert groups_of(database) == [PETS, HOURS]
    assert "rivals {'cat', 'dog', 'owl'} and {'day', 'night'}" in database.reading


@pytest.mark.parametrize("rows", [40, 1000])
def test_in_any_source_and_order(rows):
    frame = two_heads(rows)
    for source in (frame[sorted(frame)], long(frame), frame.to_dict("records")):
        assert groups_of(load_database(source)) == [PETS, HOURS]
    for matrix in (frame.to_numpy(), scipy.sparse.csc_array(frame.to_numpy())):
        assert groups_of(load_database(matrix)) == [[0, 1, 2], [3, 4]]


def test_no_impossible_itemset_is_reported():
    def impossible(**options):
        found = dpfci.mine(two_heads(200), 2, kind="frequent", **options)
        return [row for row in found if max(len(set(row["itemset"]) & set(own)) for own in (PETS, HOURS)) > 1]

    assert impossible(exclusive=False) and not impossible()


def test_names_with_values_are_rivals_unless_they_sum_above_one(reads):
    database = reads("pet=cat,tag=a,pet=dog,tag=b\n0.5,0.9,0.25,0.8\n0.1,0,0.2,0.1\n", "a.csv")
    assert groups_of(database) == [["pet=cat", "pet=dog"]]
    assert groups_of(reads("age=<=30:0.5 age=>30:0.25\n")) == [["age=<=30", "age=>30"]]


def in_two_levels():
    return pd.concat({"pet": softmax(9, PETS) / 2, "hour": softmax(9, HOURS, 1) / 2}, axis=1).round(5)


@pytest.mark.parametrize("index", [None, "photo"])
@pytest.mark.parametrize("name", ["frame", "a.csv", "a.parquet", "a.xlsx"])
def test_a_header_of_two_levels(tmp_path, name, index):
    source = frame = in_two_levels().set_axis(list("abcdefghi")).rename_axis(index)
    if name != "frame":
        write = {"csv": frame.to_csv, "parquet": frame.to_parquet, "xlsx": frame.to_excel}[name[2:]]
        write(source := tmp_path / name)
    database = load_database(source, transaction=index)
    assert groups_of(database) == [["hour=day", "hour=night"], ["pet=cat", "pet=dog", "pet=owl"]]
    assert contents(database) == [
        {"=".join(key): p for key, p in row.items() if p} for row in frame.to_dict("records")
    ]


@pytest.mark.parametrize(("rows", "classes"), [(60, 6), (300, 1000), (8000, 10)])
def test_the_best_scores_only_suggest_rivals(rows, classes):
    table = long(softmax(rows, [f"c{number}" for number in range(classes)], sharpness=2 / classes), best=3)
    with pytest.raises(InputError, match="never sum above 1") as doubt:
        Database.from_frame(table)
    assert advice_in(str(doubt.value)) == [{"exclusive": True}, {"exclusive": False}]
    assert groups_of(Database.from_frame(table, exclusive=True)) == [sorted(set(table["label"]))]
    assert groups_of(Database.from_frame(table, exclusive=False)) == []


def test_a_softmax_that_lacks_a_class_is_suggested_beside_those_shown():
    frame = softmax(400, [*PETS, "elk", "fox", "yak"]).drop(columns="yak").join(softmax(400, HOURS, 1))
    with pytest.raises(InputError) as doubt:
        Database.from_frame(frame)
    first, second = (groups_of(Database.from_frame(frame, **each)) for each in advice_in(str(doubt.value)))
    assert (first, second) == ([["cat", "dog", "elk", "fox", "owl"], HOURS], [])


@pytest.mark.parametrize("rows", [60, 3000])
def test_a_slip_in_a_softmax_is_not_taken_for_independence(rows):
    frame = two_heads(rows)
    frame.loc[17, PETS] = [0.9, 0.5, 0.1]
    with pytest.raises(InputError, match=r"to 1\.5 in row 17 of the frame.*`exclusive`"):
        Database.from_frame(frame)


INDEPENDENT = {
    "uniform": lambda random, shape: random.random(shape),
    "low": lambda random, shape: random.random(shape) / shape[1],
    "seldom above 1": lambda random, shape: random.random(shape) * 1.3 / shape[1],
    "sparse": lambda random, shape: random.random(shape) * (random.random(shape) < 1.5 / shape[1]),
    "peaked": lambda random, shape: random.beta(0.1, 0.1 * shape[1], shape),
    "one decimal": lambda random, shape: random.random(shape).round(1),
    "halves": lambda random, shape: random.choice([0, 0.5, 1], shape),
    "constant": lambda random, shape: np.full(shape, 1 / shape[1]),
    "a common cause": lambda random, shape: random.random(shape) * random.random((shape[0], 1)) / 2,
    "one label a row": lambda random, shape: np.eye(shape[1])[random.integers(shape[1], size=shape[0])] * 0.9,
}


@pytest.mark.parametrize("sort", INDEPENDENT)
def test_independent_data_raises_no_alarm(sort):
    random = np.random.default_rng(list(sort.encode()))
    for rows in (8, 12, 30, 100, 1000):
        for columns in (2, 3, 5, 12, 40):
            matrix = INDEPENDENT[sort](random, (rows, columns))
            dicts = [{item: p for item, p in enumerate(row) if p} for row in matrix.tolist()]
            assert groups_of(Database.from_frame(matrix)) == groups_of(Database.from_items(dicts)) == []


def test_named_groups_are_the_only_ones():
    assert groups_of(Database.from_frame(two_heads(), exclusive=["dog", "cat"])) == [["cat", "dog"]]
    assert groups_of(Database.from_frame(two_heads(), exclusive=[PETS], ignore="owl")) == [["cat", "dog"]]


@pytest.mark.parametrize(
    ("exclusive", "message"),
    [
        ([["cat", "dgo"]], "'dgo', which is no item. Did you mean 'dog'"),
        ([["cat", "dog"], ["dog", "owl"]], "'dog' in two groups"),
        (True, r"row 0 of the frame: the rival labels .* sum to 2"),
        ("cat,dog", "groups of labels"),
        ([["cat"]], "two labels or more"),
    ],
)
def test_faulty_groups_are_refused(exclusive, message):
    with pytest.raises(InputError, match=message):
        Database.from_frame(two_heads(), exclusive=exclusive)


def test_a_value_that_passes_one_by_rounding_is_one(reads):
    over = 1.0000000000000002
    matrix = np.array([[over, 0.25], [-1e-17, 0.5]])
    for database in (
        reads(f"0:{over} 1:0.25\n1:0.5\n"),
        reads(f"id,item,prob\n1,0,{over}\n1,1,0.25\n2,1,0.5\n", "a.csv"),
        Database.from_frame(pd.DataFrame(matrix)),
        Database.from_frame(matrix),
        Database.from_items([{0: np.float32(1.0000001), 1: 0.25}, {1: 0.5}]),
    ):
        assert database.item_probabilities.tolist() == [1, 0.25, 0.5]
    assert matrix[0, 0] == over
    assert contents(reads(f"a : {over}\n")) == contents(Database.from_rows([["a"]], [over])) == [({"a"}, 1)]
    with pytest.raises(InputError, match="above 1"):
        reads("a : 1.00001\n")


@pytest.mark.parametrize("classes", [3, 10, 100])
def test_a_softmax_computed_in_float16_is_one_group(classes):
    powers = np.exp(np.random.default_rng(classes).normal(0, 2, (5000, classes)).astype(np.float16))
    scores = powers / powers.sum(1, keepdims=True)
    assert scores.sum(1, dtype=float).max() > 1.0004
    for options in ({}, {"exclusive": True}):
        database = Database.from_frame(scores, **options)
        assert groups_of(database) == [list(range(classes))]
        assert np.add.reduceat(database.item_probabilities, database.offsets[:-1]).max() < 1 + 1e-12


@pytest.mark.parametrize("scores", [[0.600123, 0.400456], np.array([0.6, 0.404], np.float16)])
def test_an_excess_beyond_the_values_precision_is_refused(scores):
    with pytest.raises(InputError, match="sum"):
        Database.from_frame(np.array([scores]), exclusive=True)
