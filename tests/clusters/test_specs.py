"""Clusters started from specs: the shipped ones, their safe defaults, and shutting down."""

import asyncio
import inspect
import os
import signal
import socket
import ssl
import stat
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

import dask
import psutil
import pytest
import yaml
from cryptography import x509

from dpfci.clusters.connection import connect
from dpfci.clusters.safety import safe_options
from dpfci.clusters.specs import read_spec
from dpfci.errors import InputError, RunError
from tests.clusters.farm import ROOT, endless, until
from tests.clusters.ssh_server import ssh_server
from tests.scheduling.trees import ListSink, Tree, mined

SPECS = ROOT / "cluster"


def variant(name, folder, **options):
    """A shipped spec with some options changed."""
    spec = yaml.safe_load((SPECS / f"{name}.yaml").read_text())
    spec["options"] |= options
    path = folder / f"{name}.yaml"
    path.write_text(yaml.safe_dump(spec))
    return path


def listening(processes):
    ids = {process.pid for process in processes}
    sockets = [socket for socket in psutil.net_connections() if socket.pid in ids]
    return [socket.laddr.ip for socket in sockets if socket.status == psutil.CONN_LISTEN]


def alive(processes):
    return [each for each in processes if each.is_running() and each.status() != psutil.STATUS_ZOMBIE]


def is_private(path):
    return stat.S_IMODE(Path(path).stat().st_mode) == 0o600


@pytest.mark.parametrize(("number", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 143)])
def test_a_local_cluster_listens_on_loopback_alone_and_ends_with_the_command(number, status, tmp_path):
    command = [*endless(tmp_path), "-o", "out/", "--cluster", SPECS / "local.yaml"]
    with psutil.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True, process_group=0) as process:
        try:
            until(lambda: len(list(tmp_path.glob("out/_pending*"))) > 1)
            family = [process, *process.children(recursive=True)]
            addresses = listening(family)
        finally:
            (os.killpg if number == signal.SIGINT else os.kill)(process.pid, number)
        assert "Traceback" not in process.stderr.read()
        assert process.wait() == status
    assert len(addresses) >= 6
    assert set(addresses) == {"127.0.0.1"}
    until(lambda: not alive(family))


def test_ctrl_c_while_local_workers_start_gets_one_line(tmp_path):
    command = [*endless(tmp_path), "-o", "out/", "--cluster", SPECS / "local.yaml"]
    with psutil.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True, process_group=0) as process:
        try:
            until(lambda: len(process.children()) == 3)  # With multiprocessing's tracker.
            time.sleep(0.1)
        finally:
            os.killpg(process.pid, signal.SIGINT)
        assert process.communicate(timeout=100)[1] == "dpfci: interrupted\n"


def test_a_local_cluster_answers_nobody_without_the_runs_key_which_is_valid_on_a_slow_clock(tmp_path):
    stranger = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    stranger.check_hostname, stranger.verify_mode = False, ssl.CERT_NONE
    with connect(cluster=SPECS / "local.yaml") as client:
        assert mined(Tree(6), client=client) == list(Tree(6).nodes())
        workers = client.cluster.scheduler.workers.values()
        for address in [
            client.scheduler.address,
            *(each for one in workers for each in (one.address, one.nanny)),
        ]:
            assert address.startswith("tls://127.0.0.1:")
            with (
                socket.create_connection(("127.0.0.1", int(address.rpartition(":")[2])), 60) as plain,
                suppress(ssl.SSLError, ConnectionError),
                stranger.wrap_socket(plain) as connection,
            ):
                assert connection.recv(1) == b""  # Dask would speak first, with its handshake.
        certificate = x509.load_pem_x509_certificate(client.security.tls_ca_file.encode())
    assert certificate.not_valid_before_utc < datetime.now(UTC) - timedelta(days=7)


