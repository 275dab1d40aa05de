"""Only a batch system can tell a job that waits in its queue from one that died before its worker started."""

from __future__ import annotations

import os
import re
import subprocess
from typing import Any

_LISTINGS = {
    "slurm": "squeue --all --noheader --format=%F --user={user}",  # %F is a whole array's id, too.
    "sge": "qstat -u *",
    "pbs": "qstat",
    "lsf": "bjobs -w",
    "htcondor": "condor_q -af ClusterId",
    "oar": "oarstat",
    "moab": "showq",
}
"""Each command prints a line for each unfinished job, whose first number is the job's id."""
_OTHER_CLUSTER = re.compile(r"^#SBATCH +(?:.* )?(?:--clusters?|-M)[= ]*(\S+)", re.MULTILINE)
_OTHER_SERVER = re.compile(r"^#PBS +-q +\S*@", re.MULTILINE)
_STUCK = re.compile(r"\sE[hRqw]{2,4}\s")
"""Grid Engine keeps a job that could not be started, in a state such as Eqw."""
_SECONDS = 60


def ended_jobs(jobs: list[Any]) -> set[str]:
    """Return the ids of those of some jobs of dask-jobqueue that will never run. In doubt, return none."""
    system, script = jobs[0].default_config_name(), jobs[0].job_script()
    if system not in _LISTINGS or _OTHER_SERVER.search(script):
        return set()
    command = _LISTINGS[system].format(user=os.getuid()).split()
    if system == "slurm" and (
        clusters := _OTHER_CLUSTER.findall(script) or os.getenv("SBATCH_CLUSTERS", "").split()
    ):
        command.append(f"--clusters={clusters[-1]}")
    # A variable such as SQUEUE_PARTITION would hide jobs.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("SQUEUE_")}
    try:
        listing = subprocess.run(command, env=environment, capture_output=True, check=True, timeout=_SECONDS)
    except (OSError, subprocess.SubprocessError):
        return set()
    lines = listing.stdout.decode(errors="replace").splitlines()
    listed = {_number_in(line) for line in lines if not _STUCK.search(line)}
    return {job.job_id for job in jobs if _number_in(job.job_id) not in listed}


def _number_in(text: str) -> str:
    return next(iter(re.findall("[0-9]+", text)), "")
