"""The commands that go on from itemsets to findings. They run in this process."""

import inspect

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy import sparse

import dpfci
from dpfci import cli
from dpfci.api import discovery
from dpfci.api.request import READING
from dpfci.api.rule_request import RULE_CHECKS
from dpfci.api.staging import MINING
from tests.correction.worlds import scored
from tests.findings import confounders
from tests.findings.samples import drawn
from tests.findings.test_contrast import planted


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for seed, name in enumerate(("train.csv", "test.csv")):
        planted(seed).to_csv(name, index=False)
    (tmp_path / "rows.txt").write_text("a b c : 0.9\n" * 3 + "b : 1\nd : 1\nd : 1\n")
    (tmp_path / "groups.txt").write_text("1\n1\n1\n0\n0\n0\n")


def run(line, status=0):
    done = CliRunner().invoke(cli.main, line.split(), catch_exceptions=False)
    assert done.exit_code == status, done.output
    return done


def test_every_option_is_a_flag():
    def flags(name):
        return {flag.name for flag in cli.main.commands[name].params} - {"file", "by_file"}

    shared = {*MINING, *READING} - {"client"}
    assert flags("discover") == {*discovery.OPTIONS, *READING, "alpha"} - {"client"}
    assert flags("rules") == {*shared, *RULE_CHECKS, "data"}
    assert flags("contrast") == {*shared, *inspect.signature(dpfci.contrast).parameters} - {"data", "options"}


def test_from_discoveries_and_rules_to_chosen_rows_pictures_and_reports(tmp_path):
    database, _ = drawn("certain", 3, rows=600, items=10)
    rows = np.split(np.array(database.labels.to_pylist())[database.items], database.offsets[1:-1])
    (tmp_path / "baskets.txt").write_text("".join(f"{' '.join(row)} : 0.99\n" for row in rows))
    for command, wanted in [
        ("discover baskets.txt", dpfci.discover("baskets.txt")),
        (
            "rules baskets.txt -k 5 -c 0.3 --alpha 5% --antecedent a",
            dpfci.mine_rules("baskets.txt", top_k=5, min_confidence=0.3, alpha=0.05, antecedent="a"),
        ),
    ]:
        assert len(run(command).stdout.splitlines()) - 1 == len(wanted) > 1
        run(f"{command} -o all.parquet")
        run("select all.parquet --where lift>1 --max-length 2 --sort lift --descending --top 2 -o two.csv")
        chosen = wanted.filter("lift>1", max_length=2).sort("lift", descending=True)[:2]
        assert list(dpfci.read_result("two.csv")) == list(chosen) != []
        run("plot two.csv -o two.svg --title Two")
        for line in (command, "plot all.parquet", "select two.csv", "evaluate two.csv baskets.txt"):
            run(f"{line} -o page.html --title Baskets")
            assert "<h1>Baskets</h1>" in (tmp_path / "page.html").read_text()
            (tmp_path / "page.html").unlink()
    assert "no report holds" in run("transform two.csv baskets.txt -o page.html", 2).stderr
    assert "--by has no meaning for the rules" in run("evaluate two.csv baskets.txt --by x", 2).stderr
    assert "--title is for a report" in run("discover baskets.txt --title Baskets", 2).stderr


def test_distinct_thins_a_contrast():
    every, distinct = (run(f"contrast train.csv --by label -s 5 {flag}") for flag in ("", "--distinct"))
    assert every.stdout.startswith(distinct.stdout) and "distinct findings only" in distinct.stderr
    assert len(distinct.stdout.splitlines()) == 2 < len(every.stdout.splitlines())


def test_rules_for_a_target_are_all_found():
    assert "a\tb\t" not in (plain := run("rules rows.txt -s 2")).stdout
    assert "for all rules, mine with --kind frequent" in plain.stderr and "dpfci form" in plain.stderr
    run("rules rows.txt -s 2 --consequent b --min-improvement 1% --min-rule-probability 0.9 -o r.csv")
    rules = pd.read_csv("r.csv")
    assert sorted(rules.antecedent) == ["a", "c"] and rules.probability.tolist() == pytest.approx([0.972] * 2)
    run("mine rows.txt -s 2 -o stored.csv")
    stored = run("rules stored.csv --data rows.txt --max-consequent 2 --min-rule-probability 0 -s 3").stdout
    assert "a\tb c\t" in stored and "\t0.72" in stored


