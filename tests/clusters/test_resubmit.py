"""Jobs that end are submitted again, here to a batch system of three shell scripts."""

import os
import signal

import dask
import pytest

from dpfci.clusters import resubmit
from dpfci.clusters.connection import connect
from dpfci.errors import RunError
from tests.clusters.farm import ROOT, until
from tests.clusters.test_specs import variant
from tests.scheduling.trees import ListSink, Tree, mined

PROGRAMS = {
    "sbatch": """[ ! -e full ] || { echo "the queue is full" >&2; exit 1; }
        setsid bash -c "$(cat "$1")" >/dev/null 2>&1 &
        echo $! | tee -a jobs""",
    "scancel": "grep -qx $1 jobs && env kill -s KILL -- -$1",
    "squeue": "ps -o pid=,stat= -p $(paste -sd, jobs) | grep -v Z | awk '{print $1}'",
}


@pytest.fixture
def spec(tmp_path, monkeypatch):
    """Makes a spec of one job."""
    for name, script in PROGRAMS.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.setattr(resubmit, "_POLL_SECONDS", 0.05)

    def make(**options):
        local = {"scheduler_options": {"host": "127.0.0.1"}, "shared_temp_directory": ".", "cores": 2}
        path = variant("slurm", tmp_path, **local, **options)
        path.write_text(path.read_text().replace("jobs: 4", "jobs: 1").replace("  processes: null\n", ""))
        return path

    with dask.config.set({"distributed.deploy.lost-worker-timeout": "200ms"}):
        yield make


def jobs():
    with open("jobs") as file:
        return list(map(int, file))


@pytest.mark.parametrize("processes", [2, None])
def test_a_job_that_has_served_and_ends_is_replaced_and_is_no_failure(
    processes, spec, background, monkeypatch, capsys
):
    monkeypatch.setattr(resubmit, "SECONDS_OF_USE", 0)
    monkeypatch.setattr(resubmit, "MAX_FAILURES", 1)
    tree, sink = Tree(11, node_seconds=1e-3), ListSink()
    with connect(cluster=spec(processes=processes)) as client:
        result = background(mined, tree, sink, client=client)
        until(lambda: sink.rows)
        os.killpg(jobs()[0], signal.SIGKILL)
        assert result.result(100) == list(tree.nodes())
    assert len(jobs()) == capsys.readouterr().err.count("starting another") + 1 == 2


def test_jobs_that_die_before_their_worker_starts_end_the_run(spec):
    with (
        connect(cluster=spec(python="false")) as client,
        pytest.raises(RunError, match=r"3 times.*no worker"),
    ):
        mined(Tree(6), client=client)
    assert len(jobs()) == 3


def test_a_batch_system_that_refuses_the_next_job_ends_the_run_with_its_reason(spec, tmp_path):
    def end_the_job(sink):
        if not (tmp_path / "full").exists():
            (tmp_path / "full").touch()
            os.killpg(jobs()[0], signal.SIGKILL)

    with (
        pytest.raises(RunError, match=r"(?s)failed 3 times.*the queue is full"),
        connect(cluster=spec()) as client,
    ):
        mined(Tree(60, node_seconds=1e-3), ListSink(end_the_job), client=client)
