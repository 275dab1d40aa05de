import enum
import math
import pickle
import random

import numpy as np
import pandas as pd
import pytest

from dpfci import Database
from dpfci.database.expected import expected_supports
from dpfci.errors import InputError
from dpfci.readers.loading import load_database
from tests.readers.helpers import SCORES, certain, contents


class Colour(enum.StrEnum):
    RED = "red"


def test_rows_keep_their_probabilities_and_count_an_item_once():
    database = Database.from_rows([["b", "a", "b"], [], ["a"]], [0.9, 1, 0])
    assert contents(database) == [({"a", "b"}, 0.9), (set(), 1), ({"a"}, 0)]


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ([], []),
        ([[], ()], [[], []]),
        (({"a", "b"}, ("b",), frozenset("c")), ["ab", "b", "c"]),
        ((iter(row) for row in ["ab", "c"]), ["ab", "c"]),
        (np.array([[3, 1], [10, 10]], np.uint8), [[1, 3], [10]]),
        ([np.array(["x", "yy"]), [np.str_("x"), Colour.RED]], [["x", "yy"], ["x", "red"]]),
        ([range(2), [np.int64(-(2**63)), 2**63 - 1, -1]], [[0, 1], [-(2**63), 2**63 - 1, -1]]),
        (pd.Series([["a"], ["b"]], index=[5, 3]), ["a", "b"]),
        ([["", "a\0", "a", "é", "😀"]], [["", "a\0", "a", "é", "😀"]]),
    ],
)
def test_any_iterables_of_labels(rows, expected):
    assert contents(Database.from_rows(rows)) == certain(*expected)


@pytest.mark.parametrize(
    "spell",
    [int, str, "{}-and-a-long-tail".format, "a-long-head-and-{}".format, lambda n: "é" * (n % 40) + str(n)],
)
def test_many_distinct_labels(spell):
    draw = random.Random(1)
    rows = [[spell(draw.randrange(20_000)) for _ in range(draw.randrange(60))] for _ in range(600)]
    assert contents(Database.from_rows(rows)) == certain(*rows)


@pytest.mark.parametrize(
    ("rows", "probabilities", "message"),
    [
        (["a b"], None, r"rows\[0\] is the string"),
        ("abc", None, "rows must be a list"),
        ([1, 2], None, r"rows\[0\] must be a list"),
        ([["a"], [None]], None, r"rows\[1\]: item None"),
        ([["a", math.nan]], None, "item nan"),
        ([[True, False]], None, "item True"),
        ([["a"], [1]], None, r"rows\[1\].*mix strings and integers"),
        ([[2**64]], None, "64 bits"),
        ([["\ud800"]], None, "Unicode"),
        ([{"a": 0.5}], None, "from_items"),
        (pd.DataFrame({"a": [1]}), None, "from_frame"),
        ([["a"]], [0.5, 0.5], "1 rows but 2 probabilities"),
        ([["a"]], 0.5, "must be a list"),
        ([["a"], ["b"]], [0.5, 1.3], r"probabilities\[1\]: probability 1.3 is above 1"),
        ([["a"]], [-0.1], "below 0"),
        ([["a"]], np.array([math.nan]), "NaN"),
        ([["a"]], ["high"], "'high' is not a number"),
        ([["a"]], [[0.5]], "not a number"),
    ],
)
def test_likely_slips_are_refused(rows, probabilities, message):
    with pytest.raises(InputError, match=message):
        Database.from_rows(rows, probabilities)


def test_the_callers_array_is_not_shared():
    probabilities = np.array([0.5])
    database = Database.from_rows([["a"]], probabilities)
    probabilities[0] = 7
    assert contents(database) == [({"a"}, 0.5)]


def test_items_from_dicts_pairs_and_series():
    assert contents(Database.from_items(SCORES)) == SCORES
    assert contents(Database.from_items(row.items() for row in SCORES)) == SCORES
    assert contents(Database.from_items(map(pd.Series, SCORES))) == SCORES
    with pytest.raises(InputError, match=r"rows\[1\], item 'b': probability 3 is above 1"):
        Database.from_items([{}, {"a": 1, "b": 3}])
    with pytest.raises(InputError, match="from_rows"):
        Database.from_items([["ab", "cd"]])


@pytest.mark.parametrize(("duplicates", "merge"), [("max", max), ("any", lambda p, q: 1 - (1 - p) * (1 - q))])
def test_repeats_are_merged_and_zeros_dropped(duplicates, merge):
    draw = random.Random(2)
    rows = [
        [(draw.randrange(6), draw.choice([0, 0, 0.25, 0.5, 1])) for _ in range(draw.randrange(8))]
        for _ in range(500)
    ]
    expected = []
    for row in rows:
        merged = {}
        for item, chance in row:
            merged[item] = merge(merged.get(item, 0), chance)
        expected.append({item: chance for item, chance in merged.items() if chance})
    assert contents(Database.from_items(rows, duplicates)) == expected


