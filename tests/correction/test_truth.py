"""A checked sample corrects the scores, and its intervals come true."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import dpfci
from dpfci.correction import correcting
from dpfci.errors import InputError
from dpfci.readers.loading import load_database
from tests.correction.worlds import count, scored, softmax
from tests.readers.both_ways import check, small_parts  # noqa: F401

VERIFIED = ["verified_support", "verified_low", "verified_high", "verified_probability"]


def over_samples(scores, truth, min_support, samples, size=300, table=None):
    """Return the true supports of the frequent itemsets, and their values after each random sample."""
    frequent = dpfci.mine(truth if table is None else table, min_support, kind="frequent", max_length=3)
    database = load_database(scores)
    tables = [
        frequent.evaluate(database, truth=truth.sample(size, random_state=seed)).to_pandas()
        for seed in range(samples)
    ]
    values = {name: np.array([own[name] for own in tables]) for name in ["expected_support", *VERIFIED]}
    return frequent.to_pandas()["count"].to_numpy(), pd.Series(values)


def alone(true, records, size):
    """Return the width of the normal interval from the checked records alone."""
    return 3.92 * np.sqrt(true * (records - true) / size * (1 - size / records))


@pytest.mark.parametrize(
    ("sharpness", "overconfidence", "widest"),
    [(0.01, 1, 1.05), (1, 8, 1), (2, 1, 0.8), (2, -1, 0.8), (4, 1, 0.45)],
)
def test_intervals_cover_and_estimates_are_right_on_average(sharpness, overconfidence, widest):
    """Scores that are mere noise add a little to the width, since the model takes some of it for a signal."""
    true, found = over_samples(*scored(0, 3000, 6, sharpness, overconfidence), 120, samples=40)
    assert ((found.verified_low <= true) & (true <= found.verified_high)).mean() >= 0.9
    assert (found.verified_high - found.verified_low).mean() <= widest * alone(true, 3000, 300).mean()
    errors = found.verified_support - true
    assert (abs(errors.mean(axis=0)) <= 4 * errors.std(axis=0) / 40**0.5 + 1).all()
    assert abs(found.expected_support.mean() / true.mean() - 1) < 0.1


def test_itemsets_that_the_sample_never_saw_get_honest_intervals():
    for sharpness in (0.01, 2, 6):
        true, found = over_samples(*scored(1, 6000, 8, sharpness, 2, share=0.006), 2, samples=20)
        assert (
            np.median(true) < 40
            and ((found.verified_low <= true) & (true <= found.verified_high)).mean() >= 0.93
        )
        assert (found.verified_high - found.verified_low).mean() < 2 * 4 * 6000 / 300


def test_probabilities_come_true_where_those_of_the_scores_do_not():
    scores, truth = scored(0, 3000, 8, 1, 1)
    scores.iloc[:, 1:] **= 0.5
    rates = []
    for samples, column in ((range(30), "verified_probability"), ([None], "frequent_probability")):
        checked = (
            {} if seed is None else {"truth": truth.sample(300, random_state=seed)} for seed in samples
        )
        rows = [row for own in checked for row in dpfci.mine(scores, 210, 0.5, kind="frequent", **own)]
        rates.append(np.mean([count(truth, row["itemset"]) >= 210 for row in rows if row[column] >= 0.99]))
    assert rates[0] >= 0.98
    assert rates[1] < 0.9


@pytest.mark.parametrize("kind", ["closed", "support-closed", "maximal", "frequent"])
def test_checking_every_record_gives_the_truth(kind):
    scores, truth = scored(0, 200)
    found = list(dpfci.mine(scores, 10, kind=kind, truth=truth.sample(frac=1, random_state=0)))
    assert [[*map(row.get, ["itemset", *VERIFIED])] for row in sorted(found, key=str)] == [
        [row["itemset"], *[row["count"]] * 3, 1] for row in sorted(dpfci.mine(truth, 10, kind=kind), key=str)
    ]


def test_the_estimate_against_its_definition():
    scores, truth = scored(0, 500)
    checked = truth.sample(100, random_state=0).sort_index()
    database = dpfci.Database.from_frame(scores, truth=checked)
    result = dpfci.mine(database, 20, kind="frequent")
    features = result.transform(database).toarray()
    for place, row in enumerate(result):
        words = np.bitwise_and.reduce(database.sample.words[list(database.codes(row["itemset"]))])
        held_out = np.array([bin(word & (1 << 63) - 1).count("1") / 63 for word in words.tolist()])
        y = checked[row["itemset"]].all(axis=1).to_numpy()
        assert (features[checked.index, place] == y).all()
        assert row["verified_support"] == pytest.approx(
            features[:, place].sum() + 400 * (y - held_out).mean()
        )


def test_rivals_stay_rivals():
    scores, truth = softmax(0)
    database = dpfci.Database.from_frame(scores, truth=truth.sample(300, random_state=0))
    assert set(np.diff(database.offsets)) == {1}
    true, found = over_samples(scores, truth, 1, samples=30, table=pd.get_dummies(truth.label))
    assert ((found.verified_low <= true) & (true <= found.verified_high)).mean() >= 0.9
    checked = truth.sample(300, random_state=0)
    for form in (checked.rename(columns={"label": "animal"}), checked.set_index("id").label):
        assert load_database(scores, truth=form).fingerprint == database.fingerprint
    assert (
        load_database(scores.drop(columns="id"), truth=checked.label.rename(None)).fingerprint
        == database.fingerprint
    )
    both = pd.get_dummies(truth.set_index("id").label).assign(l000=True).head(100)
    with pytest.raises(InputError, match=r"has the rival labels 'l000', 'l00.' together"):
        dpfci.mine(scores, 10, truth=both)


def test_whole_rows_keep_their_items_together():
    rng = np.random.default_rng(0)
    rows = [rng.choice(list("abcdefghijklmnopqrst"), 8, replace=False).tolist() for _ in range(3000)]
    scores = rng.random(3000)
    truth = pd.DataFrame(
        {"items": [row if rng.random() < own**2 else [] for row, own in zip(rows, scores, strict=True)]}
    )
    database = dpfci.Database.from_rows(rows, scores)
    frequent = dpfci.mine(truth, 55, kind="frequent", min_length=3)
    true, found = (
        own.to_pandas()
        for own in (frequent, frequent.evaluate(database, truth=truth.sample(500, random_state=0)))
    )
    assert len(true) > 50 and 0.75 < found.expected_support.sum() / true["count"].sum() < 1.1
    assert (
        dpfci.mine(database, 500, truth=truth.sample(100, random_state=0)).provenance.options["kind"]
        == "closed"
    )


def test_a_thousand_labels():
    scores, truth = scored(0, 1500, 1000, 5, 2, share=0.004)
    result = dpfci.mine(scores, 6, 0.5, kind="frequent", truth=truth.sample(300, random_state=0))
    assert len(result) > 400
    assert (
        np.mean(
            [row["verified_low"] <= count(truth, row["itemset"]) <= row["verified_high"] for row in result]
        )
        > 0.9
    )


def test_every_form_of_the_same_sample_gives_the_same_bits(tmp_path, monkeypatch):
    scores, truth = scored(0, 400)
    checked = truth.sample(60, random_state=0)
    expected = load_database(scores, truth=checked).fingerprint
    checked.to_csv(tmp_path / "t.csv", index=False, sep=";")
    long = checked.melt("id", var_name="label")
    long = long.assign(label=long.label.where(long.value)).drop(columns="value")
    by_index = checked.set_index("id")
    typed = checked.assign(id=checked.id.astype(float).astype(str), Remarks="seen twice").rename(
        columns=str.upper
    )
    for form in (
        tmp_path / "t.csv",
        typed,
        long.assign(notes="fine"),
        by_index,
        checked[::-1],
        dpfci.Database.from_frame(checked),
    ):
        assert load_database(scores, truth=form).fingerprint == expected
    unnamed = [own.drop(columns="id") for own in (scores, checked)]
    assert load_database(unnamed[0], truth=unnamed[1]).fingerprint == expected
    renamed = [own.rename(columns={"id": "photo"}) for own in (scores, checked)]
    assert load_database(renamed[0], transaction="photo", truth=renamed[1]).fingerprint == expected
    for matrix in (unnamed[0].to_numpy(), sparse.csr_array(unnamed[0].to_numpy())):
        assert (
            dpfci.Database.from_frame(matrix, labels=unnamed[0].columns, truth=unnamed[1]).fingerprint
            == expected
        )
    assert len(load_database(unnamed[0], truth=truth.drop(columns="id").head(50))) == 400
    monkeypatch.setattr(correcting, "_RECORDS_AT_ONCE", 7)
    assert load_database(scores, truth=checked).fingerprint == expected
    scores.to_csv(tmp_path / "s.csv", index=False)
    parted = check(tmp_path / "s.csv", truth=checked)
    assert (parted.origin.sample.words == load_database(scores, truth=checked).sample.words).all()


@pytest.mark.parametrize("name", ["r.parquet", "parts/", "r.csv", "r.jsonl", "r.txt"])
def test_the_verified_columns_are_the_same_anywhere(tmp_path, client, name):
    scores, truth = scored(0, 400)
    scores.to_parquet(tmp_path / "s.parquet", row_group_size=100)
    options = {"min_support": 20, "truth": truth.sample(60, random_state=0)}
    expected = dpfci.mine(scores, workers=1, **options)
    assert expected.columns[-4:] == VERIFIED and "support-closed" in expected.summary()
    for where in ({"client": client, "sharded": True}, {"workers": 2, "checkpoint": tmp_path / "saved"}):
        dpfci.mine(tmp_path / "s.parquet", output=f"{tmp_path}/{name}", **options, **where)
        stored = dpfci.read_result(f"{tmp_path}/{name}")
        assert list(stored) == list(expected)
    first = max(expected, key=lambda row: row["probabilistic_support"])
    texts = [text.get_text() for axes in stored.plot(min_length=1).axes for text in axes.texts]
    assert f"{first['verified_low']:,.0f} to {first['verified_high']:,.0f}" in texts
    assert list(stored.rules(0.5, data=scores, truth=options["truth"])) == list(expected.rules(0.5)) != []


def test_rules_and_contrasts_use_the_corrected_data():
    scores, truth = scored(0, 3000, 4, 1.5)
    checked = truth.sample(400, random_state=0)
    rules = dpfci.mine_rules(scores, 100, consequent="l001", max_length=2, min_confidence=0.7, truth=checked)
    assert [(rule["antecedent"], round(rule["confidence"], 1)) for rule in rules] in (
        [(["l000"], 0.8)],
        [(["l000"], 0.9)],
    )
    found = dpfci.contrast(scores.assign(ill=truth.l002), "ill", 100, truth=checked.assign(ill=truth.l002))
    assert "corrected by 400" in found.summary() and {"l002", "l003"} >= set(next(iter(found))["itemset"])


def test_detections_with_a_site_and_checked_records_that_have_no_row():
    scores, truth = scored(0, 600, 4, 3)
    long = scores.melt("id", var_name="label", value_name="score").query("score > 0.5")
    long = long.assign(site=np.where(long.id % 2, "north", "south"))
    checked = truth.sample(100, random_state=0)
    with pytest.raises(InputError, match=r"match no record of the data.*give `total`"):
        dpfci.mine(long, 20, context="site", truth=checked)
    covered = 0
    for seed in range(40):
        checked = truth.sample(100, random_state=seed)
        result = dpfci.mine(long, 20, kind="frequent", context="site", total=600, truth=checked)
        rows = {" ".join(row["itemset"]): row for row in result}
        assert rows["site=north"]["verified_support"] == long.id[long.site == "north"].nunique()
        covered += (
            rows["l000 l001"]["verified_low"]
            <= count(truth, ["l000", "l001"])
            <= rows["l000 l001"]["verified_high"]
        )
    assert covered >= 35


def test_only_windows_with_a_row_count_as_checked():
    scores, truth = scored(0, 400, 4)

    def windows(frame):
        long = frame.melt("id", var_name="label", value_name="score")
        return long.assign(recording=long.id // 40, start=long.id % 40 * 60).drop(columns="id")

    checked = windows(truth.sample(50, random_state=0))
    checked = checked.assign(label=checked.label.where(checked.score)).drop(columns="score")
    database = load_database(windows(scores), transaction="recording", window={"start": 60}, truth=checked)
    assert "corrected by 50 checked records" in database.reading


SCORES, TRUTH = scored(0, 2000)
CHECKED = TRUTH.sample(200, random_state=0)


@pytest.mark.parametrize(
    ("truth", "message"),
    [
        (
            CHECKED.assign(id=CHECKED.id + 10_000),
            "200 of the 200 ids in `truth` match no record.*like '0', '1'",
        ),
        (CHECKED.assign(id=[-5, *CHECKED.id[1:]]), "1 of the 200 ids in `truth` match no record.*'-5'"),
        (CHECKED.drop(columns="id"), "lacks the data's column of ids, 'id'"),
        (CHECKED.drop(columns="id").to_numpy(), "lacks the data's column of ids"),
        (pd.concat([CHECKED, CHECKED[:1]]), "more than once"),
        (CHECKED.rename(columns={"l000": "L0"}), "labels that the data lacks: 'L0'"),
        (CHECKED.drop(columns="l003"), "says nothing of the labels 'l003'"),
        (CHECKED.head(12), "only 12 records: check 30 at least"),
        (CHECKED.assign(**dict.fromkeys(CHECKED.columns[1:], False)), "no record of `truth` has any item"),
        (SCORES.head(100), "`truth` has probabilities"),
        (CHECKED.assign(l001=[None, *CHECKED.l001[1:]]), "unknown cells for 'l001'"),
        (TRUTH.loc[SCORES.l002.nlargest(200).index], "not a random sample.*its score of 'l002'"),
        (TRUTH.loc[(SCORES.iloc[:, 1:] - 0.5).abs().sum(axis=1).nsmallest(200).index], "not a random sample"),
        ("nowhere.csv", "`truth`: nowhere.csv"),
    ],
)
def test_a_bad_sample_is_refused(truth, message):
    with pytest.raises(InputError, match=message):
        dpfci.mine(SCORES, 100, truth=truth)


def test_certain_columns_need_no_checking_and_keep_their_unknown_cells():
    sex = np.where(TRUTH.l000, "f", "m")
    scores = SCORES.assign(sex=np.where(SCORES.id % 2, sex, None))
    rules = dpfci.mine_rules(scores, 50, consequent="sex=f", max_length=2, truth=CHECKED)
    assert next(rule for rule in rules if rule["antecedent"] == ["l000"])["confidence"] > 0.9
    with pytest.raises(InputError, match="says nothing of the labels 'l003'"):
        dpfci.mine(scores, 100, truth=CHECKED.drop(columns="l003"))


def test_explain_gives_the_row_of_the_result():
    row = next(iter(dpfci.mine(SCORES, 300, kind="frequent", min_length=2, truth=CHECKED)))
    why = dpfci.explain(SCORES, row["itemset"], 300, kind="frequent", truth=CHECKED)
    assert [why.values[name] for name in VERIFIED] == pytest.approx([row[name] for name in VERIFIED])
    assert "verified_low" in why.to_text()


def test_a_sample_is_used_once_and_is_never_overwritten(tmp_path):
    database = dpfci.Database.from_frame(SCORES, truth=CHECKED)
    with pytest.raises(InputError, match="corrected already"):
        dpfci.mine(database, 100, truth=CHECKED)
    rows = {tuple(row["itemset"]): row for row in dpfci.mine(database, 100, kind="frequent")}
    fewer = list(dpfci.mine(database, 100, kind="frequent", ignore="l002"))
    assert fewer and all(
        row["verified_low"] == pytest.approx(rows[tuple(row["itemset"])]["verified_low"]) for row in fewer
    )
    CHECKED.to_csv(path := tmp_path / "checked.csv", index=False)
    for function in (dpfci.mine, dpfci.mine_rules):
        with pytest.raises(InputError, match="would replace the input"):
            function(SCORES, 100, truth=path, output=path)


def test_the_description_says_how_far_the_scores_can_be_trusted(tmp_path):
    scores = SCORES.assign(l004=SCORES.l004**0.2)
    description = dpfci.describe(scores, 500, truth=TRUTH.sample(1000, random_state=0))
    worst, *others = description.calibration
    assert (
        worst.label == "l004"
        and worst.expected > 1.5 * worst.seen
        and max(own.deviations for own in others) < 3.5
    )
    assert {own.labels for own in description.dependence[:3]} == {
        ("l000", "l001"),
        ("l002", "l003"),
        ("l004", "l005"),
    }
    assert "the scores of 1 of 6 labels are off" in repr(description) and "3 of them beyond chance" in repr(
        description
    )
    titles = [axes.get_title() for axes in description.plot(tmp_path / "trust.png").axes]
    assert titles[0] == "l004" and (tmp_path / "trust.png").exists()
    with pytest.raises(InputError, match="give `truth`"):
        dpfci.describe(scores, 500).plot()
