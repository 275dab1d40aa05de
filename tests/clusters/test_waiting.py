"""Every run ends, or says what it waits for."""

import contextlib
import logging
import multiprocessing
import os
import signal
import socket
import subprocess
import sys
from functools import partial
from types import SimpleNamespace

import pytest
from distributed import get_client

from dpfci.clusters import connection, fetching, monitor, probes
from dpfci.clusters.part_store import ClusterPartStore
from dpfci.errors import InputError, RunError
from dpfci.results import destinations
from dpfci.storage.places import Place
from tests.clusters.farm import ROOT, endless, until
from tests.results.samples import Sample
from tests.scheduling.trees import ListSink, ToyShards, Tree, mined

ROWS = list(Tree(6).nodes())


@pytest.fixture
def short_timeouts(monkeypatch):
    monkeypatch.setattr(monitor, "GRACE_SECONDS", 0.2)
    monkeypatch.setattr(probes, "LINK_SECONDS", 0.2)


def wait_for_message(capsys, words):
    said = []
    until(lambda: said.append(capsys.readouterr().err) or words in "".join(said))


def joined(farm, *flags, **options):
    """Start a worker, and give its address."""
    before = set(farm.client.nthreads())
    farm.start(*flags, **options)
    (address,) = until(lambda: set(farm.client.nthreads()) - before)
    return address


def test_a_task_may_mine_after_get_client_here_or_on_its_own_cluster(two_processes):
    def mine_twice():
        client = get_client()
        return mined(Tree(6)), mined(Tree(6), client=client)

    tasks = [
        two_processes.submit(mine_twice, pure=False, workers=[each]) for each in two_processes.nthreads()
    ]
    assert [task.result(100) for task in tasks] == [(ROWS, ROWS)] * 2


@pytest.mark.skipif(sys.platform == "win32", reason="it has no fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_mines_on_threads_and_refuses_its_parents_client(two_processes):
    def child():
        assert mined(Tree(6)) == ROWS
        with pytest.raises(InputError, match="forked"):
            mined(Tree(6), client=two_processes)

    with two_processes.as_current():
        process = multiprocessing.get_context("fork").Process(target=child, daemon=True)
        process.start()
    process.join(100)
    assert process.exitcode == 0


def test_a_worker_on_another_python_is_named_and_gets_no_code(farm):
    claim = "import distributed.versions as v\nv.get_system_info = lambda: {'python': '3.99.0.final.0'}\n"
    address = joined(farm, "--preload", claim)
    with pytest.raises(RunError, match=f"{address} runs Python 3.99, not 3"):
        mined(Tree(6), client=farm.client)
    assert not farm.client.cluster.scheduler.n_tasks


def test_a_worker_that_the_scheduler_cannot_reach_is_named_and_passed_over(
    farm, short_timeouts, capsys, monkeypatch
):
    monkeypatch.setattr(farm.client.cluster.scheduler.rpc, "timeout", 0.3)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        contact = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
        joined(farm, "--listen-address", "tcp://127.0.0.1:0", "--contact-address", contact, host=False)
        joined(farm)
        tree = Tree(9, node_seconds=2e-3)
        assert mined(tree, client=farm.client) == list(tree.nodes())
    assert f"cannot reach worker {contact}" in capsys.readouterr().err


@pytest.fixture
def disconnected(farm):
    """Two workers that the scheduler reaches, and that cannot reach each other."""

    def cut(dask_worker):
        import asyncio

        connect = dask_worker.rpc.connect

        async def only_to_scheduler(address, *more):
            await asyncio.sleep(0 if address == dask_worker.scheduler.address else 1000)
            return await connect(address, *more)

        dask_worker.rpc.connect = only_to_scheduler

    farm.start(), farm.start()
    until(lambda: len(farm.client.nthreads()) == 2)
    farm.client.run(cut)
    return farm.client


def test_workers_that_cannot_reach_each_other_both_get_the_job_and_keep_to_their_own_shards(
    disconnected, short_timeouts, tmp_path, capsys
):
    class Enough(Exception):
        pass

    def stop_when_both_work(sink):
        if all(disconnected.run(lambda: bool(sys.modules.get("dpfci.clusters.worker_jobs")._jobs)).values()):
            raise Enough

    for address in disconnected.nthreads():
        disconnected.submit(
            __import__, "dpfci.clusters.worker_jobs", workers=[address], pure=False
        ).exception()
    with pytest.raises(Enough):
        mined(Tree(60, node_seconds=1e-3), ListSink(stop_when_both_work), client=disconnected)
    assert "cannot reach worker" in capsys.readouterr().err

    tree = Tree(24, "even", node_seconds=1e-3)
    shards = ToyShards(tree, [(0,), (20,)], partial(disconnected.submit, pure=False), limit=1)
    assert mined(shards, client=disconnected) == list(tree.nodes())


def test_data_that_cannot_travel_ends_the_run_and_names_the_link(disconnected, short_timeouts, monkeypatch):
    monkeypatch.setattr(fetching, "BROKEN_SECONDS", 0.5)
    halves = [disconnected.submit(int, workers=[address], pure=False) for address in disconnected.nthreads()]
    store = ClusterPartStore(disconnected)
    with pytest.raises(RunError, match=r"worker tcp.* cannot reach worker tcp.*, whose data it needs"):
        list(store.fetch([store.submit(max, *halves)]))
    store.cancel_pending()


def test_a_frozen_worker_is_named(farm, background, capsys, monkeypatch):
    monkeypatch.setattr(monitor, "STALL_SECONDS", 1)
    tree, sink, address = Tree(10, node_seconds=1e-3), ListSink(), joined(farm)
    result = background(mined, tree, sink, client=farm.client)
    until(lambda: sink.rows)
    farm.processes[0].send_signal(signal.SIGSTOP)
    wait_for_message(capsys, f"waiting for worker {address}")
    farm.processes[0].send_signal(signal.SIGCONT)
    assert result.result(100) == list(tree.nodes())


def test_a_folder_that_a_worker_does_not_share_ends_the_run_before_any_task(two_processes, tmp_path):
    """To each process, this link leads to its own working folder."""
    if not os.path.isdir("/proc/self/cwd"):
        pytest.skip("it needs /proc")
    (tmp_path / "theirs" / "out").mkdir(parents=True)
    (tmp_path / "ours").mkdir()
    before = two_processes.run(os.getcwd)
    two_processes.run(os.chdir, tmp_path / "theirs")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path / "ours")
        place = Place(Place.of(tmp_path).system, "/proc/self/cwd/out", "out/")
        patch.setattr(destinations, "Place", SimpleNamespace(of=lambda _: place))
        try:
            with Sample().sink("out/") as sink, pytest.raises(RunError, match="cannot see the folder out/"):
                mined(Tree(60), sink, client=two_processes)
        finally:
            two_processes.run(os.chdir, next(iter(before.values())))
    assert not list((tmp_path / "theirs" / "out").iterdir())
    assert not list((tmp_path / "ours").iterdir())


