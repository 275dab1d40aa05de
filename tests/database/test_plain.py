"""A database is checked when it is made, and cannot change afterwards."""

import copy
import dataclasses
import pickle

import numpy as np
import pyarrow as pa
import pytest

import dpfci
from tests.examples import column


def fields(**changes):
    return {
        "offsets": np.array([0, 2, 3]),
        "items": np.array([0, 1, 0], np.int32),
        "labels": pa.array(["a", "b"]),
        "row_probabilities": np.array([0.5, 0.25]),
    } | changes


@pytest.mark.parametrize(
    "changes",
    [{}, {"offsets": [0, 2, 3], "items": [0, 1, 0]}, {"items": np.array([0, 9, 1, 9, 0], np.uint8)[::2]}],
)
def test_arrays_of_any_fitting_type_make_the_same_database(changes):
    database = dpfci.Database(**fields(**changes))
    assert database.fingerprint == dpfci.Database.from_rows([["a", "b"], ["a"]], [0.5, 0.25]).fingerprint
    assert column(dpfci.mine(database, 1, 0.1), "probability") == pytest.approx({"a": 0.25, "ab": 0.5})


ONES = {"row_probabilities": np.ones(2)}


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"offsets": [0, 2, 10**9]}, r"`offsets\[2\]` is 1000000000"),
        ({"offsets": [1, 2, 3]}, "must rise from 0"),
        ({"offsets": [0, 2, 2]}, "must rise from 0"),
        ({"offsets": [0, 3, 2, 3]}, "must rise from 0"),
        ({"offsets": []}, "must rise from 0"),
        ({"offsets": [[0, 2], [3]]}, "flat array"),
        ({"items": [0, 2, 0]}, r"`items\[1\]` is 2"),
        ({"items": [0, -1, 0]}, r"`items\[1\]` is -1"),
        ({"items": [0, 2**32 + 1, 0]}, r"`items\[1\]`"),
        ({"items": [0.0, 1.0, 0.0]}, "integers"),
        ({"items": [1, 1, 0]}, "row 0 holds the code 1 twice"),
        ({"labels": ["a", "b"]}, "pyarrow array"),
        ({"labels": pa.array(["a", None])}, "none missing"),
        ({"labels": pa.array(["b", "a"])}, "ascending"),
        ({"labels": pa.array([7, 7])}, "distinct"),
        ({"row_probabilities": [0.5]}, "one for each row: 2"),
        ({"row_probabilities": [0.5, 1.5]}, r"`row_probabilities\[1\]` is 1.5"),
        ({"row_probabilities": [np.nan, 1]}, "is nan"),
        ({"row_probabilities": None}, "flat array"),
        ({"item_probabilities": [0.5, 0.5]} | ONES, "one for each entry"),
        ({"item_probabilities": [0.5, 0, 1]} | ONES, "above 0"),
        ({"row_ids": pa.array([1])}, "`row_ids` has 1"),
    ],
)
def test_arrays_that_do_not_fit_together_are_refused(changes, words):
    with pytest.raises(dpfci.InputError, match=words):
        dpfci.Database(**fields(**changes))


def test_the_callers_arrays_are_not_shared():
    numbers = np.array([1, 2])
    given = fields(labels=pa.array(numbers))
    database = dpfci.Database(**given)
    given["items"][2], given["row_probabilities"][0], numbers[0] = 1, 1, 0
    assert (database.items.tolist(), database.row_probabilities.tolist()) == ([0, 1, 0], [0.5, 0.25])
    assert database.labels.to_pylist() == [1, 2]


@pytest.mark.parametrize(
    "again",
    [
        lambda same: same,
        copy.copy,
        copy.deepcopy,
        dataclasses.replace,
        lambda it: pickle.loads(pickle.dumps(it)),
    ],
)
def test_no_array_can_be_written(again):
    for made in (
        dpfci.Database(**fields()),
        dpfci.Database.from_items([{"a": 0.5}]),
        dpfci.generate("T3I2D9P5"),
    ):
        database = again(made)
        assert database.fingerprint == made.fingerprint
        names = [
            "offsets",
            "items",
            "row_probabilities",
            "item_probabilities",
            "item_counts",
            "item_expected_supports",
        ]
        for array in (getattr(database, name) for name in names if getattr(database, name) is not None):
            with pytest.raises(ValueError, match="read-only"):
                array[0] = 0
            with pytest.raises(ValueError, match="WRITEABLE"):
                array.flags.writeable = True
        with pytest.raises(dataclasses.FrozenInstanceError):
            database.items = database.items.copy()


RIVALS = {"item_probabilities": [0.5, 0.5, 1], "record_offsets": [0, 2], "rival_groups": [0, 0]}


def test_the_hash_covers_versions_and_rival_labels():
    choices = [
        RIVALS,
        RIVALS | {"record_offsets": None},
        RIVALS | {"rival_groups": None},
        {"item_probabilities": [0.5, 0.5, 1]},
    ]
    assert len({dpfci.Database(**fields(**changes)).fingerprint for changes in choices}) == len(choices)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"record_offsets": [0, 1]}, "`record_offsets` must rise"),
        ({"row_probabilities": [0.7, 0.4]}, "record 0 sum to 1.1"),
        ({"rival_groups": [0]}, "one for each label"),
        ({"item_probabilities": [0.5, 0.52, 1]}, "in row 0, the rival labels of group 0 sum to 1.02"),
        ({"item_probabilities": [0.501, 0.502, 1]}, "sum to 1.003"),
        ({"item_probabilities": None}, "sum to 2"),
        ({"row_ids": pa.array([1, 2])}, "one for each record: 1"),
    ],
)
def test_rivals_that_do_not_fit_are_refused(changes, words):
    with pytest.raises(dpfci.InputError, match=words):
        dpfci.Database(**fields(**RIVALS | changes))


@pytest.mark.parametrize(
    "pair", [[0.34, 0.67], [0.334, 0.667], np.float32([1 / 3, 2 / 3]), [1 / 3, 2 / 3 + 1e-8]]
)
def test_a_sum_that_passes_one_by_rounding_is_scaled_back(pair):
    pair = np.array(pair, float)
    assert pair.sum() > 1
    database = dpfci.Database(
        **fields(**RIVALS | {"row_probabilities": pair, "item_probabilities": [*pair, 1]})
    )
    for scaled in database.row_probabilities, database.item_probabilities[:2]:
        assert scaled == pytest.approx(pair / pair.sum(), abs=1e-15)
