"""A result reads new data as it read the data that it was mined from."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.utils.estimator_checks import check_estimator

import dpfci
from dpfci import InputError, ItemsetFeatures


@pytest.fixture(scope="module")
def frame():
    """Any ten rows alone would be read otherwise: with other bins, other sorts of column, and no rivals."""
    draw, rows = np.random.default_rng(5), 800
    frame = pd.DataFrame(draw.dirichlet([1, 1, 1], rows), columns=["cat", "dog", "fox"])
    frame["sky"] = draw.choice(["sun", "rain"], rows)
    frame["speed"] = np.sort(draw.exponential(5, rows))
    frame["wet"] = np.where(np.arange(rows) < 10, 1.0, draw.uniform(0.5, 1, rows))
    frame["mass"] = np.where(np.arange(rows) < 10, 3.0, draw.normal(4, 1, rows))
    return frame


@pytest.fixture(scope="module")
def result(frame):
    return dpfci.mine(frame, "20%", kind="frequent")


def features(result, data, **options):
    return result.transform(data, **options).toarray()


def test_a_few_rows_get_the_features_that_they_get_within_their_frame(frame, result, tmp_path):
    whole = features(result, frame)
    result.write(tmp_path / "r.parquet")
    frame[:10].to_csv(tmp_path / "a.csv", index=False)
    assert whole[:10].any() and len(result) > 10
    for own in (result, dpfci.read_result(tmp_path / "r.parquet"), pickle.loads(pickle.dumps(result))):
        for data in (frame[:10], frame[:10][frame.columns[::-1]], tmp_path / "a.csv"):
            assert np.allclose(features(own, data), whole[:10], rtol=1e-12, atol=0)
        assert np.array_equal(features(own, frame[5:6]), whole[5:6])


def test_options_are_kept_and_may_be_changed():
    rows = pd.DataFrame({"bill": [1, 1, 2, 2, 3], "what": list("ababa"), "p": [0.5, 1, 0.75, 1, 1]})
    result = dpfci.mine(rows, 1, 0.1, kind="frequent", transaction="bill", item="what", probability="p")
    whole = features(result, rows)
    assert np.array_equal(features(result, rows[4:]), whole[2:])
    assert np.array_equal(features(result, rows.rename(columns={"what": "sku"}), item="sku"), whole)
    with pytest.raises(InputError, match="'sku'"):
        result.transform(rows.rename(columns={"what": "sku"}))


def test_rules_read_their_data_in_the_same_way(frame, result, tmp_path):
    result.write(tmp_path / "r.parquet")
    stored = dpfci.read_result(tmp_path / "r.parquet").rules(0.3, data=frame).to_pandas()
    assert len(stored) and stored.astype(str).equals(result.rules(0.3).to_pandas().astype(str))


def test_a_share_stays_a_share(frame, result):
    part = frame[::4]
    by_share, by_count = (result.evaluate(part, min_support=own).to_pandas() for own in (None, 40))
    assert by_share.astype(str).equals(by_count.astype(str))
    assert by_share["frequent_probability"].max() > 0.9
    counted = dpfci.mine(frame, 160, kind="frequent").evaluate(part).to_pandas()
    assert (counted["frequent_probability"] < 0.5).sum() > (by_share["frequent_probability"] < 0.5).sum()


def test_data_with_none_of_the_items_is_an_error():
    result, other = dpfci.mine([["a", "b"], ["a"]], 1), [["x", "y"], ["x"]]
    for call in (result.evaluate, result.transform):
        with pytest.raises(InputError, match="none of"):
            call(other)


@pytest.mark.filterwarnings("ignore:X does not have valid feature names", "ignore:X has feature names")
def test_a_frame_and_its_array_give_the_same_features(frame):
    scores = frame[["cat", "dog", "fox", "wet"]]
    for table in (scores, frame):
        fitted = ItemsetFeatures("20%", kind="frequent").fit(table)
        assert fitted.n_features_in_ == table.shape[1] and list(fitted.feature_names_in_) == list(table)
        whole = fitted.transform(table).toarray()
        assert whole.any() and np.array_equal(fitted.transform(table.to_numpy()).toarray(), whole)
    on_array = ItemsetFeatures("20%", kind="frequent").fit(scores.to_numpy())
    assert np.array_equal(
        on_array.transform(scores).toarray(), on_array.transform(scores.to_numpy()).toarray()
    )
    with pytest.raises(ValueError, match="3 features"):
        on_array.transform(scores.to_numpy()[:, :3])
    with pytest.raises(ValueError, match="feature names"):
        fitted.transform(frame.rename(columns={"cat": "cow"}))


def test_set_output(frame):
    features = clone(ItemsetFeatures("20%", kind="frequent").set_output(transform="pandas"))
    table = features.fit(frame).transform(frame[3:9])
    assert list(table) == list(features.get_feature_names_out()) and list(table.index) == list(range(3, 9))


EXCEPTIONS = {
    "check_no_attributes_set_in_init": "The check does not see parameters that come as **options.",
    "check_do_not_raise_errors_in_init_or_set_params": "A misspelled option is refused at once.",
    "check_transformer_data_not_an_array": "A list of lists holds each row's items, and is not a matrix.",
}


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_scikit_learns_checks():
    """The checks pass matrices of any numbers, so these are taken as amounts."""
    features = ItemsetFeatures(1, 0.01, kind="frequent", quantity=True, max_length=2)
    results = check_estimator(features, expected_failed_checks=EXCEPTIONS)
    assert sum(own["status"] == "passed" for own in results) > 35
