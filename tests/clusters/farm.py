"""A real scheduler on loopback, and worker processes that tests start and kill one by one."""

import os
import subprocess
import sys
import time
from pathlib import Path

ROOT = Path(__file__).parents[2]
LOOPBACK = {
    "host": "127.0.0.1",
    "protocol": "tcp://",
    "dashboard_address": "127.0.0.1:0",
    "scheduler_kwargs": {"dashboard": False},
}


def until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return value


def endless(folder):
    """A command that, in this folder, mines for longer than any test."""
    rows = [" ".join(f"i{item}" for item in range(50) if item != row) for row in range(50)]
    (folder / "endless.txt").write_text("\n".join(rows))
    return [sys.executable, "-m", "dpfci", "mine", "endless.txt", "--min-support", "1"]


class Farm:
    def __init__(self, client):
        self.client = client
        self.processes = []

    def start(self, *flags, path=None, host=True):
        """Start a worker with no nanny, so that a death is final. `path` goes first on its import path."""
        command = [sys.executable, "-P", "-m", "distributed.cli.dask_worker", self.client.scheduler.address]
        command += ["--host", "127.0.0.1"] if host else []
        command += ["--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        command += ["--nthreads", "1", "--no-nanny", *flags]
        environment = {**os.environ, "PYTHONPATH": os.pathsep.join(map(str, filter(None, [path, ROOT])))}
        self.processes.append(subprocess.Popen(command, env=environment, stderr=subprocess.DEVNULL))
        return self.processes[-1]

    def kill_all(self):
        for process in self.processes:
            process.kill()
            process.wait()
