"""Tables that mix words, booleans, probabilities and measurements."""

import numpy as np
import pandas as pd
import pytest
import scipy.stats

from dpfci import Database
from dpfci.errors import InputError
from tests.readers.helpers import advice_in, certain, contents, groups_of


def supports(database):
    return dict(zip(database.labels.to_pylist(), database.item_expected_supports.tolist(), strict=True))


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        (
            "sky,cat,wet,speed\nsun,0.9,True,1.5\nrain,0,False,20.25\n,0.5,True,\nsun,1,False,7.5\n",
            {},
            [
                {"sky=sun": 1, "cat": 0.9, "wet": 1, "speed=(-inf, 4)": 1},
                {"sky=rain": 1, "speed=[14, inf)": 1},
                {"cat": 0.5, "wet": 1},
                {"sky=sun": 1, "cat": 1, "speed=[4, 14)": 1},
            ],
        ),
        ("sky,cat,prob\nsun,0.9,0.5\n", {}, [({"sky=sun": 1, "cat": 0.9}, 0.5)]),
        ("sky,p\nsun,0.9\n", {"layout": "attributes"}, [{"sky=sun": 1, "p": 0.9}]),
        ("sky,p\nsun,0.9\n", {"bins": {"p": False}}, certain(["sky=sun", "p=0.9"])),
        ("sky,v\nsun,2.5\nsun,3.5\n", {"bins": False}, certain(["sky=sun", "v=2.5"], ["sky=sun", "v=3.5"])),
        (
            "v\n-1\n0\n29.5\n30\n60\n?\n",
            {"bins": {"v": [0, 30, 60]}},
            certain(["v=(-inf, 0)"], ["v=[0, 30)"], ["v=[0, 30)"], ["v=[30, 60)"], ["v=[60, inf)"], []),
        ),
        ("a;v\nx;1,250\nx;2,750\n", {}, certain(["a=x", "v=(-inf, 2)"], ["a=x", "v=[2, inf)"])),
        ('a,v\nx,"1,250.5"\nx,750.5\n', {}, certain(["a=x", "v=[1000, inf)"], ["a=x", "v=(-inf, 1000)"])),
        *(
            (f"a;v\nx;{large}\nx;750,5\n", {}, certain(["a=x", "v=[1000, inf)"], ["a=x", "v=(-inf, 1000)"]))
            for large in ("1.250,5", "1.250", "1 250,5", "1\u202f250", "1'250.5")
        ),
        ("v,sd\n5,0\n99,1\n", {"bins": {"v": [5]}, "errors": {"v": "sd"}}, [{"v=[5, inf)": 1}] * 2),
    ],
)
def test_readings(reads, text, options, expected):
    assert contents(reads(text, "a.csv", **options)) == expected


@pytest.mark.parametrize(("options", "count"), [({}, 3), ({"bins": 4}, 4), ({"bins": {"mass": 10}}, 10)])
def test_bins_have_equal_counts_and_say_what_they_hold(options, count):
    frame = pd.DataFrame({"mass": np.random.default_rng(0).lognormal(3, 2, 600), "wheels": [2, 3, 4] * 200})
    database = Database.from_frame(frame, **options)
    assert [n for label, n in supports(database).items() if "mass" in label] == [600 / count] * count
    assert supports(database)["wheels=3"] == 200
    for (items, _), mass in zip(contents(database), frame["mass"], strict=True):
        low, high = map(float, min(items)[6:-1].split(","))
        assert low <= mass < high


def test_whole_numbers_are_cut_only_on_request():
    frame = pd.DataFrame({"age": range(20, 60), "sex": list("mf") * 20})
    assert len(Database.from_frame(frame).labels) == 42
    assert supports(Database.from_frame(frame, bins=2))["age=[40, inf)"] == 20


def test_an_edge_holds_in_single_precision():
    frame = pd.DataFrame({"v": np.array([0.7], np.float32)})
    assert contents(Database.from_frame(frame, bins={"v": [0.7]})) == certain(["v=[0.7, inf)"])


@pytest.mark.parametrize("exclusive", [None, False])
def test_error_bars_give_normal_probabilities(exclusive):
    draw = np.random.default_rng(0)
    frame = pd.DataFrame({"v": draw.uniform(-20, 80, 500), "sd": draw.lognormal(1, 2, 500), "w": 3.0})
    bins = {"v": [0, 30, 60], "w": [2.5]}
    database = Database.from_frame(frame, bins=bins, errors={"v": "sd", "w": 0.5}, exclusive=exclusive)
    names = ["v=(-inf, 0)", "v=[0, 30)", "v=[30, 60)", "v=[60, inf)"]
    assert groups_of(database) == [names, ["w=(-inf, 2.5)", "w=[2.5, inf)"]]
    for row, (v, sd, _) in zip(contents(database), frame.to_numpy(), strict=True):
        wanted = np.diff(scipy.stats.norm.cdf([-np.inf, 0, 30, 60, np.inf], v, sd))
        assert [row.get(name, 0) for name in names] == pytest.approx(wanted, abs=2e-15)
        assert row["w=[2.5, inf)"] == pytest.approx(scipy.stats.norm.cdf(1), abs=2e-15)


@pytest.mark.parametrize("options", [{}, {"bins": 4}, {"layout": "attributes"}])
@pytest.mark.parametrize(
    ("rows", "slips"), [(5, ["9.5"]), (15, ["95", "-0.2"]), (100, ["1.5"] * 6), (50, ["7", "O.5"])]
)
def test_a_mistyped_probability_is_never_cut_into_bins(reads, options, rows, slips):
    cells = [f"{value:.3f}" for value in np.random.default_rng(0).random(rows)]
    cells[2 : 2 + len(slips)] = slips
    with pytest.raises(InputError, match=f"line 4, column 'cat': probability {slips[0]} is above 1"):
        reads("sky,cat\n" + "".join(f"sun,{cell}\n" for cell in cells), "a.csv", **options)


def test_ids_beside_a_mixed_table_are_asked_about(reads):
    text = "photo,sky,cat\n" + "".join(f"p{number}.jpg,sun,0.{number}\n" for number in range(1, 9))
    with pytest.raises(InputError) as doubt:
        reads(text, "a.csv")
    (options,) = advice_in(str(doubt.value))
    assert reads(text, "a.csv", **options).labels.to_pylist() == ["cat", "sky=sun"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bins": {"sped": 3}}, "Did you mean 'speed'"),
        ({"bins": {"sky": 3}}, "line 2, column 'sky': 'sun' is not a finite number"),
        ({"bins": 1}, "a number from 2"),
        ({"bins": True}, "a number from 2"),
        ({"bins": [0, 30]}, "edges by column"),
        ({"bins": {"speed": [30, 0]}}, "rising"),
        ({"bins": 3, "layout": "slots"}, "for the attributes layout"),
        ({"errors": 2}, "by column"),
        ({"errors": {"speed": -1}}, "from 0 up"),
        ({"errors": {"speed": "sd"}}, "line 3, column 'sd': the standard deviation is missing"),
        ({"errors": {"speed": 1}, "bins": {"speed": False}}, "needs `bins`"),
    ],
)
def test_faults_are_named(reads, options, message):
    with pytest.raises(InputError, match=message):
        reads("sky,speed,sd\nsun,12.5,2\nrain,40,\n", "a.csv", **options)