def test_a_cluster_is_shut_down_when_the_run_fails(tmp_path):
    with pytest.raises(KeyError), connect(cluster=variant("local", tmp_path, processes=False)) as client:
        assert set(listening([psutil.Process()])) == {"127.0.0.1"}
        raise KeyError
    assert client.cluster.status.name == "closed"


@pytest.mark.parametrize(
    ("name", "directive"), [("slurm", "#SBATCH -t 08:00:00"), ("pbs", "walltime=08:00:00")]
)
def test_batch_jobs_use_tls_with_a_private_key_that_is_then_removed(name, directive, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    spec = read_spec(variant(name, tmp_path, scheduler_options={"host": "127.0.0.1"}))
    with ExitStack() as stack:
        cluster = stack.enter_context(spec.factory(**safe_options(spec.factory, spec.options, stack)))
        inspect.signature(cluster.scale).bind(**spec.scale)
        script = cluster.job_script()
        words = script.split()
        key = words[words.index("--tls-key") + 1]
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
        assert directive in script
        assert "dask_worker tls://127.0.0.1" in script
        assert "--no-dashboard --dashboard-address 127.0.0.1:0" in script
        assert is_private(key)
        assert set(listening([psutil.Process()])) == {"127.0.0.1"}
    assert not Path(key).parent.exists()


def test_a_job_that_the_batch_system_refuses_ends_the_run_with_its_reason(tmp_path, monkeypatch):
    (tmp_path / "sbatch").write_text("#!/bin/sh\necho no such partition >&2\nexit 1\n")
    (tmp_path / "sbatch").chmod(0o755)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    spec = variant("slurm", tmp_path, scheduler_options={"host": "127.0.0.1"}, shared_temp_directory=".")
    with pytest.raises(RunError, match="no such partition"), connect(cluster=spec):
        pass


@pytest.mark.parametrize(
    "flags", [("--scheduler", "foo://127.0.0.1:1"), ("--scheduler-file", "rows.txt")], ids=["address", "file"]
)
def test_a_senseless_scheduler_gets_one_line_and_the_command_ends(flags, tmp_path):
    (tmp_path / "rows.txt").write_text("a b : 0.9")
    command = [sys.executable, "-m", "dpfci", "mine", "rows.txt", "--min-support", "1", *flags]
    ended = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=120)
    assert ended.returncode == 2
    assert flags[1] in ended.stderr.splitlines()[-1]


@pytest.fixture
def ssh(tmp_path):
    (tmp_path / "home").mkdir()
    with ssh_server(tmp_path / "home", tmp_path) as (login, commands):
        options = {"hosts": ["127.0.0.1"] * 2, "remote_python": sys.executable, "connect_options": login}
        yield options, commands


def test_ssh_mines_over_tls_and_keeps_the_key_off_command_lines(ssh, tmp_path, monkeypatch):
    options, commands = ssh
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    others = set(psutil.Process().children(recursive=True))
    with connect(cluster=variant("ssh", tmp_path, **options)) as client:
        assert mined(Tree(8), client=client) == list(Tree(8).nodes())
        assert all(address.startswith("tls://") for address in [client.scheduler.address, *client.nthreads()])
        started = set(psutil.Process().children(recursive=True)) - others
        assert set(listening(started)) == {"127.0.0.1"}
        (key,) = (tmp_path / "home").glob(".dpfci-tls-*")
        assert is_private(key)
    assert not key.exists()
    assert "PRIVATE KEY" not in "".join(commands)
    until(lambda: not alive(started))


def test_ssh_starts_inside_a_running_loop_and_replaces_a_worker_that_ends(ssh, tmp_path, monkeypatch):
    options, commands = ssh
    monkeypatch.setenv("PYTHONPATH", str(ROOT))

    async def as_in_jupyter():
        with connect(cluster=variant("ssh", tmp_path, **options)) as client:
            first = until(client.nthreads)
            client.retire_workers(list(first), close_workers=True)
            until(lambda: client.nthreads().keys() - first.keys())
            return mined(Tree(6), client=client)

    with dask.config.set({"distributed.deploy.lost-worker-timeout": "100ms"}):
        assert asyncio.run(as_in_jupyter()) == list(Tree(6).nodes())
    assert sum("dask_spec" in command for command in commands) == 3
    assert not list((tmp_path / "home").glob(".dpfci-tls-*"))


