"""Safe defaults for the clusters that dpfci starts: a Dask port runs any code that is sent to it.

Everything speaks TLS, with a key made for the run that only its user can read: loopback alone would not keep
out the machine's other users. The HTTP ports, which have no TLS and run no code, stay on loopback.
"""

from __future__ import annotations

import asyncio
import inspect
import os
import secrets
import tempfile
from collections.abc import Coroutine
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import dask
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from distributed import LocalCluster, Security, SSHCluster

from dpfci.errors import InputError

LOOPBACK = "127.0.0.1"

_NO_DASHBOARD = {"dashboard": False, "dashboard_address": f"{LOOPBACK}:0"}  # None would still open 8787.
_TLS_FIELDS = ["tls_ca_file"] + [
    f"tls_{role}_{part}" for role in ("client", "scheduler", "worker") for part in ("cert", "key")
]
_SSH_TIMEOUTS = {"connect_timeout": 30, "keepalive_interval": 15}  # Or a dead host blocks for ever.
_BACKDATED = timedelta(days=30)  # For a node whose clock is behind. The key is new, so nothing is lost.
_LOCAL_PRELOAD = """
import logging, signal
signal.signal(signal.SIGINT, signal.SIG_IGN)
logging.getLogger("distributed.worker.state_machine").setLevel(logging.ERROR)
logging.getLogger("distributed.worker").addFilter(lambda record: "heartbeat" not in str(record.msg))
"""
"""Ctrl-C reaches local workers too. This makes them ignore it, and keep quiet about interrupted tasks."""
_SSH_PRELOAD = """
import contextlib, os, threading
def leave():
    while os.read(0, 1024):
        pass
    with contextlib.suppress(OSError):
        os.remove("{key}")
    os._exit(1)
threading.Thread(target=leave, daemon=True).start()
"""
"""This ends a scheduler or a worker when the login that started it closes, as after kill -9."""

Settings = dict[str, Any]


def safe_options(factory: Any, given: Settings, stack: ExitStack) -> Settings:
    """Fill in what a spec leaves open. Closing `stack` removes any key that this stores."""
    options = dict(given)
    if factory is SSHCluster:
        return _ssh(options, stack)
    if isinstance(factory, type) and issubclass(factory, LocalCluster):
        return _local(options)
    if hasattr(factory, "job_cls"):
        return _jobqueue(factory, options, stack)
    if factory.__module__.partition(".")[0] == "dask_gateway":  # A gateway gives each cluster its own key.
        return options
    parameters = inspect.signature(factory).parameters
    if "quiet" in parameters:  # KubeCluster draws its progress on standard output, among the rows.
        options.setdefault("quiet", True)
    if "security" in parameters:
        return options | {"security": _security(options.get("security", True)) or False}
    if options.pop("security", True) is not False:
        raise InputError(
            f"{factory.__name__} cannot use TLS, so whoever reaches its ports can run code there. If its "
            "network is closed to others, add 'security: false' to the options"
        )
    return options


def _local(options: Settings) -> Settings:
    if "interface" not in options:
        options.setdefault("host", LOOPBACK)
    protocol = str(options.get("protocol", "tls"))
    security = options.pop("security", not protocol.startswith("inproc"))
    if security and not protocol.startswith("tls"):
        raise InputError(
            f"'protocol: {protocol}' lets other users run code as you: leave it out, or add 'security: false'"
        )
    options["security"] = _security(security)
    scheduler = {"dashboard": "dashboard_address" in options, **options.pop("scheduler_kwargs", {})}
    defaults = {"protocol": "tls://" if security else "tcp://", "dashboard_address": f"{LOOPBACK}:0"}
    if not _is_loopback(options.get("host")):  # Otherwise a worker's HTTP port follows its host.
        defaults["worker_dashboard_address"] = f"{LOOPBACK}:0"
    if options.get("processes", True):
        defaults["preload"] = _LOCAL_PRELOAD
    return {**defaults, **options, "scheduler_kwargs": scheduler}


def _jobqueue(factory: Any, options: Settings, stack: ExitStack) -> Settings:
    def setting(name: str) -> Any:
        section = options.get("config_name") or factory.job_cls.default_config_name()
        return options.get(name) or dask.config.get(f"jobqueue.{section}.{name}", None)

    scheduler = options["scheduler_options"] = {**_NO_DASHBOARD, **(setting("scheduler_options") or {})}
    flags = ["--no-dashboard", "--dashboard-address", f"{LOOPBACK}:0"]
    if _is_loopback(scheduler.get("host")) and not setting("interface"):
        flags += ["--host", LOOPBACK]
    options["worker_extra_args"] = flags + list(setting("worker_extra_args") or [])

    security = options.pop("security", True)
    if security is True:
        shared = os.path.expanduser(os.path.expandvars(setting("shared_temp_directory") or "~"))
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix=".dpfci-tls-", dir=shared))
        path = Path(folder, "key.pem").absolute()
        path.touch(mode=0o600)
        path.write_text(_new_key())
        security = _tls(str(path))
    if security:
        options["security"] = Security(**security)
    return options


