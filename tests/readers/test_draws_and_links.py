"""Joint draws become versions, and scored pairs compete for their records."""

import itertools

import numpy as np
import pandas as pd
import pytest

import dpfci
from dpfci.errors import InputError
from dpfci.readers.loading import load_database
from tests.readers.both_ways import check, small_parts  # noqa: F401
from tests.readers.helpers import advice_in


@pytest.mark.parametrize("seed", range(6))
def test_a_record_holds_an_itemset_in_the_share_of_its_draws_that_do(seed):
    draws = np.random.default_rng(seed).random((1 + 3 * seed, 12, 4)) < 0.6
    database = dpfci.Database.from_draws(draws, labels=list("abcd"))
    result = dpfci.mine(database, 1, 0.01, kind="frequent")
    shares = [
        draws[..., ["abcd".index(item) for item in row["itemset"]]].all(axis=2).mean(axis=0) for row in result
    ]
    assert len(result) == 15 and np.allclose(result.transform(database).toarray().T, shares)
    assert len(database.row_probabilities) == sum(len(np.unique(draws[:, own], axis=0)) for own in range(12))
    frames = [pd.DataFrame(own, columns=list("abcd")).assign(id=range(12)) for own in draws]
    shuffled = frames[:1] + [own.sample(frac=1, random_state=0) for own in frames[1:]]
    assert dpfci.Database.from_draws(shuffled).fingerprint == database.fingerprint


def test_imputations_share_their_bins_and_may_differ_in_their_labels():
    first = pd.DataFrame({"mass": [1.5, 2.5, 3.5, 4.5], "colour": ["red", "red", "blue", "blue"]})
    second = first.assign(mass=[1.5, 2.5, 3.5, 0.5], colour=["red", "red", "blue", "green"])
    database = dpfci.Database.from_draws(iter([first, second]), bins=2, layout="attributes")
    assert repr(database) == "<Database: 4 transactions in 5 versions, 5 items, row probabilities>"
    assert (
        dict(zip(database.labels.to_pylist(), database.item_expected_supports, strict=True))["colour=green"]
        == 0.5
    )


@pytest.mark.parametrize(
    ("draws", "message"),
    [
        (np.ones((3, 2), bool), "must be a list of frames"),
        (pd.DataFrame({"a": [1]}), "must be a list of frames"),
        ([], "must be a list of frames"),
        (np.full((2, 3, 2), 0.25), r"draws\[0\]: .*has probabilities"),
        ([np.ones((3, 2), bool), np.ones((4, 2), bool)], r"draws\[1\]: it has 4 records and 2 items"),
        ([np.ones((3, 2), bool), np.ones((3, 3), bool)], r"draws\[1\]: it has 3 records and 3 items"),
        (
            [pd.DataFrame({"id": ids, "a": [True, False]}) for ids in ([1, 2], [1, 3])],
            "ids are not those of the first",
        ),
    ],
)
def test_bad_draws_are_refused(draws, message):
    with pytest.raises(InputError, match=message):
        dpfci.Database.from_draws(draws)


def pairs_of(rows):
    frame = pd.DataFrame(rows, columns=["id_l", "id_r", "probability"])
    return frame.assign(pair=[f"p{number}" for number in range(len(frame))])


def linked(frame):
    database = load_database(frame, links=["id_l", "id_r"], layout="attributes")
    supports = dict(zip(database.labels.to_pylist(), database.item_expected_supports, strict=True))
    return [supports[f"pair={name}"] for name in frame.pair]


def over_all_matchings(rows):
    totals, whole = np.zeros(len(rows)), 0
    for chosen in itertools.product([False, True], repeat=len(rows)):
        true = list(itertools.compress(rows, chosen))
        if all(len({row[side] for row in true}) == len(true) for side in (0, 1)):
            weight = np.prod([row[2] if own else 1 - row[2] for row, own in zip(rows, chosen, strict=True)])
            totals, whole = totals + weight * np.array(chosen), whole + weight
    return totals / whole


@pytest.mark.parametrize("seed", range(10))
def test_pairs_without_a_cycle_get_their_exact_probabilities(seed):
    rng, rows, sizes = np.random.default_rng(seed), [(0, 0, 0.6)], [1, 1]
    for side in rng.integers(0, 2, 8):
        ends = [rng.integers(size) for size in sizes]
        ends[side], sizes[side] = sizes[side], sizes[side] + 1
        rows.append((*ends, rng.random()))
    assert linked(pairs_of(rows)) == pytest.approx(over_all_matchings(rows), abs=1e-8)


def test_probabilities_of_just_0_and_1():
    rows = [(1, 1, 1), (1, 2, 0.9), (2, 1, 0.9), (2, 2, 0.5), (3, 3, 1), (4, 3, 1), (5, 5, 0), (6, 6, 1)]
    assert linked(pairs_of(rows)) == pytest.approx([1, 0, 0, 0.5, 0.5, 0.5, 0, 1], abs=1e-9)


def splink(rows=150):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"unique_id_l": rng.integers(0, 60, rows), "unique_id_r": rng.integers(0, 60, rows)})
    frame = frame.drop_duplicates().reset_index(drop=True)
    scores = rng.random(len(frame)).round(2)
    return frame.assign(
        match_weight=20 * scores - 10,
        match_probability=scores,
        match_key=0,
        state_l=rng.choice(["a", "b"], len(frame)),
    )


def test_splink_is_offered_links_and_reads_alike_in_parts(tmp_path):
    splink().to_csv(path := tmp_path / "pairs.csv", index=False)
    links = {"links": ["unique_id_l", "unique_id_r"]}
    for given, offered in (
        ({}, links | {"probability": "match_probability"}),
        ({"probability": "match_probability"}, links),
    ):
        with pytest.raises(InputError) as stop:
            dpfci.read(path, **given)
        assert advice_in(str(stop.value).partition("\nPass")[2])[0] == offered
    check(path, **links)
    database = dpfci.read(path, **links)
    assert (
        database.labels.to_pylist() == ["state_l=a", "state_l=b"]
        and len(database) == splink().unique_id_l.nunique()
    )
    result = dpfci.mine(database, 5)
    assert list(result.evaluate(splink())) == list(result.evaluate(database)) != []


@pytest.mark.parametrize(
    ("frame", "options", "message"),
    [
        (pairs_of([(1, 1, 0.5), (1, 1, 0.4)]), {}, "the pair of 1 and 1 comes twice"),
        (pairs_of([(1, 1, 0.5), (2, None, 0.4)]), {}, "column 'id_r': the record is missing"),
        (pairs_of([(1, 1, 0.5)]).drop(columns="probability"), {}, "needs the pairs' probabilities"),
        (pairs_of([(1, 1, 0.5)]), {"links": "id_l"}, "two columns of ids"),
        (pairs_of([(1, 1, 0.5)]), {"alternatives": "id_l"}, "leave out `alternatives`"),
    ],
)
def test_bad_links_are_refused(frame, options, message):
    with pytest.raises(InputError, match=message):
        load_database(frame, **{"links": ["id_l", "id_r"], "layout": "attributes"} | options)