@pytest.mark.parametrize("how", ["threads", "python"])
def test_sigterm_leaves_no_draft(how, tmp_path):
    command = [*endless(tmp_path), "-o", "out.csv"]
    if how == "python":
        command[1:] = ["-c", "import dpfci; dpfci.mine('endless.txt', 1, output='out.csv')"]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as process:
        try:
            until(lambda: any(size > 0 for size in sizes(tmp_path, ".out.csv*")))
        finally:
            process.terminate()
        assert "Traceback" not in process.stderr.read()
    assert process.returncode == 143
    assert os.listdir(tmp_path) == ["endless.txt"]


def sizes(folder, pattern):
    for path in folder.glob(pattern):
        with contextlib.suppress(FileNotFoundError):
            yield path.stat().st_size


@pytest.mark.parametrize("sharded", [[], ["--sharded"]], ids=["whole", "sharded"])
def test_ctrl_c_and_a_lost_scheduler_each_get_one_line(sharded, tmp_path):
    quiet = [
        "--host",
        "127.0.0.1",
        "--no-dashboard",
        "--dashboard-address",
        "127.0.0.1:0",
        "--scheduler-file",
        "file",
    ]
    with contextlib.ExitStack() as stack:

        def start(*command, **options):
            process = stack.enter_context(subprocess.Popen(command, cwd=tmp_path, text=True, **options))
            stack.callback(process.kill)
            return process

        def server(name, *flags):
            environment = {**os.environ, "PYTHONPATH": str(ROOT)}
            module = f"distributed.cli.dask_{name}"
            return start(
                sys.executable, "-m", module, *quiet, *flags, stderr=subprocess.DEVNULL, env=environment
            )

        scheduler = server("scheduler", "--port", "0")
        server("worker", "--no-nanny", "--nthreads", "2")
        until(lambda: any(sizes(tmp_path, "file")))
        for folder, status, line in (("one", 130, "interrupted"), ("two", 1, "error: lost the connection")):
            flags = ["--scheduler-file", "file", "-o", f"{folder}/", *sharded]
            mining = start(*endless(tmp_path), *flags, stderr=subprocess.PIPE)
            until(lambda: any(sizes(tmp_path / folder, "_pending*")))  # noqa: B023
            mining.send_signal(signal.SIGINT) if status == 130 else scheduler.kill()
            said = mining.communicate(timeout=100)[1].splitlines()
            assert [each for each in said if not each.startswith("dpfci: ")] == []
            assert said[-1].startswith(f"dpfci: {line}")
            assert mining.returncode == status


def test_no_log_of_a_broken_connection_reaches_the_user(monkeypatch):
    log = logging.NullHandler()
    monkeypatch.setattr(logging.getLogger("distributed"), "handlers", [log])
    with contextlib.ExitStack() as stack:
        connection._shorten_log(stack)
        shown = {
            name: log.filter(logging.makeLogRecord({"name": f"distributed.{name}"}))
            for name in ("client", "batched", "comm.tcp", "core", "utils_comm", "deploy.ssh")
        }
    assert [name for name in shown if shown[name]] == ["deploy.ssh"]
    assert not log.filters