def _ssh(options: Settings, stack: ExitStack) -> Settings:
    # Dask would answer an unknown option with its older launcher, which trusts any host.
    if unknown := options.keys() - {*inspect.signature(SSHCluster).parameters, "security"}:
        raise InputError(f"SSHCluster has no option {unknown.pop()!r}")
    hosts = options.get("hosts")
    if not isinstance(hosts, list) or len(hosts) < 2:
        raise InputError("hosts must list the scheduler's host, and then the workers' hosts")
    logins = options.get("connect_options") or {}
    logins = logins if isinstance(logins, list) else [logins] * len(hosts)
    logins = options["connect_options"] = [{**_SSH_TIMEOUTS, **login} for login in logins]
    if any(login.get("known_hosts", ()) is None for login in logins):
        raise InputError("'known_hosts: null' would trust any host: log in to each with ssh once instead")

    common: Settings = dict(_NO_DASHBOARD)
    if all(map(_is_loopback, hosts)):
        common["host"] = LOOPBACK
    security, path = options.pop("security", True), f".dpfci-tls-{secrets.token_hex(8)}.pem"
    if security is True:
        # Dask puts these options on a command line, which others can read; so they only name the key.
        key = _new_key()
        for host, login in dict(zip(hosts, logins, strict=True)).items():
            _run_blocking(_store_key(host, login, path, key))
            stack.callback(_remove_key, host, login, path)
        options["security"], security = Security(**_tls(key)), _tls(path)
    elif security:
        options["security"] = Security(**security)
    if security:
        common |= {"protocol": "tls", "security": security}  # Not "tls://": Dask compares it with this.
    scheduler = options["scheduler_options"] = {**common, "port": 0, **options.get("scheduler_options", {})}
    if not {"host", "interface"} & scheduler.keys():
        scheduler["host"] = _run_blocking(_own_address(hosts[0], logins[0]))
    worker = options["worker_options"] = {**common, "death_timeout": 60, **options.get("worker_options", {})}
    has_nanny = options.get("worker_class", "distributed.Nanny").endswith("Nanny")
    _add_preload(scheduler, "preload", _SSH_PRELOAD.format(key=path))
    # A worker leaves the key, which the one that replaces it will need.
    _add_preload(worker, "preload_nanny" if has_nanny else "preload", _SSH_PRELOAD.format(key=""))
    return options


def _add_preload(options: Settings, name: str, script: str) -> None:
    """Dask logs the script, and over SSH it would take an empty line in that log for a failure."""
    given = options.get(name) or []
    options[name] = [*([given] if isinstance(given, str) else given), script.strip()]


async def _own_address(host: str, login: Settings) -> str | None:
    """Return the address at which a host took our login. With no default route, Dask may pick loopback."""
    import asyncssh

    async with asyncssh.connect(host, **login) as connection:
        words = str((await connection.run("echo $SSH_CONNECTION")).stdout).split()[-4:]
    is_ipv4 = len(words) == 4 and words[2].count(".") == 3 and ":" not in words[2]
    return words[2] if is_ipv4 and not _is_loopback(words[2]) else None


async def _store_key(host: str, login: Settings, path: str, key: str) -> None:
    import asyncssh

    async with (
        asyncssh.connect(host, **login) as connection,
        connection.start_sftp_client() as sftp,
        sftp.open(path, "w", asyncssh.SFTPAttrs(permissions=0o600)) as file,
    ):
        await file.write(key)


def _remove_key(host: str, login: Settings, path: str) -> None:
    import asyncssh

    async def remove() -> None:
        async with asyncssh.connect(host, **login) as connection, connection.start_sftp_client() as sftp:
            await sftp.remove(path)

    with suppress(OSError, asyncssh.Error):  # The host is down, or shares its home with an earlier one.
        _run_blocking(asyncio.wait_for(remove(), 5))


def _run_blocking(coroutine: Coroutine[Any, Any, Any]) -> Any:
    """Run a coroutine on a thread of its own, since this one may already run a loop, as in Jupyter."""
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(asyncio.run, coroutine).result()


def _new_key() -> str:
    """Make a self-signed certificate and its private key, as one PEM text."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "dpfci")])
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number())
        .not_valid_before(now - _BACKDATED)
        .not_valid_after(now + timedelta(days=3650))
    )
    pem = serialization.Encoding.PEM
    secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return (certificate.sign(key, hashes.SHA256()).public_bytes(pem) + secret).decode()


def _security(given: bool | Settings) -> Security | None:
    if not given:
        return None
    return Security(**(_tls(_new_key()) if given is True else given))


def _tls(key: str) -> Settings:
    """Return the arguments of a `Security` in which one key, or its file, serves every role."""
    return {"require_encryption": True, **dict.fromkeys(_TLS_FIELDS, key)}


def _is_loopback(host: object) -> bool:
    return host in (LOOPBACK, "localhost", "::1")