def test_from_a_contrast_to_held_out_rows_features_and_a_picture():
    assert (
        "over"
        in run("contrast train.csv --by label -s 5 --permutations 199 --alpha 1% -o found.parquet").stderr
    )
    found = dpfci.contrast("train.csv", "label", 5, permutations=199, alpha=0.01)
    assert list(dpfci.read_result("found.parquet")) == list(found) != []
    run("evaluate found.parquet test.csv -o again.jsonl")
    assert list(dpfci.read_result("again.jsonl")) == list(found.evaluate("test.csv"))
    run("plot found.parquet -o found.svg")
    run("transform found.parquet test.csv --ignore label -o features.npz")
    features = found.transform("test.csv", ignore="label")
    assert (sparse.load_npz("features.npz") != features).nnz == 0
    run("transform found.parquet test.csv --ignore label -o features.csv")
    table = pd.read_csv("features.csv")
    first = table[table.itemset == "a b"]
    assert len(table) == features.nnz and features.toarray()[first.transaction, 0] == pytest.approx(
        first.probability
    )
    assert "holds features" in run("plot features.csv -o f.png", 2).stderr


def test_evaluate_itemsets_and_groups_from_a_file():
    run("mine rows.txt -s 2 -o stored.parquet")
    run("evaluate stored.parquet rows.txt -s 50% -o again.parquet")
    assert list(dpfci.read_result("again.parquet")) == list(dpfci.mine("rows.txt", 2).evaluate("rows.txt", 3))
    assert "a b c\t1\t" in run("contrast rows.txt --by-file groups.txt -s 2 --alpha 0.5").stdout


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("contrast train.csv -s 5", "give --by"),
        ("contrast train.csv -s 5 --by label --by-file groups.txt", "do not go together"),
        ("contrast rows.txt -s 2 --format dpfci --by label", "--by-file"),
        ("contrast rows.txt -s 2 --by-file none.txt", "cannot read the groups"),
        ("contrast rows.txt -s 2 --by-file groups.txt -o groups.txt", "would replace the input"),
        ("evaluate stored.csv rows.txt --by label", "--by has no meaning"),
        ("evaluate stored.csv rows.txt -o stored.csv", "would replace the input"),
        ("transform stored.csv rows.txt -o none/f.npz", "none"),
        ("rules rows.txt -s 2 --consequent q", "--consequent: item 'q'"),
    ],
)
def test_bad_flags(line, message):
    run("mine rows.txt -s 2 -o stored.csv")
    assert message in run(line, 2).stderr


def test_fair_contrasts_and_the_stops_that_offer_them():
    frame, _ = confounders.subjects_by_age(np.random.default_rng(0), 0.7)
    frame.assign(level=frame.ill + frame.subject / 100).to_csv("visits.csv", index=False)
    search = "contrast visits.csv -s 10 --kind frequent --max-length 2"
    stop = run(f"{search} --by ill --ignore level --ignore subject --ignore age", 2).stderr
    assert "Pass --blocks subject if" in stop and "Or pass --blocks false if" in stop
    assert (
        "Pass --outcome level in"
        in run(f"{search} --by level --ignore ill --blocks subject --strata age", 2).stderr
    )
    assert (
        "in 80 blocks"
        not in run(f"{search} --by ill --ignore level --strata age --ignore subject --blocks false").stderr
    )
    run(f"{search} --outcome level --ignore ill --blocks subject --strata age -o found.parquet")
    again = run("evaluate found.parquet visits.csv")
    assert (
        again.stdout.startswith("itemset\tmean\tmean_elsewhere") and "in 80 blocks of subject" in again.stderr
    )


def test_truth_on_the_command_line(tmp_path):
    scores, truth = scored(0, 500)
    scores.to_csv("scores.csv", index=False)
    truth.sample(100, random_state=0).to_csv("checked.csv", index=False)
    assert (
        run("mine scores.csv -s 50 --truth checked.csv")
        .stdout.splitlines()[0]
        .endswith("verified_probability")
    )
    assert (
        "furthest from independence"
        in run("info scores.csv -s 50 --truth checked.csv --plot trust.png").stdout
    )
    assert (tmp_path / "trust.png").exists() and "give --truth too" in run(
        "info scores.csv --plot a.png", 2
    ).stderr
