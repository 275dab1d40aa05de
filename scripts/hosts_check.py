"""Mine across hosts that are network namespaces, while one is killed and links are cut, and compare the bits.

    python scripts/hosts_check.py

It needs root, `ip`, `unshare` and the ssh extra, and says that it is skipped, with status 0, without them. No
namespace has a way out. Each host has its own addresses, processes and home, no default route, and the tests'
SSH server, through which a spec starts the scheduler and workers over TLS.
"""

from __future__ import annotations

import importlib.util
import json
import os
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import ExitStack
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).parents[1]))

NETWORK = "10.77.0"
WORKERS = 4
APART = ["unshare", "--net", "--pid", "--mount-proc", "--kill-child"]
MODEL, SUPPORT = "T10I4D100KP1000", 5
PROMPTLY = {
    "distributed.comm.timeouts.tcp": "11s",
    "distributed.comm.timeouts.connect": "4s",
    "distributed.deploy.lost-worker-timeout": "1h",
}
"""Dask would take 30 s to give up a silent host, and allows no less than 11.
No host is replaced, so the others must do its work."""


def shell(command: str) -> None:
    subprocess.run(["sh", "-ec", command], check=True)


def be_host(address: str, folder: Path, hidden: str) -> None:
    """Serve SSH from when the link is there until standard input ends."""
    from tests.clusters.ssh_server import ssh_server

    print(flush=True)
    input()
    shell(f"ip link set lo up; ip addr add {address}/24 dev eth0; ip link set eth0 up")
    subprocess.run(["mount", "-t", "tmpfs", "none", hidden], check=True)
    (folder / "home").mkdir(parents=True)
    os.environ["TMPDIR"] = str(folder)
    with ssh_server(folder / "home", folder, address) as (login, _):
        print(json.dumps(login), flush=True)
        sys.stdin.read()


class Host:
    def __init__(self, number: int, work: Path) -> None:
        self.address, self._link = f"{NETWORK}.{number}", f"link{number}"
        command = [*APART, sys.executable, __file__, self.address, work / self._link, work / "private"]
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    def plug_in(self) -> dict[str, Any]:
        """Give the options to log in with."""
        self._process.stdout.readline()
        shell(f"ip link add {self._link} type veth peer name eth0 netns {self._process.pid}")
        shell(f"ip link set {self._link} master switch up")
        print(file=self._process.stdin, flush=True)
        return json.loads(self._process.stdout.readline()) | {"connect_timeout": 2}

    def cut(self) -> None:
        """Packets vanish, and neither end is told."""
        shell(f"ip link set {self._link} nomaster")

    def mend(self) -> None:
        shell(f"ip link set {self._link} master switch")

    def kill(self) -> None:
        """Every process of the host ends with this one."""
        self._process.kill()
        self._process.wait()


def in_background(function: Callable[[], Any]) -> Future[Any]:
    future: Future[Any] = Future()

    def run() -> None:
        try:
            future.set_result(function())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


def check(work: Path, stack: ExitStack) -> None:
    import dask

    import dpfci
    from dpfci.clusters.connection import connect
    from dpfci.readers.sources import source
    from dpfci.shards import routing

    began = time.monotonic()

    def say(news: str) -> None:
        print(f"hosts-check: {time.monotonic() - began:4.1f} s  {news}", flush=True)

    shell(f"ip link set lo up; ip link add switch up type bridge; ip addr add {NETWORK}.254/24 dev switch")
    (work / "private").mkdir()
    hosts = [Host(number, work) for number in range(1, WORKERS + 2)]
    for host in hosts:
        stack.callback(host.kill)
    options = {
        "hosts": [host.address for host in hosts],
        "connect_options": [host.plug_in() for host in hosts],
        "remote_python": sys.executable,
        "worker_options": {"nthreads": 2, "memory_limit": "2GB"},
    }
    (work / "spec.yaml").write_text(json.dumps({"class": "distributed.SSHCluster", "options": options}))
    rows = work / "private" / "rows.txt"
    dpfci.generate(MODEL, seed=1, output=rows)
    expected = dpfci.mine(rows, SUPPORT, workers=2).to_arrow()

    stack.enter_context(dask.config.set(PROMPTLY))
    client = stack.enter_context(connect(cluster=work / "spec.yaml"))
    client.wait_for_workers(WORKERS, 60)
    addresses = [client.scheduler.address, *sorted(client.nthreads())]
    assert [each.rpartition(":")[0] for each in addresses] == [f"tls://{host.address}" for host in hosts]
    host_of = dict(zip(addresses, hosts, strict=True))
    assert not any(client.run(os.path.exists, str(rows)).values())
    say(f"a scheduler and {WORKERS} workers run on hosts of their own, and cannot see the input")

    assert dpfci.mine(rows, SUPPORT, client=client).to_arrow().equals(expected)
    say(f"{len(expected):,} itemsets have the same bits as on threads")

    # Small data is cut into many parts and shards, as large data is. The workers read it themselves.
    source.PART_BYTES, routing.MOST_SHARD, routing.WAVE_BYTES = 400_000, 2 << 20, 8 << 20
    data = shutil.copy(rows, work)
    mining = in_background(lambda: dpfci.mine(data, SUPPORT, client=client, sharded=True))

    def host_with(kind: str, tasks: Callable[[], dict[str, list[str]]]) -> Host:
        while not mining.done():
            for address, keys in tasks().items():
                if address in host_of and any(key.startswith(f"dpfci_{kind}") for key in keys):
                    return host_of.pop(address)
            time.sleep(0.02)
        mining.result()
        raise AssertionError(f"the run ended before any host had a task of the kind {kind}")

    (dead := host_with("piece", client.has_what)).cut()
    dead.kill()
    say(f"killed {dead.address}, which held rows that had been routed to shards")
    (lost := host_with("work", client.processing)).cut()
    say(f"cut the link of {lost.address}, which was mining")
    assert mining.result(120).to_arrow().equals(expected)
    assert len(client.nthreads()) == WORKERS - 2
    say("the sharded run has the same bits")
    lost.mend()


def main() -> None:
    if sys.argv[1:] == ["inside"]:
        with tempfile.TemporaryDirectory() as work, ExitStack() as stack:
            check(Path(work), stack)
        return print("hosts-check: passed")
    if sys.argv[1:]:
        return be_host(sys.argv[1], Path(sys.argv[2]), sys.argv[3])
    os.environ["PATH"] += ":/usr/sbin:/sbin"
    trial = [*APART, "sh", "-ec", "ip link add type bridge; ip link add type veth"]
    if not (shutil.which("ip") and shutil.which("unshare") and importlib.util.find_spec("asyncssh")):
        return print("hosts-check: skipped, since it needs ip, unshare and asyncssh")
    if subprocess.run(trial, capture_output=True).returncode:
        return print("hosts-check: skipped, since it cannot make namespaces, a bridge and veth links")
    os.execvp("unshare", ["unshare", "--net", sys.executable, __file__, "inside"])


if __name__ == "__main__":
    main()
