"""The real searches resume: after a tuning, from damaged parts, and from checkpoints of format 1."""

import json
import random
import re
import shutil
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

import dpfci
from dpfci.engines.protocol import Ordering
from dpfci.engines.rows import goal as rows_goal
from dpfci.engines.rows.plan import RowsPlan
from dpfci.engines.support import plan as support_plan
from dpfci.engines.thresholds import SupportModel
from dpfci.scheduling import threads
from dpfci.scheduling.frontier import BudgetRange
from dpfci.scheduling.journal import FILE_NAME, Journal

FORMAT_1 = Path(__file__).parent / "format1"
KINDS = ["closed", "support-closed", "frequent", "maximal", "closed on items"]


@pytest.fixture(autouse=True)
def short_tasks(monkeypatch):
    monkeypatch.setattr(threads, "BUDGETS", BudgetRange(5_000, 5_000))
    monkeypatch.setattr(threads, "PART_BUDGETS", BudgetRange(50_000, 50_000))


def held(capsys):
    """The itemsets that the last run said it had saved."""
    return int([0, *re.findall(r"which holds ([\d,]+)", capsys.readouterr().err.replace(",", ""))][-1])


def keep_some(folder, keeps):
    """Leave a journal as a killed run might have, with gaps. Give the itemsets of each piece that is left."""
    with closing(Journal(folder)) as journal:
        kept = [at for at, note in journal.notes() if "itemsets" not in note or keeps()]
        entries = [journal.load(at) for at in kept]
        journal.rewrite(journal.header(), entries)
    return [note["itemsets"] for note, _ in entries if "itemsets" in note]


def assert_same_rows(resumed, fresh):
    assert [row["itemset"] for row in resumed] == [row["itemset"] for row in fresh]
    for row, other in zip(resumed, fresh, strict=True):
        assert row | {"itemset": 0} == pytest.approx(other | {"itemset": 0}, abs=1e-6)


def loosen_bounds(monkeypatch):
    """Nodes get more branches, and the same order."""
    monkeypatch.setattr(rows_goal, "chernoff_means", lambda *_: (0.0, 0.0))
    monkeypatch.setattr(SupportModel, "least_mean", lambda *_: 1e-9)


def reorder(monkeypatch):
    """Itemsets move to other subtrees: two items change places, and sums are taken in another layout."""
    set_up, branch_order = RowsPlan.__init__, support_plan._branch_order

    def swapped(codes):
        codes[[3, 4]] = codes[[4, 3]]
        return codes

    def set_up_swapped(search, *given):
        set_up(search, *given)
        swapped(search._setting.codes)

    monkeypatch.setattr(RowsPlan, "__init__", set_up_swapped)
    monkeypatch.setattr(support_plan, "_branch_order", lambda *given: (swapped(branch_order(*given)[0]), 0))
    monkeypatch.setattr(support_plan, "_is_dense", lambda *_: False)


def random_run(kind, seed):
    rng = np.random.default_rng(seed)
    rows = [np.flatnonzero(row).tolist() for row in rng.random((60, 13)) < np.linspace(0.1, 0.85, 13)]
    if kind in ("closed", "frequent"):
        database = dpfci.Database.from_rows(rows, rng.uniform(0.2, 1, len(rows)))
    else:
        database = dpfci.Database.from_items(
            [{item: rng.choice([0.6, 0.9, 1]) for item in row} for row in rows]
        )
    return lambda **how: list(dpfci.mine(database, 4, 0.5, kind=kind.split()[0], workers=3, **how))


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("tuned", ["before", "after"])
def test_a_tuned_bound_keeps_all_that_was_saved(kind, seed, tuned, tmp_path, capsys):
    mine, chance = random_run(kind, seed), random.Random(seed)
    fresh = mine()
    for run in ("before", "after"):
        with pytest.MonkeyPatch.context() as patch:
            if run == tuned:
                loosen_bounds(patch)
            resumed = mine(checkpoint=tmp_path)
        if run == "before":
            saved = sum(keep_some(tmp_path, lambda: chance.random() < 0.6))
    assert_same_rows(resumed, fresh)
    assert 0 < held(capsys) == saved < len(fresh)
    assert mine(checkpoint=tmp_path) == resumed and held(capsys) == len(fresh)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("kind", KINDS)
def test_another_order_neither_loses_nor_doubles_a_row(kind, seed, tmp_path, monkeypatch):
    mine, chance = random_run(kind, seed), random.Random(seed)
    fresh = mine(checkpoint=tmp_path)
    keep_some(tmp_path, lambda: chance.random() < 0.6)
    reorder(monkeypatch)
    assert [row["itemset"] for row in mine()] != [row["itemset"] for row in fresh]
    assert_same_rows(
        *(sorted(rows, key=lambda row: row["itemset"]) for rows in (mine(checkpoint=tmp_path), fresh))
    )


