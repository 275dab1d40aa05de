import os
import signal
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

os.environ["MPLBACKEND"] = "Agg"

# The same examples on every run, and no clock: an example may have to wait for the compiler.
settings.register_profile(
    "dpfci", derandomize=True, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("dpfci")


@pytest.fixture(scope="module")
def client():
    from distributed import Client, LocalCluster

    from tests.clusters.farm import LOOPBACK

    with (
        LocalCluster(n_workers=1, threads_per_worker=2, **LOOPBACK) as cluster,
        Client(cluster, set_as_default=False) as connected,
    ):
        yield connected


@pytest.fixture(scope="session", autouse=True)
def kernel_lines():
    """In the checked mode, tell coverage.py which lines the compiled code has run: it cannot see them."""
    yield
    measuring = "coverage" in sys.modules and sys.modules["coverage"].Coverage.current()
    if measuring and (checks := sys.modules.get("dpfci.compiled.checks")) and checks.CHECKED:
        measuring.get_data().add_lines(
            {
                file: lines
                for file, lines in checks.lines_run().items()
                if "tests" not in Path(file).parts[-3:]
            }
        )


@pytest.fixture(scope="session", autouse=True)
def heeds_ctrl_c():
    """A shell starts background jobs with Ctrl-C ignored. The tests that press it would then wait forever."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
