"""Each use of Dask's private attributes, so that a release which changes one is noticed here."""

import re
from pathlib import Path

import pytest
from distributed import Client, LocalCluster, SpecCluster
from distributed.deploy.spec import ProcessInterface

import dpfci
from dpfci.clusters import build, internals
from tests.clusters.farm import LOOPBACK
from tests.scheduling.trees import Tree, mined

SCHEDULER = {"host": "127.0.0.1", "dashboard": False, "dashboard_address": "127.0.0.1:0"}


class Job(ProcessInterface):
    def __init__(self, scheduler, name, refused):
        super().__init__()
        self.refused = refused

    async def start(self):
        if self.refused:
            raise OSError("the queue is full")
        await super().start()


@pytest.mark.parametrize("refused", [False, True])
def test_jobs_are_submitted_at_once_and_a_refusal_is_raised(refused):
    from distributed import Scheduler

    before = internals.open_clusters()
    with SpecCluster(scheduler={"cls": Scheduler, "options": SCHEDULER}) as cluster:
        assert internals.open_clusters() - before == {cluster}
        cluster.worker_spec["job"] = {"cls": Job, "options": {"refused": refused}}
        if refused:
            with pytest.raises(OSError, match="the queue is full"):
                cluster.sync(internals.submit_jobs, cluster)
            cluster.worker_spec.clear()
        else:
            cluster.sync(internals.submit_jobs, cluster)
            assert cluster.workers["job"].status.name == "running"


def test_a_worker_names_a_peer_that_does_not_answer(two_processes):
    first, second = two_processes.nthreads()
    ping, closed = internals.peer_pinger(1), "tcp://127.0.0.1:1"

    async def while_fetching(dask_worker):
        fetching = dask_worker.state.in_flight_workers
        fetching.update({second: set(), closed: set()})
        try:
            return await ping(dask_worker)
        finally:
            del fetching[second], fetching[closed]

    assert two_processes.run(while_fetching, workers=[first]) == {first: [closed]}


def test_no_other_file_uses_what_is_private_to_dask():
    private = re.compile(r"(?<![\w])(?:client|cluster|job|dask_\w+|SpecCluster)\._[a-z]|\._client\._[a-z]")
    files = Path(dpfci.__file__).parent.rglob("*.py")
    assert [path.name for path in files if private.search(path.read_text())] == ["internals.py"]


@pytest.mark.parametrize("folder", ["database", "findings", "results", "added"])
def test_a_change_in_any_folder_is_another_build(folder, tmp_path, monkeypatch):
    monkeypatch.setattr(build, "__file__", str(tmp_path / "clusters" / "build.py"))
    (tmp_path / folder).mkdir()
    before = build.search_code_hash.__wrapped__()
    (tmp_path / folder / "module.py").write_text("changed = True")
    assert build.search_code_hash.__wrapped__() != before


def test_a_scheduler_that_blocks_run_function_still_serves():
    blocking = LOOPBACK | {"scheduler_kwargs": {"dashboard": False, "blocked_handlers": ["run_function"]}}
    with (
        LocalCluster(n_workers=0, processes=False, **blocking) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        cluster.loop.add_callback(cluster.loop.call_later, 1, cluster.scale, 1)
        assert mined(Tree(6), client=client) == list(Tree(6).nodes())
