"""The real searches give one table, however they are cut, run, interrupted and written."""

import random
import subprocess
import sys

import dask.dataframe as dd
import pytest

import dpfci
from dpfci.clusters import remote
from dpfci.scheduling import threads
from dpfci.scheduling.frontier import BudgetRange
from dpfci.scheduling.journal import FILE_NAME
from tests.clusters.farm import until
from tests.engines.model_cases import model_database

CASES = {
    "closed": ("rows", {}),
    "sampled": ("rows", {"method": "sample", "epsilon": 0.05, "delta": 0.01, "seed": 3}),
    "support-closed": ("items", {}),
    "maximal": ("items", {"kind": "maximal"}),
    "frequent": ("rows", {"kind": "frequent"}),
    "closed with rivals": ("rivals", {"kind": "closed"}),
    "sampled with rivals": ("rivals", {"kind": "closed", "method": "sample", "epsilon": 0.1, "delta": 0.1}),
}


def database(on):
    chance = random.Random(5)
    rows = [chance.sample(range(14), chance.randint(5, 12)) for _ in range(60)]
    if on == "rows":
        return dpfci.Database.from_rows(rows, [chance.uniform(0.1, 0.7) for _ in rows])
    if on == "rivals":
        scores = [{item: 0.4 if item < 2 else chance.choice([0.6, 0.9, 1]) for item in row} for row in rows]
        return model_database(
            [[(0.6, scores[at]), (0.4, scores[at + 1])] for at in range(0, 60, 2)], [[0, 1]]
        )
    return dpfci.Database.from_items([{item: chance.choice([0.6, 0.9, 1]) for item in row} for row in rows])


def mine(case, **how):
    on, options = CASES[case]
    return dpfci.mine(database(on), min_support=3, min_probability=0.3, **options, **how)


@pytest.fixture
def short_tasks(monkeypatch):
    for module, name in ((threads, "BUDGETS"), (threads, "PART_BUDGETS"), (remote, "BUDGETS")):
        monkeypatch.setattr(module, name, BudgetRange(100_000, 100_000))


@pytest.mark.parametrize("case", CASES)
def test_threads_budgets_and_processes_give_the_same_bits(case, two_processes, client, monkeypatch):
    monkeypatch.setattr(threads, "BUDGETS", BudgetRange(1 << 50, 1 << 50))
    whole = mine(case, workers=1).to_arrow()
    assert len(whole) > 200
    assert "sampled" not in case or "sampled" in whole["method"].to_pylist()
    for workers, budget in ((2, 1), (3, 20_000), (8, 1_000_000)):
        monkeypatch.setattr(threads, "BUDGETS", BudgetRange(budget, budget))
        assert mine(case, workers=workers).to_arrow().equals(whole)
    monkeypatch.setattr(remote, "BUDGETS", BudgetRange(1_000_000, 1_000_000))
    assert mine(case, client=two_processes).to_arrow().equals(whole)
    assert mine(case, client=client).to_arrow().equals(whole)  # Whose tasks have two threads.


@pytest.mark.usefixtures("short_tasks")
def test_workers_write_a_folder_and_a_resumed_run_replaces_lost_parts(two_processes, tmp_path):
    whole, folder = mine("closed").to_arrow(), tmp_path / "out"
    mine("closed", client=two_processes, output=folder, checkpoint=tmp_path / "saved")
    parts = sorted(folder.glob("part*.parquet"))
    assert len(parts) > 3
    assert dpfci.read_result(folder).to_arrow().equals(whole)

    parts[1].unlink()
    with (tmp_path / "saved" / FILE_NAME).open("r+b") as journal:
        journal.truncate(journal.seek(0, 2) * 2 // 3)
    mine("closed", workers=3, output=folder, checkpoint=tmp_path / "saved")
    assert dpfci.read_result(folder).to_arrow().equals(whole)
    assert len(dd.read_parquet(folder)) == len(whole)
    assert mine("closed", checkpoint=tmp_path / "saved").to_arrow().equals(whole)


SLOW_RUN = """
import sys, time
from dpfci.scheduling import task, threads
from dpfci.scheduling.frontier import BudgetRange
from tests.clusters.test_same_bits import mine
threads.BUDGETS = threads.PART_BUDGETS = BudgetRange(20_000, 20_000)
walk = task.Job.walk
task.Job.walk = lambda *arguments: time.sleep(0.1) or walk(*arguments)
mine("sampled", workers=2, output=sys.argv[1], checkpoint=sys.argv[2])
"""


@pytest.mark.parametrize("name", ["out.parquet", "out"])
def test_a_run_goes_on_after_kill_9_on_other_workers(name, two_processes, tmp_path, capsys, pytestconfig):
    whole, output, journal = mine("sampled").to_arrow(), tmp_path / name, tmp_path / "saved" / FILE_NAME
    process = subprocess.Popen(
        [sys.executable, "-c", SLOW_RUN, output, journal.parent], cwd=pytestconfig.rootpath
    )
    until(lambda: journal.exists() and journal.read_bytes().count(b'"reached"') > 8)
    process.kill()
    assert process.wait() == -9
    mine("sampled", client=two_processes, output=output, checkpoint=journal.parent)
    assert "resuming from" in capsys.readouterr().err
    assert dpfci.read_result(output).to_arrow().equals(whole)


LOCAL_RUN = """
import sys
sockets = []
sys.addaudithook(lambda event, _: event in ("socket.__new__", "socket.connect") and sockets.append(event))
import dpfci
assert len(dpfci.mine(dpfci.Database.from_rows([["a", "b"], ["a"]]), 1)) == 2
assert not sockets and "distributed" not in sys.modules
"""


def test_a_local_run_needs_no_guard_opens_no_socket_and_leaves_distributed_alone(tmp_path):
    (tmp_path / "script.py").write_text(LOCAL_RUN)
    assert subprocess.run([sys.executable, tmp_path / "script.py"]).returncode == 0
