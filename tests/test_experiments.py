"""The paper's systems agree with the oracle, and each runs without the pruning that it names."""

import math
import random

import pandas as pd
import pytest

import dpfci
from dpfci.engines.options import Options
from scripts.experiments import __main__ as command
from scripts.experiments import measuring, systems
from tests import oracle

EPSILON, DELTA = 0.02, 1e-6
TABLE_II = (["abcd", "abc", "abc", "abcd"], [0.9, 0.6, 0.7, 0.9])
PRUNINGS = {"chernoff_prunings", "superset_prunings", "subset_prunings", "bound_prunings"}
WITHOUT = {
    "MPFCI": set(),
    "NoCH": {"chernoff_prunings"},
    "NoSuper": {"superset_prunings"},
    "NoSub": {"subset_prunings"},
    "NoBound": {"bound_prunings"},
    "BFS": {"superset_prunings", "subset_prunings"},
    "Naive": PRUNINGS,
}


def run(system, rows, probabilities, min_support, threshold, time_limit=60):
    database = dpfci.Database.from_rows([list(row) for row in rows], probabilities)
    options = Options(min_support, threshold, epsilon=EPSILON, delta=DELTA)
    return systems.run(system, database, options, time_limit)


def random_case(seed):
    chance = random.Random(seed)
    rows = [chance.sample("abcdef", chance.randint(0, 6)) for _ in range(chance.randint(2, 8))] + [[*"ab"]]
    # Rare items that sort first move the others into a second word of bits.
    rows.append([f"A{item}" for item in range(62)] if seed % 3 == 0 else [])
    values = chance.choice([[0.0, 0.5, 1.0], [0.1, 0.3, 0.6, 0.9, 0.95], [0.4, 0.5, 0.6]])
    probabilities = [chance.choice(values) for _ in rows]
    return rows, probabilities, chance.randint(1 + (seed % 3 == 0), 3), chance.choice([0.05, 0.2, 0.5, 0.8])


@pytest.mark.parametrize("system", WITHOUT)
def test_a_system_finds_the_oracles_itemsets(system):
    sampled = compared = 0
    for seed in range(150):
        rows, probabilities, min_support, threshold = random_case(seed)
        truth = oracle.closed_probabilities(rows, probabilities, min_support)
        outcome = run(system, rows, probabilities, min_support, threshold)
        assert {x for x, p in truth.items() if p > threshold + EPSILON} <= outcome.itemsets.keys(), seed
        for itemset, value in outcome.itemsets.items():
            assert value > threshold
            assert value == pytest.approx(truth.get(itemset, 0.0), abs=EPSILON), seed
        sampled, compared = sampled + outcome.counters["sampled"], compared + len(outcome.itemsets)
    assert sampled > 0 and compared > 100


@pytest.mark.parametrize("system", WITHOUT)
def test_a_system_lacks_just_the_prunings_that_it_names(system):
    # Table II, and an item e that is too rarely frequent.
    case = ["abcd", "abc", "abce", "abcd", "e"], [0.9, 0.6, 0.7, 0.9, 0.1], 2, 0.8
    counters, full = run(system, *case).counters, run("MPFCI", *case).counters
    assert {name for name in PRUNINGS if counters[name] == 0} == WITHOUT[system]
    # The work that a pruning would save is really done.
    saves = {"chernoff": "recurrences", "superset": "recurrences", "subset": "nodes", "bound": "samples"}
    for pruning in WITHOUT[system]:
        work = saves[pruning.removesuffix("_prunings")]
        assert counters[work] > full[work]


def test_the_search_takes_the_path_of_the_papers_fig_4():
    outcome = run("MPFCI", *TABLE_II, 2, 0.8)
    assert outcome.itemsets == pytest.approx({frozenset("abc"): 0.8754, frozenset("abcd"): 0.81})
    # a, ab, abc and abcd, with subset pruning at the first two; and b, c and d, which superset pruning ends.
    counts = [outcome.counters[name] for name in ("nodes", "subset_prunings", "superset_prunings")]
    assert counts == [7, 2, 3]


def test_naive_draws_the_papers_number_of_samples_for_each_frequent_itemset():
    counters = run("Naive", *TABLE_II, 2, 0.8).counters
    events = [4 - len(itemset) for itemset in oracle.frequent(*TABLE_II, 2, 0.8)]
    samples = [4 * count * math.log(2 / DELTA) / EPSILON**2 for count in events]
    assert counters["nodes"] == len(events) == 15
    assert counters["samples"] == sum(64 * math.ceil(count / 64) for count in samples)


def test_nobound_samples_a_gap_that_is_as_good_as_never_empty():
    case = ["a"] * 2000 + ["ab"] * 100, [0.5] * 2100, 10, 0.8
    assert run("MPFCI", *case).counters["samples"] == 0
    outcome = run("NoBound", *case)
    assert outcome.counters["sampled"] == 1
    assert outcome.itemsets == pytest.approx({frozenset("a"): 1.0, frozenset("ab"): 1.0})


def test_the_time_limit_ends_a_search_of_a_trillion_itemsets():
    assert run("Naive", [range(40)] * 3, [0.9] * 3, 1, 0.5, time_limit=0.05).itemsets is None


def test_precision_and_recall():
    numbers = measuring.agreement({"a", "b", "c", "x"}, {"a", "b", "c", "y", "z", "w"})
    assert [numbers[name] for name in ("precision", "recall", "false", "missed")] == [0.75, 0.5, 1, 3]


def test_the_command_writes_a_figure_and_marks_its_time_outs(tmp_path):
    command.main(["--out", str(tmp_path), "--only", "fig05", "--time-limit", "0.02"])
    assert (tmp_path / "fig05.png").read_bytes().startswith(b"\x89PNG")
    table = pd.read_csv(tmp_path / "fig05.csv")
    assert set(table.system) == {"MPFCI", "Naive", "dpfci"}
    assert set(table.status) == {"finished", "timed out", "skipped"}
    assert table.itemsets.notna().equals(table.status == "finished")


def test_a_folder_without_the_data_is_refused_before_any_work(tmp_path, capsys):
    with pytest.raises(SystemExit, match="2"):
        command.main(["--data", str(tmp_path), "--out", str(tmp_path / "figures")])
    assert "mushroom.txt.gz" in capsys.readouterr().err
    assert not (tmp_path / "figures").exists()
