"""Each fault of a cluster, on real worker processes."""

import os
import signal
import subprocess
import sys
import threading
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import pytest

from dpfci.clusters import remote
from dpfci.clusters.connection import connect
from dpfci.clusters.execution import Execution
from dpfci.errors import RunError
from tests.clusters.farm import Farm, until
from tests.scheduling.trees import FaultyTree, ListSink, Tree, mined


@dataclass
class TravellingTree(Tree):
    """Logs the process in which it is unpickled."""

    log: Path = None

    def __setstate__(self, state):
        self.__dict__.update(state)
        with self.log.open("a") as file:
            print(os.getpid(), file=file)


def installed(folder, source):
    """A folder that, first on a worker's path, stands for its installation of dpfci."""
    folder.mkdir()
    (folder / "dpfci.py").write_text(source)
    return folder


def test_the_data_travels_once_to_each_worker_and_nothing_stays_behind(two_processes, tmp_path):
    tree = TravellingTree(10, node_seconds=1e-3, log=tmp_path / "log")
    assert mined(tree, client=two_processes) == list(tree.nodes())
    assert sorted(map(int, tree.log.read_text().split())) == sorted(two_processes.run(os.getpid).values())
    until(lambda: not two_processes.cluster.scheduler.tasks)


def test_the_active_client_is_the_default_unless_workers_are_asked_for(two_processes):
    assert Execution().find_client() is None
    with two_processes.as_current():
        assert Execution().find_client() is two_processes
        assert Execution(workers=2).find_client() is None


def test_a_task_that_fails_twice_is_tried_again(two_processes, tmp_path):
    tree = FaultyTree(8, log=tmp_path / "log", times=2)
    assert mined(tree, client=two_processes) == list(tree.nodes())
    assert tree.faults() == 2


def test_a_task_that_keeps_failing_ends_the_run_with_its_cause(two_processes, tmp_path):
    with pytest.raises(RunError, match=r"failed 3 times.*127.0.0.1.*ZeroDivisionError: a made-up fault"):
        mined(FaultyTree(8, log=tmp_path / "log"), client=two_processes)


def test_ctrl_c_frees_a_worker_that_is_in_mid_node(two_processes, tmp_path):
    tree = FaultyTree(8, log=tmp_path / "log", fault="hang")
    with pytest.raises(KeyboardInterrupt):
        threading.Thread(target=lambda: until(tree.faults) and os.kill(os.getpid(), signal.SIGINT)).start()
        mined(tree, client=two_processes)
    until((tmp_path / "log.cancelled").exists)
    until(lambda: not two_processes.cluster.scheduler.tasks)


def test_a_job_starts_with_no_workers_and_outlives_one_and_then_all(farm, background, tmp_path):
    tree, sink = TravellingTree(12, node_seconds=1e-3, log=tmp_path / "log"), ListSink()
    result = background(mined, tree, sink, client=farm.client)
    until(lambda: farm.client.cluster.scheduler.tasks)
    first, second = farm.start(), farm.start()
    until(lambda: sink.rows and len(tree.log.read_text().split()) == 2)
    first.kill()
    so_far = len(sink.rows)
    until(lambda: len(sink.rows) > so_far)
    second.kill()
    until(lambda: not farm.client.nthreads())
    assert not result.done()
    farm.start("--nthreads", "4")
    assert result.result(120) == list(tree.nodes())
    assert tree.log.read_text().split().count(str(farm.processes[-1].pid)) == 1


def test_more_deaths_than_dask_allows_do_not_end_the_run(farm, background, tmp_path):
    tree = FaultyTree(8, log=tmp_path / "log", fault="die", times=5)
    for _ in range(6):
        farm.start()
    assert background(mined, tree, client=farm.client).result(120) == list(tree.nodes())
    assert tree.faults() == 5


def test_a_task_that_kills_every_worker_ends_the_run(farm, background, tmp_path, monkeypatch):
    monkeypatch.setattr(remote, "MAX_DEATHS", 2)
    farm.start(), farm.start()
    with pytest.raises(RunError, match="2 workers in a row died"):
        background(mined, FaultyTree(8, log=tmp_path / "log", fault="die"), client=farm.client).result(120)


def test_unfit_workers_are_named_before_any_work_and_when_they_join_late(farm, background, tmp_path, capsys):
    farm.start()
    until(farm.client.nthreads)
    tree = FaultyTree(8, log=tmp_path / "log", fault="hang")
    running = background(mined, tree, client=farm.client)
    until(tree.faults)
    farm.start("--name", "old", path=installed(tmp_path / "old", "__version__ = '0.0.1'"))
    farm.start("--name", "bare", path=installed(tmp_path / "bare", "raise ImportError('no dpfci here')"))
    said = []
    until(lambda: said.append(capsys.readouterr().err) or "".join(said).count("gets no work") == 2)
    assert not running.done()

    farm.processes[0].kill()
    until(lambda: len(farm.client.nthreads()) == 2)
    addresses = farm.client.cluster.scheduler.aliases
    tree = TravellingTree(8, log=tmp_path / "arrivals")
    with pytest.raises(RunError) as refusal:
        mined(tree, client=farm.client)
    for message in ("".join(said), str(refusal.value)):
        assert f"{addresses['old']} has dpfci 0.0.1" in message
        assert f"{addresses['bare']} cannot import dpfci (no dpfci here)" in message
    assert not tree.log.exists()


def test_a_queue_that_brings_only_unfit_workers_ends_the_run(farm, background, tmp_path):
    result = background(mined, Tree(8), client=farm.client)
    farm.start(path=installed(tmp_path / "old", "__version__ = '0.0.1'"))
    with pytest.raises(RunError, match=r"has dpfci 0\.0\.1"):
        result.result(120)


def test_a_lost_scheduler_ends_the_run_and_the_checkpoint_goes_on(background, tmp_path):
    command = [sys.executable, "-m", "distributed.cli.dask_scheduler", "--host", "127.0.0.1", "--port", "0"]
    command += ["--no-dashboard", "--dashboard-address", "127.0.0.1:0", "--scheduler-file", tmp_path / "file"]
    tree, sink = FaultyTree(9, log=tmp_path / "log", fault="hang", at=(3,), times=1), ListSink()
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as scheduler, ExitStack() as stack:
        stack.callback(scheduler.kill)
        farm = Farm(stack.enter_context(connect(scheduler_file=tmp_path / "file")))
        stack.callback(farm.kill_all)
        farm.start()
        result = background(mined, tree, sink, client=farm.client, checkpoint=tmp_path / "saved")
        until(lambda: sink.rows and tree.faults())
        scheduler.kill()
        with pytest.raises(RunError, match="lost the connection to the scheduler"):
            result.result(120)
    assert mined(tree, checkpoint=tmp_path / "saved", workers=3) == list(tree.nodes())
