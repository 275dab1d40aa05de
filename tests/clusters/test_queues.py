"""Which jobs have ended, by listings in the forms that each batch system's manual gives."""

import os

import dask_jobqueue
import pytest
from dask_jobqueue import htcondor, lsf, pbs, sge, slurm

from dpfci.clusters.queues import ended_jobs
from dpfci.clusters.specs import read_spec
from tests.clusters.test_specs import SPECS

LISTINGS = {
    "sge": (
        sge.SGEJob,
        "qstat",
        "job-ID prior name state\n---\n 11 0.5 dask-worke ann qw 01/02/2027\n 12 0.5 w ann Eqw 01/02/2027",
    ),
    "pbs": (pbs.PBSJob, "qstat", "Job id Name User\n---\n11.head1 dask-worker ann 0 Q workq"),
    "lsf": (lsf.LSFJob, "bjobs", "JOBID USER STAT\n11 ann PEND normal host12"),
    "htcondor": (htcondor.HTCondorJob, "condor_q", "11"),
    "slurm": (slurm.SLURMJob, "squeue", "11"),
}


@pytest.fixture
def program(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)

    def write(name, script):
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)

    return write


def jobs(kind, **options):
    options |= {htcondor.HTCondorJob: {"disk": "1GB"}, lsf.LSFJob: {"use_stdin": True}}.get(kind, {})
    made = [kind("tcp://127.0.0.1:1", name="job", cores=1, memory="1GB", **options) for _ in range(3)]
    for number, job in enumerate(made, 11):
        job.job_id = str(number)
    return made


@pytest.mark.parametrize("system", LISTINGS)
def test_a_job_has_ended_if_it_is_not_listed_or_cannot_start(system, program):
    kind, command, listing = LISTINGS[system]
    program(command, f"echo '{listing}'")
    assert ended_jobs(jobs(kind)) == {"12", "13"}
    program(command, "exit 1")
    assert ended_jobs(jobs(kind)) == set()


def test_nothing_hides_a_pending_slurm_job(program, monkeypatch):
    monkeypatch.setenv("SQUEUE_PARTITION", "another")
    monkeypatch.setenv("LOGNAME", "someone-else")
    wanted = f"*%F*--user={os.getuid()}*--clusters=far"
    program("squeue", f'case "$*" in {wanted}) [ -n "$SQUEUE_PARTITION" ] || seq 11 12;; esac')
    directives = ["--array=1-2", "--clusters=far"]
    assert ended_jobs(jobs(slurm.SLURMJob, job_extra_directives=directives)) == {"13"}


def test_jobs_at_another_pbs_server_are_not_given_up(program):
    program("qstat", "true")
    assert ended_jobs(jobs(pbs.PBSJob, queue="work@far")) == set()


def test_the_grid_engine_spec_asks_for_its_cores_and_its_time():
    spec = read_spec(SPECS / "sge.yaml")
    assert spec.factory is dask_jobqueue.SGECluster
    script = sge.SGEJob("tcp://127.0.0.1:1", **spec.options | {"log_directory": None}).job_script()
    assert all(words in script for words in ("#$ -pe smp 16", "h_rt=08:00:00", "--nthreads 16"))