def test_a_repeat_must_agree_by_default():
    assert contents(Database.from_items([[("a", 0.5), ("a", 0.5)]])) == [{"a": 0.5}]
    with pytest.raises(InputError, match=r"""(?s)rows\[1\]: item 'a' .* 0.5 and 0.4.*"max".*"any"""):
        Database.from_items([[("b", 1), ("b", 1)], [("b", 1), ("a", 0.5), ("a", 0.4)]])


def test_codes():
    assert Database.from_rows([[10, 9, -1]]).codes([10, "9", np.int32(-1)]) == (2, 1, 0)
    assert Database.from_rows([["10", "9", "é"]]).codes([10, "é", "9"]) == (0, 2, 1)
    for rows, label in ([[[7]], "x"], [[["a"]], "b"], [[], "a"], [[["a"]], None]):
        with pytest.raises(InputError, match="is not in the data"):
            Database.from_rows(rows).codes([label])


def test_supports_of_more_items_than_a_mask_has_bits():
    rng = np.random.default_rng(0)
    holds, weights = rng.random((500, 150)) < rng.random(150) ** 2, rng.random(500)
    holds[0] = True
    database = Database.from_rows([np.flatnonzero(row) for row in holds], weights)
    itemsets = [np.unique(rng.integers(0, rng.integers(1, 151), 4)) for _ in range(2000)]
    supports = expected_supports(
        database, np.cumsum([0, *map(len, itemsets)]), np.concatenate(itemsets).astype(np.int32)
    )
    assert supports == pytest.approx([weights[holds[:, itemset].all(axis=1)].sum() for itemset in itemsets])


@pytest.mark.parametrize("on_items", [False, True])
def test_supports_against_plain_sums(on_items):
    draw = random.Random(3)
    rows = [
        {item: draw.random() if on_items else 1 for item in range(9) if draw.random() < 0.5**item + 0.01}
        for _ in range(3000)
    ]
    weights = [1 if on_items else draw.choice([0, 1, draw.random()]) for _ in rows]
    database = Database.from_items(rows) if on_items else Database.from_rows(map(list, rows), weights)

    def chances(itemset):
        return np.array(
            [
                weight * math.prod(row.get(item, 0) for item in itemset)
                for row, weight in zip(rows, weights, strict=True)
            ]
        )

    itemsets = [draw.sample(range(9), draw.randrange(5)) for _ in range(80)]
    offsets = np.cumsum([0, *map(len, itemsets)])
    supports = expected_supports(database, offsets, np.concatenate(itemsets).astype(np.int32))
    for itemset, support in zip(itemsets, supports, strict=True):
        expected = chances(itemset)
        holders, found = database.holding(itemset)
        assert holders.tolist() == np.flatnonzero(expected).tolist()
        np.testing.assert_allclose(found, expected[holders])
        assert support == pytest.approx(expected.sum())
    assert database.item_counts.tolist() == [np.count_nonzero(chances([item])) for item in range(9)]
    assert database.item_expected_supports == pytest.approx([chances([item]).sum() for item in range(9)])
    assert len(expected_supports(database, np.zeros(1, np.int64), np.zeros(0, np.int32))) == 0


def test_the_fingerprint_follows_the_content():
    databases = [
        Database.from_rows([["1", "2"], []]),
        Database.from_rows([["1"], ["2"]]),
        Database.from_rows([[1], [2]]),
        Database.from_rows([[1], [3]]),
        Database.from_rows([[1], [2]], [1, 0.5]),
        Database.from_items([{1: 1}, {2: 0.5}]),
    ]
    copies = pickle.loads(pickle.dumps(databases))
    assert len({database.fingerprint for database in databases}) == len(databases)
    assert [copy.fingerprint for copy in copies] == [database.fingerprint for database in databases]


def test_display():
    database = Database.from_items([{"<script>": 0.5}] * 1200)
    assert repr(database) == "<Database: 1,200 transactions, 1 item, item probabilities>"
    assert database._repr_html_().count("&lt;script&gt; (0.5)") == 10
    assert "<script>" not in database._repr_html_()


def test_load_takes_what_mine_takes():
    database = load_database(SCORES)
    assert contents(database) == SCORES
    assert load_database(database, layout=None, ignore=()) is database
    assert contents(load_database([["a"], ["b"]])) == certain("a", "b")
    for source, options in ((database, {"item": "a"}), (database, {"items": "a"}), (5, {}), (None, {})):
        with pytest.raises(InputError):
            load_database(source, **options)
