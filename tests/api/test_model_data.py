"""A file with versions, rival labels and both sorts of probability goes through every entry point."""

import csv
import io

import pytest
from click.testing import CliRunner

import dpfci
from dpfci.cli import main
from tests.engines.model_cases import EXAMPLE
from tests.oracle import Worlds

TABLE = "who,prob,a,b,c\n1,0.6,1,0.5,0.5\n2,0.9,1,0.9,0.1\n3,1,0.5,0,1\n1,0.3,0.8,1,0\n"
READING = {"alternatives": "who", "exclusive": [["b", "c"]]}
FLAGS = ["example.csv", "--alternatives", "who", "--exclusive", "b,c"]
CLOSED = {"a": 0.6021, "b": 0.0486, "c": 0.1815, "ab": 0.4374, "ac": 0.195}


@pytest.fixture(autouse=True)
def example(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "example.csv").write_text(TABLE)


def closed(**options):
    found = dpfci.mine("example.csv", "60%", 0, kind="closed", **READING, **options)
    return {"".join(row["itemset"]): round(row["probability"], 6) for row in found}


def run(command, *flags):
    done = CliRunner().invoke(main, [command, *FLAGS, *flags])
    assert done.exit_code == 0, done.stderr
    return done


def test_narrowing_top_k_and_checkpoints():
    assert closed() == closed(checkpoint="saved") == closed(checkpoint="saved") == CLOSED
    assert closed(include="b") == {"b": 0.0486, "ab": 0.4374}
    assert closed(exclude="a", max_length=1) == {"b": 0.0486, "c": 0.1815}
    assert closed(include=["b", "c"]) == {}
    assert list(closed(top_k=2)) == ["a", "b"]
    with pytest.raises(dpfci.InputError, match="checkpoint"):
        dpfci.mine(
            "example.csv", 2, 0, kind="closed", alternatives="who", exclusive=False, checkpoint="saved"
        )


def test_explain_and_describe():
    why = dpfci.explain("example.csv", ["a", "b"], 2, 0, kind="closed", **READING)
    assert why.probability == pytest.approx(CLOSED["ab"])
    assert dict(why.transactions) == pytest.approx({"1": 0.54, "2": 0.81})
    assert dpfci.explain("example.csv", ["b", "c"], 1, **READING).probability == 0
    described = dpfci.describe("example.csv", min_support=[2], min_probability=0.3, kind="closed", **READING)
    assert described.counts == [(2, 2, "exactly")]


def test_the_command_line(tmp_path):
    definition = ["-s", "2", "-p", "0.1", "--kind", "closed"]
    assert (
        "rivals {'b', 'c'}, 4 rows as versions of 3 records" in run("mine", *definition, "-o", "r.csv").stderr
    )
    assert "0.4374" in run("explain", "a", "b", *definition).stdout
    assert "Transactions: 3;" in run("info", "-s", "2").stdout
    assert CliRunner().invoke(main, ["plot", "r.csv", "-o", "r.png"]).exit_code == 0
    worlds = Worlds(*EXAMPLE)
    rules = list(csv.DictReader(io.StringIO(run("rules", *definition, "-c", "0").stdout), delimiter="\t"))
    assert len(rules) == 4
    for rule in rules:
        sides = [frozenset(rule[side].split()) for side in ("antecedent", "consequent")]
        confidence = sum(worlds.chances(sides[0] | sides[1])) / sum(worlds.chances(sides[0]))
        assert float(rule["confidence"]) == pytest.approx(confidence)