@pytest.mark.parametrize(
    "damage", [lambda whole: whole[:-30], lambda whole: whole[:40] + bytes([whole[40] ^ 4]) + whole[41:]]
)
def test_a_damaged_part_is_mined_again(damage, tmp_path, capsys):
    mine, how = random_run("closed", 0), {"output": tmp_path / "out", "checkpoint": tmp_path / "saved"}
    fresh = mine(**how)
    part = sorted(how["output"].glob("part*"))[1]
    part.write_bytes(damage(part.read_bytes()))
    assert mine(**how) == list(dpfci.read_result(how["output"])) == fresh
    assert 0 < held(capsys) < len(fresh)


RUNS_OF_FORMAT_1 = {
    "closed": ("rows", {}),
    "support-closed": ("items", {}),
    "frequent": ("rows", {"kind": "frequent", "max_length": 3}),
    "maximal": ("items", {"kind": "maximal"}),
    "sparse": ("sparse", {"kind": "maximal", "exclude": [1]}),
    "sampled": ("rows", {"method": "sample", "epsilon": 0.1, "seed": 3, "include": [4]}),
    "parts": ("rows", {}),
}
"""Release 0.1.0 left these half finished, in format1/. Never write them again."""


def stored_run(name, **how):
    on, options = RUNS_OF_FORMAT_1[name]
    rows = [[item for item in range(9) if (row * row + 3 * item * row + item) % 11 > 2] for row in range(20)]
    if on == "rows":
        database = dpfci.Database.from_rows(rows, [(5 + row % 5) / 10 for row in range(20)])
    elif on == "items":
        database = dpfci.Database.from_items([{item: (8 + item % 3) / 10 for item in row} for row in rows])
    else:
        database = dpfci.Database.from_items(
            [
                {(row * 7 + item * item) % 150: (8 + item % 3) / 10 for item in range(1, 5)}
                for row in range(200)
            ]
        )
    return list(dpfci.mine(database, 2, 0.3, **options, **how))


def restored(name, folder):
    """The options that resume a copy of a stored run."""
    (folder / "saved").mkdir()
    shutil.copy(FORMAT_1 / f"{name}.journal", folder / "saved" / FILE_NAME)
    output = shutil.copytree(FORMAT_1 / name, folder / "out") if name == "parts" else None
    return {"checkpoint": folder / "saved", "output": output}


@pytest.mark.parametrize("share", [1, 0.7])
@pytest.mark.parametrize("tuned", [False, True])
@pytest.mark.parametrize("name", RUNS_OF_FORMAT_1)
def test_format_1_is_migrated_with_all_its_rows(name, tuned, share, tmp_path, capsys, monkeypatch):
    how, chance, fresh = restored(name, tmp_path), random.Random(name), stored_run(name)
    saved = sum(keep_some(how["checkpoint"], lambda: chance.random() < share))
    if name == "frequent":  # It goes on in the search that began it, whose order is another.
        with monkeypatch.context() as patch:
            patch.setattr("dpfci.api.mining.decider_in", lambda *_: "first")
            today, fresh = fresh, stored_run(name)
        assert_same_rows(*(sorted(rows, key=lambda row: row["itemset"]) for rows in (today, fresh)))
    if tuned:
        loosen_bounds(monkeypatch)
    assert_same_rows(stored_run(name, **how), fresh)
    assert 0 < held(capsys) == saved < len(fresh)
    with (how["checkpoint"] / FILE_NAME).open("rb") as journal:
        assert json.loads(journal.readline())["format"] == 2
    assert_same_rows(stored_run(name, **how), fresh)
    assert held(capsys) == len(fresh)


def test_format_1_is_migrated_on_a_cluster(tmp_path, client, capsys):
    assert_same_rows(stored_run("parts", client=client, **restored("parts", tmp_path)), stored_run("parts"))
    assert held(capsys) > 0


def test_a_cut_part_of_format_1_is_mined_again(tmp_path):
    how = restored("parts", tmp_path)
    for part in sorted(how["output"].iterdir())[::2]:
        part.write_bytes(part.read_bytes()[:-9])
    assert_same_rows(stored_run("parts", **how), stored_run("parts"))


def test_format_1_keeps_nothing_in_another_order(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("dpfci.engines.rows.plan.BY_RANK", Ordering("last", "another"))
    assert_same_rows(stored_run("closed", **restored("closed", tmp_path)), stored_run("closed"))
    assert held(capsys) == 0


def test_format_1_of_another_run_is_refused_and_left_alone(tmp_path):
    how = restored("closed", tmp_path)
    with pytest.raises(dpfci.InputError, match="`seed` was 0, and is now 1"):
        stored_run("closed", seed=1, **how)
    assert (how["checkpoint"] / FILE_NAME).read_bytes() == (FORMAT_1 / "closed.journal").read_bytes()