def test_ssh_stops_its_workers_when_the_scheduler_is_lost(ssh, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    others = set(psutil.Process().children(recursive=True))
    with (
        pytest.raises(RunError, match="lost the"),
        connect(cluster=variant("ssh", tmp_path, **ssh[0])) as client,
    ):
        started = set(psutil.Process().children(recursive=True)) - others
        (scheduler,) = (each for each in started if "distributed.Scheduler" in " ".join(each.cmdline()))
        mined(Tree(60), ListSink(lambda _: alive([scheduler]) and scheduler.kill()), client=client)
    until(lambda: not alive(started), 20)


def test_an_ssh_cluster_leaves_by_itself_after_kill_9(ssh, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    others = set(psutil.Process().children(recursive=True))
    command = [*endless(tmp_path), "-o", "out/", "--cluster", variant("ssh", tmp_path, **ssh[0])]
    with psutil.Popen(command, cwd=tmp_path, stderr=subprocess.DEVNULL) as mining:
        until(lambda: list((tmp_path / "out").glob("_pending-*.dpfci")))
        started = set(psutil.Process().children(recursive=True)) - others
        mining.kill()
    assert len(started) >= 4  # The command, the scheduler, a nanny and its worker.
    until(lambda: not alive(started), 20)
    assert not list((tmp_path / "home").glob(".dpfci-tls-*"))


def test_a_gateway_is_left_to_its_own_keys():
    gateway = type("GatewayCluster", (), {"__module__": "dask_gateway.client"})
    assert safe_options(gateway, {"address": "here"}, ExitStack()) == {"address": "here"}


def test_ssh_refuses_a_host_that_it_does_not_know(ssh, tmp_path):
    options, commands = ssh
    (tmp_path / "known_hosts").write_text("")
    with pytest.raises(RunError, match="Host key"), connect(cluster=variant("ssh", tmp_path, **options)):
        pass
    options["connect_options"]["known_hosts"] = None
    with pytest.raises(InputError, match="any host"), connect(cluster=variant("ssh", tmp_path, **options)):
        pass
    assert not commands
    assert not list((tmp_path / "home").iterdir())


def test_kubernetes_options_exist_and_plain_tcp_must_be_asked_for():
    spec = read_spec(SPECS / "kubernetes.yaml")
    assert spec.options.keys() <= inspect.signature(spec.factory).parameters.keys()
    with pytest.raises(InputError, match="cannot use TLS"):
        safe_options(spec.factory, spec.options, ExitStack())
    assert safe_options(spec.factory, spec.options | {"security": False}, ExitStack()) == spec.options | {
        "quiet": True
    }


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "needs a line such as"),
        ("class: [", "cannot read"),
        ("class: distributed.Nothing", "cannot load"),
        ("class: distributed.LocalCluster\nworkers: 2", "not 'workers'"),
        ("class: distributed.LocalCluster\nscale: 2", "names and values"),
        ("class: distributed.LocalCluster\noptions: {n_workers: 0}", "no workers"),
        ("class: distributed.LocalCluster\noptions: {protocol: 'tcp://'}", "other users"),
        ("class: distributed.SSHCluster\noptions: {ssh_port: 22}", "no option 'ssh_port'"),
        ("class: distributed.deploy.cluster.Cluster", "cannot use TLS"),
    ],
)
def test_a_bad_spec_is_named_with_its_fault(text, cause, tmp_path):
    (tmp_path / "spec.yaml").write_text(text)
    with pytest.raises(InputError, match=cause) as refusal, connect(cluster=tmp_path / "spec.yaml"):
        pass
    assert "spec.yaml" in str(refusal.value)
